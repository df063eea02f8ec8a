#pragma once

#include <array>
#include <functional>
#include <optional>

#include "backends/cpu/workloads/products/integer_weights.h"
#include "graph/definitions/window.h"

namespace tercel::cpu {

/// A convolution by one weight matrix: a whole layer, one matrix of a batch, or one phase of a transposed convolution.
struct ProductPart {
  WindowGeometry geometry;
  int64_t matrix = 0;
  int64_t first_input_row = 0;
  int64_t first_output_row = 0;

  /// For outputs that are not neighbours: the rows from one image to the next, and along each axis.
  std::optional<std::array<int64_t, 4>> output_steps = {};
};

/// All have the same kernel, and none has more outputs than the first.
struct ProductParts {
  int64_t count;
  std::function<ProductPart(int64_t)> at;
};

/// The weights of a convolution, with no taps listed yet.
inline WeightMatrices convolution_matrices(const WindowGeometry& geometry, int64_t groups) {
  const int64_t channels = geometry.input_channels / groups;
  return {.groups = groups,
          .taps = geometry.taps(),
          .channels = channels,
          .columns = geometry.output_channels / groups,
          .channel_stride = 1,
          .column_stride = geometry.taps() * channels};
}

/// Any quantized layer, as matrix products. Defined for Conv, ConvTranspose and MatMul.
template <typename D>
Offer offer_integer_product(const Request& request, std::string_view method, const D& layer, WeightMatrices matrices,
                            const ProductParts& parts);

}  // namespace tercel::cpu
