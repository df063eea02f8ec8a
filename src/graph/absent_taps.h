#pragma once

#include <cmath>
#include <optional>

#include "tercel/sdk/graph.h"

namespace tercel {

/// Fast transposed convolutions gather each output's taps, and multiply zeros where a tap has no input. The definition
/// has no such product, so with an infinite or NaN weight they would spoil outputs that it does not reach.
inline std::optional<Refusal> refuse_if_absent_taps_matter(const Graph& graph, const Node& node) {
  const auto* convolution = node.as<TransposeConvolutionDescriptor>();
  if (convolution == nullptr || convolution->quantized || !graph.constant(node.inputs[1]) ||
      std::isfinite(graph.constant(node.inputs[1])->magnitudes().greatest)) {
    return std::nullopt;
  }
  return Refusal{"its transposed convolution needs finite weights"};
}

}  // namespace tercel
