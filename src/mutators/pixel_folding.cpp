// Vectors along the width, for quantized convolutions with few channels. The first layers of small networks have 8
// output channels, so their vectors are part empty, and a pixel has too few sums to pay for gathering its window.
//
// In a channels-last image, n neighbouring pixels of C channels are also one pixel of n * C. The convolution that makes
// those wide pixels has n times the stride, and a window that covers all n of theirs. For n = 2 and three taps:
//
//   weights for the first pixel    a b c 0
//   weights for the second pixel   0 a b c
//
// A grouped layer's weights are filled out with zeros in the same way, as a block-diagonal matrix. Integer sums are
// exact, so no result changes. Floats are left alone, since a zero weight would spread a NaN.

#include <algorithm>

#include "core/arithmetic.h"
#include "core/element_types.h"
#include "mutators/mutators.h"

namespace tercel {
namespace {

constexpr int64_t kMostFoldedPixels = 8;
constexpr int64_t kMostFoldedGroups = 16;

// In dot products of a vector: to gather one line of a window, to end a row of sums, and to store part of a vector.
constexpr int64_t kLineTime = 6;
constexpr int64_t kRowTime = 10;
constexpr int64_t kPartTime = 12;

// The weights grow, which a small gain is not worth.
constexpr double kWorthwhileFoldedShare = 0.75;

/// For one row of a product.
double row_time(int64_t lines, int64_t line_values, int64_t columns, int64_t lanes) {
  return static_cast<double>(ceil_div(lines * line_values, 4) * ceil_div(columns, lanes) + lines * kLineTime +
                             kRowTime + (columns % lanes != 0 ? kPartTime : 0));
}

bool can_fold(const Graph& graph, const Node& node) {
  const auto* layer = node.as<ConvolutionDescriptor>();
  return layer != nullptr && layer->quantized &&
         graph.info(node.outputs[0]).channels() < layer->groups * node.placement.offer.vector_channels &&
         node.placement.fallbacks.empty() && layer->groups <= kMostFoldedGroups && layer->window.back().dilation == 1 &&
         graph.info(node.inputs[0]).elements() != 0 && size_of(graph.info(node.inputs[0]).type) == 1 &&
         std::all_of(node.inputs.begin() + 1, node.inputs.end(),
                     [&](ValueId input) { return graph.constant(input); }) &&
         std::ranges::adjacent_find(layer->quantized->weight_zero_points, std::not_equal_to()) ==
             layer->quantized->weight_zero_points.end();
}

/// How many pixels are best computed as one, or 0 to leave the node as it is.
int64_t pixels_to_fold(const Graph& graph, const Node& node) {
  if (!can_fold(graph, node)) {
    return 0;
  }
  const ConvolutionDescriptor& layer = *node.as<ConvolutionDescriptor>();
  const Shape& weights = graph.info(node.inputs[1]).shape;
  const Shape& output = graph.info(node.outputs[0]).shape;
  const WindowAxis& width = layer.window.back();
  const int64_t lanes = node.placement.offer.vector_channels;
  const int64_t lines = extent_product(weights, 1, weights.size() - 2);
  double least = kWorthwhileFoldedShare * static_cast<double>(layer.groups) *
                 row_time(lines, width.kernel * weights.back(), weights[0] / layer.groups, lanes);
  int64_t best = 0;
  for (int64_t pixels = 1; pixels <= kMostFoldedPixels && (pixels == 1 || width.stride <= width.kernel); ++pixels) {
    const int64_t line_values = ((pixels - 1) * width.stride + width.kernel) * weights.back() * layer.groups;
    const double time = row_time(lines, line_values, pixels * weights[0], lanes) / static_cast<double>(pixels);
    if (output[output.size() - 2] % pixels == 0 && time < least) {
      least = time;
      best = pixels;
    }
  }
  return best;
}

ValueId folded_weights(Graph& graph, const Node& node, int64_t pixels) {
  const ConvolutionDescriptor& layer = *node.as<ConvolutionDescriptor>();
  const TensorInfo weights = graph.info(node.inputs[1]);
  const size_t rank = weights.rank();
  int64_t zero_bytes = 0;
  convert_elements(DataType::Int32, layer.quantized->weight_zero_points.data(), weights.type, &zero_bytes, 1);
  const ValueId zero = graph.add_literal({weights.type, {}}, &zero_bytes);
  // `count` parts along the output channels, each moved `step` further along `axis` than the one before.
  const auto staggered = [&](int64_t count, size_t axis, int64_t step, const auto& part_of) {
    std::vector<ValueId> parts;
    for (int64_t index = 0; index < count; ++index) {
      PadDescriptor pad{.before = Shape(rank, 0), .after = Shape(rank, 0)};
      pad.before[axis] = index * step;
      pad.after[axis] = (count - 1 - index) * step;
      parts.push_back(count == 1 ? part_of(index) : graph.add(pad, {part_of(index), zero}, node.origin));
    }
    return count == 1 ? parts[0] : graph.add(ConcatDescriptor{.axis = 0}, parts, node.origin);
  };
  const ValueId ungrouped = staggered(layer.groups, rank - 1, weights.channels(), [&](int64_t group) {
    SliceDescriptor slice{.starts = Shape(rank, 0), .steps = Shape(rank, 1), .shape = weights.shape};
    slice.shape[0] /= layer.groups;
    slice.starts[0] = group * slice.shape[0];
    return graph.add(slice, {node.inputs[1]}, node.origin);
  });
  return staggered(pixels, rank - 2, layer.window.back().stride, [&](int64_t /*pixel*/) { return ungrouped; });
}

ValueId add_folded(Graph& graph, const Node& node, int64_t pixels) {
  ConvolutionDescriptor layer = *node.as<ConvolutionDescriptor>();
  layer.groups = 1;
  WindowAxis& width = layer.window.back();
  width.kernel += (pixels - 1) * width.stride;
  width.stride *= pixels;
  layer.quantized->weight_zero_points.resize(1);
  if (const std::vector<double> own = layer.quantized->multipliers; own.size() > 1) {
    for (int64_t pixel = 1; pixel < pixels; ++pixel) {
      layer.quantized->multipliers.insert(layer.quantized->multipliers.end(), own.begin(), own.end());
    }
  }
  ValueId bias = node.optional_input(Epilogue::kBiasInput);
  if (bias != kNoValue) {
    bias = graph.add(ConcatDescriptor{.axis = 0}, std::vector(pixels, bias), node.origin);
  }
  const ValueId wide =
      graph.add(std::move(layer), {node.inputs[0], folded_weights(graph, node, pixels), bias}, node.origin);
  return pixels == 1 ? wide
                     : graph.add(ReshapeDescriptor{.shape = graph.info(node.outputs[0]).shape}, {wide}, node.origin);
}

}  // namespace

std::vector<Change> PixelFoldingMutator::mutate(Graph& graph) const {
  std::vector<Change> changes;
  if (!graph.folds_constants() ||
      std::ranges::none_of(graph.nodes(), [&](const Node& node) { return pixels_to_fold(graph, node) != 0; })) {
    return changes;
  }
  graph.rewrite([&](const Node& node) -> Graph::Replacement {
    const int64_t pixels = pixels_to_fold(graph, node);
    if (pixels == 0) {
      return {};
    }
    const size_t first_new_node = graph.nodes().size();
    const ValueId folded = add_folded(graph, node, pixels);
    for (Node& added : graph.nodes().subspan(first_new_node)) {
      place_(graph, added, Whereabouts(node.placement.device));
    }
    changes.push_back({"widened to fill its vectors", node.origin});
    return {folded};
  });
  return changes;
}

}  // namespace tercel
