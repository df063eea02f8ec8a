#pragma once

#include "formats/onnx/node.h"
#include "formats/onnx/program.h"

namespace tercel::onnx {

/// Imports a block's nodes into the builder, in order, and returns its outputs. `arguments` starts with the block's own
/// inputs, and has each outer value that the block captures at the index that its Capture gives.
Operands import_block(Builder& b, const Block& block, Operands arguments);

Operand import_tensor(Builder& b, const StoredTensor& tensor);

/// Runs one node's importer.
Operands import_operator(Builder& b, const LinkedNode& linked, Operands& inputs);

}  // namespace tercel::onnx
