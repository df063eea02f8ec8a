#include "graph/shape_rules/operands.h"

namespace tercel {

template <>
Outputs infer(const CacheUpdateDescriptor& update, const Operands& in) {
  using Self = CacheUpdateDescriptor;
  const TensorInfo& cache = in[0];
  const TensorInfo output = with_extent(cache, update.axis, update.extent);
  if (const TensorInfo* fresh = in.optional(Self::kFreshInput)) {
    if (with_extent(*fresh, update.axis, update.extent) != output || fresh->shape[update.axis] > update.extent) {
      invalid("the new positions {} do not fit along axis {} of the cache {}", to_string(*fresh), update.axis,
              to_string(output));
    }
    const TensorInfo& starts = in.of_type(Self::kStartsInput, DataType::Int64);
    if (starts.shape != Shape{1} && (update.axis == 0 || starts.shape != Shape{cache.shape[0]})) {
      invalid("there must be one start, or one for each sequence of {}, but found {}", to_string(cache),
              to_string(starts));
    }
  }
  for (size_t index = Self::kCacheLengthInput; index <= Self::kOutputPitchInput; ++index) {
    in.expect_optional(index, "length or pitch", {DataType::Int64, {}});
  }
  return output;
}

}  // namespace tercel
