#pragma once

#include <bit>

#include "tercel/sdk/descriptors/base.h"
#include "tercel/sdk/descriptors/quantization.h"

namespace tercel {
// NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): that is how a descriptor replaces a default.
/// Max and Min give NaN if any element is, and also take bool. Over no elements they give the type's extremes
/// (infinities for floats), Sum gives 0, Product 1, and Mean NaN, or 0 for integers.
enum class ReduceOperation : uint8_t { Sum, Mean, Product, Max, Min };

/// x -> x with each of `axes` reduced to extent 1.
struct ReduceDescriptor : BaseDescriptor {
  static constexpr std::string_view kName = "Reduce";

  ReduceOperation operation = ReduceOperation::Sum;
  AxisSet axes = {};
  std::optional<IntegerArithmetic> quantized = {};  ///< For Sum and Mean.

  auto fields() const { return std::tie(operation, axes, quantized); }
  OperationProperties properties() const {
    const bool picks = operation == ReduceOperation::Max || operation == ReduceOperation::Min;
    return {.moved_inputs = picks ? InputSet{0} : InputSet(),
            .compares = picks,
            .float16_safe = picks || operation == ReduceOperation::Mean};
  }
  bool permute_axes(const PermutationVector& order) {
    axes = axes_before(order, axes);
    return true;
  }
  bool has_integer_form(const Shape& input) const {
    return (operation == ReduceOperation::Sum || operation == ReduceOperation::Mean) && element_count(input) != 0;
  }
  bool operator==(const ReduceDescriptor&) const = default;
};

/// x -> the int64 position of the extreme along `axis`, which is kept with extent 1. NaN is the extreme of either kind.
struct ArgReduceDescriptor : BaseDescriptor {
  static constexpr std::string_view kName = "ArgReduce";

  size_t axis = 0;
  bool largest = true;
  bool last_of_equals = false;

  auto fields() const { return std::tie(axis, largest, last_of_equals); }
  OperationProperties properties() const { return {.float16_safe = true}; }
  bool permute_axes(const PermutationVector& order) {
    axis = order[axis];
    return true;
  }
  bool operator==(const ArgReduceDescriptor&) const = default;
};

/// x -> running sums or products along `axis`.
struct CumulativeDescriptor : BaseDescriptor {
  static constexpr std::string_view kName = "Cumulative";

  size_t axis = 0;
  bool product = false;
  bool exclusive = false;
  bool reverse = false;

  auto fields() const { return std::tie(axis, product, exclusive, reverse); }
  bool permute_axes(const PermutationVector& order) {
    axis = order[axis];
    return true;
  }
  bool operator==(const CumulativeDescriptor&) const = default;
};

/// x -> the k extreme values along `axis`, sorted, and their int64 positions. Equals keep their order; NaN is largest.
struct TopKDescriptor : BaseDescriptor {
  static constexpr std::string_view kName = "TopK";

  size_t axis = 0;
  int64_t k = 1;
  bool largest = true;

  auto fields() const { return std::tie(axis, k, largest); }
  OperationProperties properties() const { return {.float16_safe = true}; }
  bool permute_axes(const PermutationVector& order) {
    axis = order[axis];
    return true;
  }
  bool operator==(const TopKDescriptor&) const = default;
};

/// x -> exp(x) / sum(exp(x)) along `axis`, or its logarithm, on floats.
struct SoftmaxDescriptor : BaseDescriptor {
  static constexpr std::string_view kName = "Softmax";
  using Queue = struct SoftmaxQueueDescriptor;

  size_t axis = 0;
  bool logarithm = false;
  std::optional<IntegerArithmetic> quantized = {};  ///< Without the logarithm.

  auto fields() const { return std::tie(axis, logarithm, quantized); }
  OperationProperties properties() const { return {.float16_safe = true}; }
  bool permute_axes(const PermutationVector& order) {
    axis = order[axis];
    return true;
  }
  bool has_integer_form(const Shape& /*input*/) const { return !logarithm; }
  bool operator==(const SoftmaxDescriptor&) const = default;
};

/// x, [scale], [shift] -> (x - mean) / sqrt(variance + epsilon) * scale + shift over `axes`, on floats. The scale and
/// the shift are [channels], and need `axes` to be the last axis alone.
struct NormalizeDescriptor : CompositeDescriptor {
  static constexpr std::string_view kName = "Normalize";

  static constexpr size_t kScaleInput = 1;
  static constexpr size_t kShiftInput = 2;

  AxisSet axes = {};
  float epsilon = 1e-5F;
  bool subtract_mean = true;  ///< Otherwise x / sqrt(mean(x^2) + epsilon).

  auto fields() const { return std::tie(axes, epsilon, subtract_mean); }
  OperationProperties properties() const { return {.float16_safe = true, .permuted_inputs = {0}}; }
  /// Only where the axes stay neighbours, which is what the fast kernels take.
  bool permute_axes(const PermutationVector& order) {
    axes = axes_before(order, axes);
    const auto bits = axes.to_ulong();
    return bits == 0 || std::has_single_bit((bits >> std::countr_zero(bits)) + 1);
  }
  bool operator==(const NormalizeDescriptor&) const = default;
};

/// x [batch, channels, ...], scale, shift -> each group of neighbouring channels of each image, normalised as one, and
/// then scaled and shifted. The scale and the shift are both [channels], or both [groups]. With a group for each
/// channel, this is instance normalisation.
struct GroupNormalizeDescriptor : CompositeDescriptor {
  static constexpr std::string_view kName = "GroupNormalize";

  int64_t groups = 1;
  float epsilon = 1e-5F;

  auto fields() const { return std::tie(groups, epsilon); }
  bool operator==(const GroupNormalizeDescriptor&) const = default;
};

using ReductionOperations = TypeList<ReduceDescriptor, ArgReduceDescriptor, CumulativeDescriptor, TopKDescriptor,
                                     SoftmaxDescriptor, NormalizeDescriptor, GroupNormalizeDescriptor>;
// NOLINTEND(bugprone-derived-method-shadowing-base-method)
}  // namespace tercel
