#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "tercel/sdk/descriptors.h"

namespace tercel::operator_tests {

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();
inline constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

/// An absent optional input is `std::nullopt`.
using Inputs = std::vector<std::optional<Tensor>>;

TensorInfo info_of(const Tensor& tensor);

/// Element `i` is `value(i)`, cast to `type`.
Tensor generate(DataType type, const Shape& shape, const std::function<double(int64_t)>& value);

/// The values, repeated until the shape is full.
Tensor tensor(DataType type, const Shape& shape, const std::vector<double>& values);
Tensor floats(const Shape& shape, const std::vector<double>& values);

/// The same for int64, exact beyond 2^53.
Tensor int64s(const Shape& shape, const std::vector<int64_t>& values);

/// float32 values that count up from `first`.
Tensor counting(const Shape& shape, double first = 0);

std::vector<double> numbers_in(const Tensor& tensor);

/// Runs one operation on the reference backend.
std::vector<Tensor> reference_outputs(const Descriptor& descriptor, const Inputs& inputs);

/// The same, for an operation with one output.
Tensor reference_output(const Descriptor& descriptor, const Inputs& inputs);

/// The message of the error that the reference gives, or nothing if it succeeds.
std::string reference_error(const Descriptor& descriptor, const Inputs& inputs);

/// Floats may differ by `absolute + relative * |expected|`. Infinities, NaN and integers must match.
struct Tolerance {
  double absolute = 0;
  double relative = 0;
};

bool same_bits(const Tensor& a, const Tensor& b);

/// Describes the first mismatch, or is empty if there is none.
std::string difference(const Tensor& actual, const Tensor& expected, Tolerance tolerance = {});

}  // namespace tercel::operator_tests
