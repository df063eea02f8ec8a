#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "npy.h"
#include "tercel/tensor.h"

namespace tercel::cli {

/// Reads a zip archive of .npy files, as `numpy.savez` and `numpy.savez_compressed` write. An array that has one of the
/// `expected` names keeps that spelling of it.
TensorMap read_npz(std::string_view archive, const std::vector<std::string>& expected = {});

/// `sink` must not throw.
void write_npz(const ByteSink& sink, const TensorMap& arrays);

}  // namespace tercel::cli
