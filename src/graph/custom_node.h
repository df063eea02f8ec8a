#pragma once

#include <vector>

#include "graph/builder.h"
#include "tercel/custom_operator.h"

namespace tercel {

/// Adds a custom operator on these inputs, and returns its outputs. `node` holds its attributes and its output count.
std::vector<Value> apply_custom(Builder& b, const CustomOperator& op, CustomNode node, std::vector<Value> inputs);

/// Adds a step of Tercel's own that is not worth a core operation: one on strings, say. It runs on the calling thread.
std::vector<Value> apply_on_host(Builder& b, const std::vector<Value>& inputs, CustomKernel kernel);

Tensor to_tensor(const ITensorHandle& values);

}  // namespace tercel
