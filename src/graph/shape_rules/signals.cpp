#include "graph/shape_rules/operands.h"

namespace tercel {

template <>
Outputs infer(const FftDescriptor& fft, const Operands& in) {
  const TensorInfo& x = in.of_type(0, kFloats);
  expect_axis(x, fft.axis);
  if (x.channels() != 2 || fft.axis == x.rank() - 1) {
    invalid("{} must have real and imaginary parts in a last axis that follows axis {}", to_string(x), fft.axis);
  }
  return x;
}

template <>
Outputs infer(const RandomDescriptor& random, const Operands& in) {
  in.expect(0, "seed", {DataType::Int64, {}});
  return TensorInfo{DataType::Float32, random.shape};
}

}  // namespace tercel
