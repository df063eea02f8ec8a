#pragma once

#include <vector>

#include "core/model_file.h"

namespace tercel::tflite {

/// The byte ranges of the file that hold buffers, which loading leaves on disk. It reads only the tables that lead to
/// them, and those join the file's outline, the part that is kept in memory. In a damaged file the ranges may be
/// anything, and the FlatBuffers verifier then reports the damage.
std::vector<FileRange> find_weights(ModelFile& file);

}  // namespace tercel::tflite
