#include "graph/shape_rules/heads.h"
#include "graph/shape_rules/operands.h"

namespace tercel {
namespace {

/// The new positions, as a dense tensor.
TensorInfo fresh_positions(const CacheUpdateDescriptor& update, const Operands& in) {
  const TensorInfo& fresh = in.of_type(CacheUpdateDescriptor::kFreshInput, in[0].type);
  if (!update.fresh_heads) {
    return fresh;
  }
  const TensorInfo heads = with_extent(in[0], update.axis, update.fresh_heads->positions);
  if (heads.rank() != 4 || update.axis != 2 || heads.elements() == 0) {
    invalid("new heads must be [batch, heads, positions, size], and not empty, but are {} along axis {}",
            to_string(heads), update.axis);
  }
  expect_heads_within(fresh, update.fresh_heads->layout, heads.shape);
  return heads;
}

}  // namespace

template <>
Outputs infer(const CacheUpdateDescriptor& update, const Operands& in) {
  using Self = CacheUpdateDescriptor;
  const TensorInfo& cache = in[0];
  const TensorInfo output = with_extent(cache, update.axis, update.extent);
  if (in.optional(Self::kFreshInput) != nullptr || update.fresh_heads) {
    const TensorInfo fresh = fresh_positions(update, in);
    if (with_extent(fresh, update.axis, update.extent) != output || fresh.shape[update.axis] > update.extent) {
      invalid("the new positions {} do not fit along axis {} of {} {}", to_string(fresh), update.axis,
              update.name.empty() ? "the cache" : update.name, to_string(output));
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
  if (has_rotation(in, Self::kCosinesInput)) {
    if (!update.fresh_heads || cache.type != DataType::Float32) {
      unsupported("only new heads of float32 are rotated as they are written");
    }
    expect_rotation(in, Self::kCosinesInput, fresh_positions(update, in));
  }
  return output;
}

}  // namespace tercel
