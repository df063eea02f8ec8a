#pragma once

// A command writes all of its files, or none. Each is first staged under a hidden name beside its target, and they take
// their targets' places together, once nothing else can fail. Only a device or a pipe is written at once.

#include <filesystem>
#include <functional>
#include <string_view>

#include "tercel/tensor.h"

namespace tercel::cli {

/// Runs `command`, and then puts in place the files that it wrote. If it throws, or is interrupted, no path changes.
/// A process calls this once.
void with_output_files(const std::function<void()>& command);

/// Writes an .npz archive, or the only array if the path ends in ".npy".
void write_outputs(const std::filesystem::path& path, const TensorMap& outputs);

void write_file(const std::filesystem::path& path, std::string_view bytes);

/// Makes the folder, and those above it, where they are missing.
void make_output_folder(const std::filesystem::path& path);

}  // namespace tercel::cli
