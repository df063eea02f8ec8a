#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

// Small model files, written field by field.
namespace tercel::api_tests {

/// y = com.example.Repeat(x, no input, count) for a float vector x and an int64 count, with the attributes gain = 0.5,
/// shift = 3, mode = "edge", taps = [1, 2] and table = float32 [7, 8]. On request it also has "like", which is a
/// TypeProto.
std::string onnx_with_repeat(bool has_type_attribute = false);

/// The same with a custom code, a FlexBuffer map and no table. If it is quantized, x is int8 at a scale of 0.5, and y
/// at a scale of 0.25 with a zero point of 10.
std::string tflite_with_repeat(bool quantized = false);

/// The signature "negate" gives y = -x, and "square" gives y = x * x.
std::string tflite_with_signatures();

inline std::span<const std::byte> bytes_of(const std::string& file) {
  return std::as_bytes(std::span(file));
}

}  // namespace tercel::api_tests
