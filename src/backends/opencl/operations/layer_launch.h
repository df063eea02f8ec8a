#pragma once

#include <optional>

#include "backends/opencl/operations/arguments.h"

namespace tercel::opencl {

/// The tensors of a convolution or matrix product.
struct LayerTensors {
  /// The plan's output and first input. The weights, bias and residual are up to `count` inputs from `first` on.
  explicit LayerTensors(const LaunchPlan& plan, size_t first = 1, size_t count = 3);

  /// For a bare GEMM inside an operation, such as Winograd's.
  LayerTensors(Operand left, Operand right, Operand result)
      : x(std::move(left)), weights(std::move(right)), y(std::move(result)) {}

  Operand x;
  Operand weights;
  Operand bias;
  Operand residual;
  Operand y;
};

/// Builds the arguments that every GEMM and convolution kernel starts with (see kernels/layer.cl), and packs the
/// weights.
class LayerLaunch {
 public:
  LayerLaunch(LaunchPlan& target, const LayerTensors& inputs, const Epilogue& epilogue,
              const std::optional<IntegerArithmetic>& arithmetic);

  /// Makes it a convolution: sets the window, and the M, N and K of one group's implicit GEMM.
  void set_window(const WindowGeometry& geometry, int64_t groups, bool is_transposed = false);

  /// Packs the weights as [..., K, N], where N is the output channels. Integers are widened, and have their zero points
  /// subtracted.
  void pack_weights_kn(size_t channel_axis);

  /// Likewise as [..., N, K], with K padded by zeros to whole 16-byte vectors. The first `matrix_axes` are the batch.
  void pack_weights_nk(size_t channel_axis, size_t matrix_axes = 0);

  /// Called before packing, this keeps 8-bit weights as unsigned bytes, for dot-product instructions. Returns the zero
  /// point that each output channel then has.
  std::vector<int32_t> keep_weights_as_bytes();

  /// The packed weights in one 16-byte vector.
  int vec_elements() const { return 16 / static_cast<int>(size_of(weight_type_)); }

  /// The GEMMs in the batch: a MatMul's matrices, or a convolution's groups.
  int64_t matrices() const { return items_of(batch).items; }

  /// The variant for this layer's type and activation, with any other options.
  ProgramName program(std::string_view file, std::string_view options = {}) const;

  template <typename... Arguments>
  void launch(const ProgramName& program, std::string_view kernel, Range range, const Arguments&... arguments) const {
    plan.launch(program, kernel, range, inputs_.y, inputs_.x, weights, inputs_.bias, inputs_.residual, multipliers_,
                layer, window, batch, arguments...);
  }

  LaunchPlan& plan;
  Operand weights;
  Layer layer{};
  SlidingWindow window{};
  Indexer batch = make_indexer({});

 private:
  void pack(const Operand& packed, const Strides& strides, size_t channel_axis) const;
  std::string layout_name(std::string_view order, size_t channel_axis) const;

  LayerTensors inputs_;
  DataType weight_type_;
  std::vector<int32_t> weight_zero_points_;  // Subtracted in packing. Empty for floats.
  bool all_functions_;
  Operand multipliers_;
};

}  // namespace tercel::opencl
