#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>

#include "tercel/tensor.h"

namespace tercel::cli {

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";

/// Fills some of the buffer and returns how much: 0 only at the end of the data.
using ByteSource = std::function<size_t(char* buffer, size_t capacity)>;

/// Takes the next bytes to be written.
using ByteSink = std::function<void(std::string_view bytes)>;

/// Extends `bytes` up to `count`. Memory grows with what arrives, so a false count in a damaged file costs nothing.
std::string read_up_to(const ByteSource& source, size_t count, std::string bytes = "");

/// Reads what follows kNpyMagic in NumPy's .npy format.
Tensor read_npy(const ByteSource& source);

/// Takes strings, and the types that operations compute on. NumPy has no bfloat16, so that is written as float32.
void write_npy(const ByteSink& sink, const Tensor& tensor);

}  // namespace tercel::cli
