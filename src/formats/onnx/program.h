#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "formats/onnx/messages.h"
#include "tercel/custom_operator.h"
#include "tercel/sdk/graph.h"

// A model in the form that is walked for each new shape: names are slots, and nodes are in order.

namespace tercel::onnx {

struct Block;
struct Operator;

/// A tensor's place among those of its block.
using Slot = uint32_t;

/// An input that is absent, or a tensor that nothing reads.
inline constexpr Slot kNoSlot = ~Slot{0};

struct Attribute {
  std::string_view name;
  const AttributeProto* proto;  ///< In a function, this may be the caller's, which has another name.
};

struct Read {
  Slot slot = kNoSlot;
  bool is_last = false;  ///< Nothing later in the block reads the slot.
};

/// One node.
struct Step {
  const NodeProto* proto = nullptr;
  const Operator* op = nullptr;  ///< Null if it is unsupported or custom.
  const CustomOperator* custom = nullptr;
  Origin origin;
  int64_t opset = 0;
  std::vector<Read> inputs;  ///< The node's own, then those that its blocks capture.
  std::vector<Slot> outputs;
  std::vector<Attribute> attributes;
  std::vector<Block> blocks;  ///< Its graph attributes, or the body of the function that it calls.
};

/// The main graph, a branch, or a function's body for one call. It sees no slots but its own.
struct Block {
  struct Capture {
    size_t input;  ///< Among those of the step that holds the block.
    Slot slot;
  };

  struct Initializer {
    StoredTensor tensor;
    Slot slot;
  };

  std::string_view attribute;  ///< The name under which a step holds it; empty for a function's body.
  const GraphProto* proto = nullptr;
  Slot slot_count = 0;
  std::vector<Slot> inputs;
  std::vector<Capture> captures;
  std::vector<Initializer> initializers;  ///< With Constant nodes. One that shares an input's slot is its default.
  std::vector<Step> steps;
  std::vector<Slot> outputs;
};

/// Points into the ModelProto that it was linked from.
struct Program {
  Block main;
  std::vector<OperatorUse> operators;  ///< With all else that Tercel lacks: "string tensors", "Relu input 1".
};

/// Resolves names, operators and function calls.
Program link(const ModelProto& model, std::span<const CustomOperator> custom_operators);

/// Puts a block's steps in an order that can run, drops what no output needs, and marks each slot's last reader.
void schedule(Block& block);

}  // namespace tercel::onnx
