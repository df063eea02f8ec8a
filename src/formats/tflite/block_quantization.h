#pragma once

#include "formats/tflite/program.h"

namespace tercel::tflite {

/// The reals of a tensor that has BlockwiseQuantization: a scale and a zero point for each block, in other tensors.
Value dequantize_blocks(Builder& b, const Subgraph& subgraph, const TensorEntry& tensor, const Value& stored);

}  // namespace tercel::tflite
