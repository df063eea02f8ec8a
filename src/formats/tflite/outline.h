#pragma once

#include <vector>

#include "core/model_file.h"

namespace tercel::tflite {

/// Where the buffers' bytes lie. It reads only the tables on the way to them, which join the file's outline. In a
/// damaged file the ranges may be anything, and the verifier then reports that.
std::vector<FileRange> find_weights(ModelFile& file);

}  // namespace tercel::tflite
