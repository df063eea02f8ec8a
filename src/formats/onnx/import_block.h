#pragma once

#include "formats/onnx/node.h"
#include "formats/onnx/program.h"

namespace tercel::onnx {

/// Adds a block's nodes to the builder and returns its outputs. `arguments` starts with the block's inputs, and also
/// holds what it captures.
Operands import_block(Builder& b, const Block& block, Operands arguments);

Value import_tensor(Builder& b, const StoredTensor& tensor);

}  // namespace tercel::onnx
