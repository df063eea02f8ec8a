#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "tercel/sdk/graph.h"

namespace tercel {

/// Integers, and what they stand for.
struct Integers {
  ValueId value;
  Quantization quantization;

  double scale() const { return quantization.scales[0]; }
  int32_t zero_point() const { return quantization.zero_points[0]; }
};

/// What a Quantize makes of reals, narrowed by the clamps that come before it.
struct IntegerTarget {
  DataType type;
  float scale;
  int32_t zero_point;
  int32_t min;
  int32_t max;

  bool has_full_range() const;

  /// The target that has the effect of clamping the reals first.
  IntegerTarget after_clamp(float low, float high) const;

  /// With the output's fields filled in.
  IntegerArithmetic arithmetic(const Integers& input, std::vector<double> multipliers) const;
};

/// Looks through the float values of a graph that is being rewritten, to the integers and constants that they come
/// from. It may add nodes, which the rewrite removes if nothing comes to read them.
class QuantizedOperands {
 public:
  explicit QuantizedOperands(Graph& graph) : graph_(graph) {}

  /// To be shown each node in order. The builder leaves dequantized constants as nodes, so that they can be seen.
  void fold_if_constant(const Node& node);

  /// The constant that equals `value`, or kNoValue.
  ValueId constant_for(ValueId value) const;

  /// If `value` is dequantized, and perhaps transposed or reshaped since.
  std::optional<Integers> integers_for(ValueId value, int depth = 0);

  /// The same, if they have one scale and are as wide as the target's.
  std::optional<Integers> activations_for(ValueId value, const IntegerTarget& target);

 private:
  Graph& graph_;
  std::unordered_map<ValueId, ValueId> folded_;
};

}  // namespace tercel
