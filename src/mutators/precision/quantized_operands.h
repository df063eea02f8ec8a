#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <unordered_map>
#include <vector>

#include "tercel/sdk/graph.h"

namespace tercel {

/// A quantized tensor: integers, with their scales and zero points.
struct Integers {
  ValueId value;
  Quantization quantization;

  double scale() const { return quantization.scales[0]; }
  int32_t zero_point() const { return quantization.zero_points[0]; }
};

/// One number for each position along an axis of a tensor of this rank, or one for all, as a constant that broadcasts.
ValueId add_channel_list(Graph& graph, DataType type, const std::vector<double>& numbers, size_t axis, size_t rank);

/// `to` if it differs from `from` only by float32's rounding; otherwise `from`. Files store a bias's scale as the
/// rounded product of the input's and the weights' scales, and mean the exact one.
double snapped_scale(double from, double to);

/// An 8- or 16-bit integer reflected about the middle of its type's range, which is its bitwise complement.
int32_t mirrored(int32_t integer, DataType type);

/// The same reals in 8- or 16-bit integers with no negative scale: s (q - z) = -s (mirrored(q) - mirrored(z)).
Integers without_negative_scales(Graph& graph, Integers integers, const Origin& origin = {});

/// The output of a Quantize, with its range narrowed by the clamps that come before it. Its scale is not negative.
struct IntegerTarget {
  DataType type;
  float scale;
  int32_t zero_point;
  int32_t min;
  int32_t max;

  bool has_full_range() const;

  /// The requantization multiplier for an accumulator of this scale. If the target's is 0, all but 0 saturates.
  double multiplier(double sum_scale) const;

  /// The target that has the effect of clamping the reals first.
  IntegerTarget after_clamp(float low, float high) const;

  /// The parameters of an integer operation from `input` to this target.
  IntegerArithmetic arithmetic(const Integers& input, std::vector<double> multipliers) const;
};

/// Looks through the float values of a graph that is being rewritten, to the integers and constants that they come
/// from. It may add nodes, which the rewrite removes if nothing comes to read them.
class QuantizedOperands {
 public:
  explicit QuantizedOperands(Graph& graph) : graph_(graph) {}

  /// Call this on each node in order. The builder does not fold the Dequantize of a constant, so that its integers stay
  /// visible. This folds it, and what follows from it, on the side, for `constant_for`.
  void fold_if_constant(const Node& node);

  /// The constant that equals `value`, or kNoValue.
  ValueId constant_for(ValueId value) const;

  /// The integers behind `value`, if it was dequantized, and at most transposed or reshaped since.
  std::optional<Integers> integers_for(ValueId value, int depth = 0);

  /// The same, if they have one scale and as many bits as the target. A negative scale is made positive.
  std::optional<Integers> activations_for(ValueId value, const IntegerTarget& target);

 private:
  Graph& graph_;
  std::unordered_map<ValueId, ValueId> folded_;
};

}  // namespace tercel
