#pragma once

#include <string>

#include "tercel/tensor.h"

namespace tercel {

struct Comparison {
  double error = 0;        ///< The largest absolute error, divided by the scale that `compare` describes.
  std::string difference;  ///< Empty if the tensors agree.
};

/// The largest absolute value among the finite elements.
double largest_magnitude(const Tensor& tensor);

/// Integers must be equal. Floats may differ by `tolerance` times a scale, which is the largest expected magnitude or
/// `least_scale`, whichever is more.
Comparison compare(const Tensor& actual, const Tensor& expected, double tolerance, double least_scale = 0);

/// A fingerprint of a tensor's values that ignores their order and shape, so that a transposed copy still matches.
struct Moments {
  explicit Moments(const Tensor& tensor);

  bool matches(const Moments& other, double tolerance) const;

  int64_t count = 0;  ///< The number of finite elements. The sums cover only those.
  double sum = 0;
  double magnitudes = 0;
  double squares = 0;
  bool is_exact;  ///< For integers, whose sums must be equal.
};

}  // namespace tercel
