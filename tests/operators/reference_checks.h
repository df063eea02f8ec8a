#pragma once

#include <gmock/gmock.h>

#include "operators/test_tensors.h"

/// Takes a descriptor, its inputs, the first output that the reference backend must give, and perhaps a tolerance.
#define EXPECT_OUTPUT(...) EXPECT_EQ(::tercel::operator_tests::reference_difference(__VA_ARGS__), "")

namespace tercel::operator_tests {

/// For expected values that are written to six digits.
inline constexpr Tolerance kSixDigits{.absolute = 1e-6, .relative = 5e-6};

inline std::string reference_difference(const Descriptor& descriptor, const Inputs& inputs, const Tensor& expected,
                                        Tolerance tolerance = {}) {
  return difference(reference_output(descriptor, inputs), expected, tolerance);
}

/// A vector of any type.
inline Tensor row(const std::vector<double>& values, DataType type = DataType::Float32) {
  return tensor(type, {std::ssize(values)}, values);
}

inline Tensor int64_row(const std::vector<int64_t>& values) {
  return int64s({std::ssize(values)}, values);
}

}  // namespace tercel::operator_tests
