#include "graph/composites/dynamic_quantization.h"

#include <limits>
#include <vector>

#include "graph/axes.h"
#include "graph/composites/composite.h"

namespace tercel {
namespace {

/// Rounds to the nearest integer of the type.
Value saturated(Builder& b, const Value& x, DataType type) {
  return b.quantize(x, type, {{1}, {0}});
}

}  // namespace

Value quantize_by_tensors(Builder& b, const Value& reals, const Value& scale, const Value& zero_point,
                          DataType precision) {
  const auto rounded = [&](const Value& x) {
    return b.cast(b.cast(x, precision), size_of(precision) < sizeof(float) ? DataType::Float32 : precision);
  };
  // 0 / 0 would be NaN, and not the zero point. The smallest scale gives that, and still saturates the rest.
  const Value given = rounded(scale);
  const Value is_zero = b.compare(ComparisonOperation::Equal, given, b.scalar_like(given, 0));
  const Value divisor = b.select(is_zero, b.scalar_like(given, std::numeric_limits<float>::min()), given);
  const Value steps = b.unary(UnaryOperation::Round, rounded(b.div(rounded(reals), divisor)));
  const Value shifted = b.add(b.cast(steps, DataType::Float32), b.cast(zero_point, DataType::Float32));
  return saturated(b, shifted, zero_point.type());
}

template <>
Outputs infer(const DynamicQuantizeDescriptor& /*quantize*/, const Operands& in) {
  return {{DataType::UInt8, in.of_type(0, DataType::Float32).shape}, {DataType::Float32, {}}, {DataType::UInt8, {}}};
}

template <>
std::vector<Value> decompose(Builder& b, const DynamicQuantizeDescriptor& /*quantize*/, const CompositeInputs& in) {
  const Value x = in[0];
  const Value zero = b.scalar_like(x, 0);
  const Value low = b.min(b.reduce(ReduceOperation::Min, x, axis_range(0, x.rank()), false), zero);
  const Value high = b.max(b.reduce(ReduceOperation::Max, x, axis_range(0, x.rank()), false), zero);
  const Value scale = b.select(b.compare(ComparisonOperation::Equal, high, low), b.scalar_like(x, 1),
                               b.div(b.sub(high, low), b.scalar_like(x, 255)));
  const Value zero_point = saturated(b, b.neg(b.div(low, scale)), DataType::UInt8);
  return {quantize_by_tensors(b, x, scale, zero_point), scale, zero_point};
}

}  // namespace tercel
