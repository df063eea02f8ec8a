#pragma once

#include <optional>

#include "backends/opencl/operations/arguments.h"

namespace tercel::opencl {

/// The tensors of a convolution or matrix product.
struct LayerTensors {
  /// The recipe's output, its first input, and up to `count` others from `first` on.
  explicit LayerTensors(const Recipe& recipe, size_t first = 1, size_t count = 3);

  /// Of a product that is one step of an operation.
  LayerTensors(Operand left, Operand right, Operand result)
      : x(std::move(left)), weights(std::move(right)), y(std::move(result)) {}

  Operand x;
  Operand weights;
  Operand bias;
  Operand residual;
  Operand y;
};

/// The arguments that every kernel of layer.cl starts with.
class LayerLaunch {
 public:
  LayerLaunch(Recipe& target, const LayerTensors& inputs, const Epilogue& epilogue,
              const std::optional<IntegerArithmetic>& arithmetic);

  /// Sets the window, and the product that one group is.
  void slide(const WindowGeometry& geometry, int64_t groups, bool is_transposed = false);

  /// Lays the weights out as [..., depth, output channels], and centres integers.
  void take_weights_by_depth(size_t channel_axis);

  /// Likewise as [..., output channels, depth in whole chunks]. `matrix_axes` come first in both layouts.
  void take_weights_by_channel(size_t channel_axis, size_t matrix_axes = 0);

  /// Before they are taken, makes 8-bit weights unsigned bytes. Returns the zero points that they then have, by
  /// channel.
  std::vector<int32_t> keep_weights_as_bytes();

  /// In the elements that a tile holds.
  int chunk_lanes() const { return 16 / static_cast<int>(size_of(weight_type_)); }

  int64_t matrices() const { return items_of(batch).items; }

  /// The variant for this layer's type and activation, with any other options.
  ProgramName program(std::string_view file, std::string_view options = {}) const;

  template <typename... Arguments>
  void launch(const ProgramName& program, std::string_view kernel, Range range, const Arguments&... arguments) const {
    recipe.launch(program, kernel, range, inputs_.y, inputs_.x, weights, inputs_.bias, inputs_.residual, multipliers_,
                  layer, window, batch, arguments...);
  }

  Recipe& recipe;
  Operand weights;
  Layer layer{};
  Sliding window{};
  Walk batch = walk_over({});

 private:
  void pack(const Operand& packed, const Strides& strides, size_t channel_axis) const;
  std::string layout_name(std::string_view order, size_t channel_axis) const;

  LayerTensors inputs_;
  DataType weight_type_;
  std::vector<int32_t> weight_centres_;  // Taken off integers as they are packed. Empty for floats.
  bool all_functions_;
  Operand multipliers_;
};

}  // namespace tercel::opencl
