#pragma once

#include <string>
#include <vector>

#include "drop_ins/litert/abi.h"
#include "tercel/model.h"

namespace tercel::litert {

/// One of LiteRT's nodes.
struct ParsedNode {
  ParsedNode(TfLiteContext& context, int index);

  /// Its operator's, such as "CONV_2D".
  std::string name() const;

  TfLiteNode* node = nullptr;
  TfLiteRegistration* kernel = nullptr;
};

/// Marks an optional operand that a node lacks.
inline constexpr int kAbsentTensor = -1;

inline bool is_constant(const TfLiteTensor& tensor) {
  return tensor.allocation_type == TfLiteAllocationType::ReadOnly;
}

struct NodeModel {
  Model model;              ///< It takes inputs of any shapes, and reads LiteRT's weights in place.
  std::vector<int> inputs;  ///< The tensor that each of its inputs is.
  std::vector<int> outputs;
};

/// A model of `nodes`, which are in the order of a run. The variables that they read are further inputs and outputs, so
/// the state stays in LiteRT's tensors. Throws ErrorKind::Unsupported if a node cannot be described.
NodeModel make_node_model(TfLiteContext& context, const std::vector<int>& nodes, std::vector<int> outputs);

}  // namespace tercel::litert
