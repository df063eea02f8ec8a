#pragma once

#include <filesystem>
#include <string_view>

#include "tercel/tensor.h"

namespace tercel::cli {

/// Reads a zip archive of .npy files, as `numpy.savez` and `numpy.savez_compressed` write.
TensorMap read_npz(std::string_view archive);

/// Returns false, with `errno` set, if the file could not be written.
[[nodiscard]] bool write_npz(const std::filesystem::path& path, const TensorMap& arrays);

}  // namespace tercel::cli
