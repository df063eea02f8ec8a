#pragma once

#include "formats/tflite/program.h"

namespace tercel::tflite {

/// Dequantizes block-quantized weights (BlockwiseQuantization). The scale and zero point of each block are in other
/// tensors of the subgraph.
Value dequantize_blocks(Builder& b, const Subgraph& subgraph, const TensorEntry& tensor, const Value& stored);

}  // namespace tercel::tflite
