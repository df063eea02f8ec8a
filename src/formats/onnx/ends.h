#pragma once

// A model's inputs and outputs, between their carriers (graph/carriers.h) and operands.

#include <vector>

#include "formats/onnx/messages.h"
#include "formats/onnx/node.h"
#include "graph/model_source.h"

namespace tercel::onnx {

/// Takes what `IModelSource::import` is given, and leaves out the companions. What follows the named inputs stays.
Operands input_operands(Builder& b, const ModelDescription& model, std::vector<Value> inputs);

/// The reverse, for the outputs.
std::vector<Value> output_carriers(Builder& b, const std::vector<ValueInfoProto>& outputs, const Operands& results);

/// A tensor in the type that an output is declared with, or in its carrier. Throws if it was computed in another.
Value as_declared(Builder& b, const Operand& result, const ValueInfoProto& output);

}  // namespace tercel::onnx
