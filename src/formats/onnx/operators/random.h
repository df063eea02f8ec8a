#pragma once

#include "formats/onnx/program.h"

namespace tercel::onnx {

/// Whether a random operator with a seed is in the block, or in one that it holds. That needs each run's number.
bool draws_with_seed(const Block& block);

}  // namespace tercel::onnx
