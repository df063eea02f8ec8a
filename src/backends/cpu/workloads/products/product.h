#pragma once

// The driver of matrix products. MatMul, and pointwise, indirect and transposed convolutions, of every type, describe
// themselves as a Product. The driver has the cost model choose one of the instruction set's kernels, and from then on
// knows only that kernel's record (kernels/products/product_kernel.h). It
//
//   1. asks for the weights to be packed into panels, in the kernel's format;
//   2. splits each subproduct into tasks: a block of up to 96 rows, times a range of panels (gemm_plan.h);
//   3. for each task, stages the rows as the kernel reads them, and calls it with the layer's epilogue.
//
// A subproduct is the part that one weight matrix serves: the whole layer, or one product of a batch, for example.
//
// Step 3 depends on the type of the sums. Floating-point kernels read rows in place, through an indirection buffer
// (float_product.h). Integer kernels read a block that im2col has gathered (integer_product.h and dynamic_product.h).
//
// For example, a 3x3 convolution from 16 to 40 channels that makes a 10x10 image is one subproduct, of 100 rows, a
// depth of 9 taps x 16 channels, and 40 columns. In float32 with AVX2 its weights are panels of 16, 16 and 8 columns,
// and its tasks are two blocks, of 54 and 46 rows, each times all three panels.

#include <array>
#include <functional>
#include <optional>
#include <vector>

#include "backends/cpu/workloads/convolution/window_reader.h"
#include "backends/cpu/workloads/offers.h"
#include "backends/cpu/workloads/products/gemm_plan.h"
#include "graph/definitions/window.h"

namespace tercel::cpu {

/// Where the weight matrices lie in the layer's second operand. For each group, a matrix has [taps, channels] rows and
/// `columns` columns.
struct WeightMatrices {
  /// The offset of a tap whose weights all stand for 0.
  static constexpr int64_t kAbsent = -1;

  int64_t count = 1;
  int64_t groups;
  int64_t taps;
  int64_t channels;
  int64_t columns;
  int64_t channel_stride;
  int64_t column_stride;

  /// [count, taps], for integer matrices that are picked out of a larger kernel. If it is empty, they follow one
  /// another.
  std::vector<int64_t> tap_offsets = {};

  int64_t tap_offset(int64_t matrix, int64_t tap) const {
    return tap_offsets.empty() ? (matrix * groups * columns * taps + tap) * channels : tap_offsets[matrix * taps + tap];
  }
};

inline WeightMatrices convolution_matrices(const WindowGeometry& geometry, int64_t groups) {
  const int64_t channels = geometry.input_channels / groups;
  return {.groups = groups,
          .taps = geometry.taps(),
          .channels = channels,
          .columns = geometry.output_channels / groups,
          .channel_stride = 1,
          .column_stride = geometry.taps() * channels};
}

/// One phase of a transposed convolution: outputs that lie a stride apart, and take the same few of the kernel's taps.
struct Phase {
  std::array<int64_t, 4> output_steps;  ///< In rows: from one image to the next, and along each axis.
  int64_t first_tap;
  std::array<int64_t, 3> tap_steps;
};

/// A convolution by one weight matrix: a whole layer, one product of a batch, or one phase.
struct Subproduct {
  WindowGeometry geometry;
  int64_t matrix = 0;
  int64_t first_input_row = 0;
  int64_t first_output_row = 0;
  std::optional<Phase> phase = {};

  int64_t rows() const { return geometry.batch * geometry.output_pixels(); }

  /// Calls `visit(position in the task, count, first output row, step)` for each run of a task's rows whose outputs lie
  /// evenly apart.
  template <typename Visit>
  void for_each_output_run(const GemmTask& task, const Visit& visit) const {
    if (!phase) {
      return visit(0, task.rows, first_output_row + task.first_row, 1);
    }
    const std::array<int64_t, 3>& extents = geometry.output;
    const std::array<int64_t, 4>& steps = phase->output_steps;
    for_each_run(task.first_row, task.rows, extents[2], [&](const PixelRun& run) {
      const int64_t plane = run.line / extents[1];
      const int64_t row = first_output_row + plane / extents[0] * steps[0] + plane % extents[0] * steps[1] +
                          run.line % extents[1] * steps[2] + run.x * steps[3];
      visit(run.position, run.count, row, steps[3]);
    });
  }
};

/// A layer as matrix products. None has more rows than the first.
struct Product {
  Method method;
  WeightMatrices weights;
  int64_t subproducts;
  std::function<Subproduct(int64_t)> subproduct;
};

/// The kernel that `offer_product` would use for the request's node, with these weights.
const ProductKernel& product_kernel_for(const Request& request, const WeightMatrices& weights);

/// Defined for Conv, ConvTranspose, MatMul and the dynamic layers. A Conv of float32 or bytes by IndirectGemm also
/// works as an ILineWorkload, if the request names a method, which keeps its input from being converted.
template <typename D>
Offer offer_product(const Request& request, const D& layer, Product product);

}  // namespace tercel::cpu
