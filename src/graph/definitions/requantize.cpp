#include "graph/definitions/requantize.h"

#include <limits>

#include "core/element_types.h"
#include "core/errors.h"

namespace tercel {

IntegerRange range_of(DataType type) {
  return visit_type(type, []<typename T>(T) -> IntegerRange {
    if constexpr (std::is_integral_v<T>) {
      using Limits = std::numeric_limits<T>;
      return {Limits::min(), static_cast<int64_t>(std::min<uint64_t>(Limits::max(), INT64_MAX))};
    }
    fail(ErrorKind::Internal, "a float type has no range of integers");
  });
}

void check_quantization(const Quantization& quantization, const TensorInfo& integers) {
  if (!is_integer(integers.type)) {
    invalid("quantized data must be integers, but found {}", to_string(integers));
  }
  const size_t count = quantization.scales.size();
  if (quantization.zero_points.size() != count) {
    invalid("there are {} scales but {} zero points; each scale needs one", count, quantization.zero_points.size());
  }
  if (count != 1 && quantization.axis >= integers.rank()) {
    invalid("there are {} scales for axis {}, but {} has no such axis", count, quantization.axis, to_string(integers));
  }
  if (count != 1 && static_cast<int64_t>(count) != integers.shape[quantization.axis]) {
    invalid("there are {} scales for axis {} of {}, which needs 1 or {}", count, quantization.axis, to_string(integers),
            integers.shape[quantization.axis]);
  }
  const IntegerRange range = range_of(integers.type);
  for (size_t index = 0; index < count; ++index) {
    if (const float scale = quantization.scales[index]; !std::isfinite(scale)) {
      invalid("the scale is {}, but must be finite", scale);
    }
    if (const int32_t zero_point = quantization.zero_points[index]; zero_point < range.min || zero_point > range.max) {
      invalid("the zero point is {}, but {} holds {} to {}", zero_point, to_string(integers.type), range.min,
              range.max);
    }
  }
}

WideMultiplier wide_multiplier(double multiplier) {
  // Beyond these bounds every sum but 0 saturates, or every sum rounds to 0.
  int exponent = 0;
  const double fraction = std::frexp(std::clamp(multiplier, 0x1p-70, 0x1p20), &exponent);
  return {std::llrint(std::ldexp(fraction, 31)), 31 - exponent};
}

Requantizer::Requantizer(double multiplier, DataType input_type)
    : is_fixed_point_(size_of(input_type) > 1),
      float_multiplier_(narrow_multiplier(multiplier)),
      fixed_multiplier_(wide_multiplier(multiplier)) {}

std::vector<int32_t> softmax_table(double scale, DataType input_type) {
  std::vector<int32_t> table(size_t{1} << (8 * size_of(input_type)));
  for (size_t distance = 0; distance < table.size() && (distance == 0 || table[distance - 1] != 0); ++distance) {
    table[distance] = static_cast<int32_t>(std::lrint(std::exp(-static_cast<double>(distance) * scale) * 0x1p30));
  }
  return table;
}

}  // namespace tercel
