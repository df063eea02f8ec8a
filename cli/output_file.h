#pragma once

#include <filesystem>

#include "tercel/tensor.h"

namespace tercel::cli {

/// Writes an .npz archive, or the only array if the path ends in ".npy". On failure the path is left as it was.
void write_outputs(const std::filesystem::path& path, const TensorMap& outputs);

}  // namespace tercel::cli
