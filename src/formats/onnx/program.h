#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "formats/onnx/messages.h"
#include "tercel/custom_operator.h"
#include "tercel/sdk/graph.h"

// An ONNX model, prepared for importing. A model is imported again for each new set of input shapes, so whatever does
// not depend on shapes is done once, at load time: tensor names become indices ("slots"), operators are looked up, and
// the nodes are sorted and pruned. Importing is then one pass over each block, like an interpreter's over registers.
//
// For example, y = Relu(Add(x, bias)) becomes a block with the input in slot 0, the initializer in slot 1, and the
// nodes 2 = Add(0, 1) and 3 = Relu(2).

namespace tercel::onnx {

struct Block;
struct Operator;

/// A tensor's index among those of its block.
using Slot = uint32_t;

/// An input that is absent, or a tensor that nothing reads.
inline constexpr Slot kNoSlot = ~Slot{0};

struct Attribute {
  std::string_view name;
  const AttributeProto* proto;  ///< In a function, this may be the caller's, which has another name.
};

/// One input of a node.
struct Read {
  Slot slot = kNoSlot;
  bool is_last = false;  ///< Nothing later in the block reads the slot.
};

/// One node, with its names resolved.
struct LinkedNode {
  const NodeProto* proto = nullptr;
  const Operator* op = nullptr;  ///< Null if it is unsupported or custom.
  const CustomOperator* custom = nullptr;
  Origin origin;
  int64_t opset = 0;
  std::vector<Read> inputs;  ///< The node's own, then those that its blocks capture.
  std::vector<Slot> outputs;
  std::vector<Attribute> attributes;
  std::vector<Block> blocks;                     ///< Its graph attributes, or the body of the function that it calls.
  const StringTable* strings = nullptr;          ///< The model's.
  mutable std::shared_ptr<const void> prepared;  ///< For `OnnxNode::prepared`.
};

/// The main graph, a branch, a loop's body, or a function's body for one call. It sees no slots but its own.
struct Block {
  /// A tensor of an enclosing graph that this block reads. The node that holds the block passes it as an extra input.
  struct Capture {
    size_t input;  ///< Its index among that node's inputs.
    Slot slot;
  };

  struct Initializer {
    StoredTensor tensor;
    Slot slot;
  };

  std::string_view attribute;  ///< The name of the attribute that holds it; empty for a function's body.
  const GraphProto* proto = nullptr;
  Slot slot_count = 0;
  std::vector<Slot> inputs;
  std::vector<Capture> captures;
  std::vector<Initializer> initializers;  ///< Also Constant nodes. One in an input's slot is that input's default.
  std::vector<LinkedNode> nodes;
  std::vector<Slot> outputs;
};

/// Points into the ModelProto that it was linked from.
struct Program {
  Block main;
  std::vector<OperatorUse> operators;  ///< Also all else that is unsupported: "complex64 tensors", "Relu input 1".
  bool has_strings = false;            ///< Whether any may arise in a run, other than from its inputs.
};

/// Resolves names, operators and function calls.
Program link(const ModelProto& model, std::span<const CustomOperator> custom_operators);

/// Sorts a block's nodes topologically, drops those that no output needs, and marks each slot's last reader.
void schedule(Block& block);

}  // namespace tercel::onnx
