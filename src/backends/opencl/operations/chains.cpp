// Pairs of operations that run as one kernel. At a small batch a launch takes longer than most layers do.

#include "backends/opencl/operations/depthwise.h"
#include "backends/opencl/operations/operations.h"
#include "backends/opencl/operations/tiles.h"
#include "core/arithmetic.h"
#include "core/errors.h"
#include "tercel/sdk/graph.h"

namespace tercel::opencl {
namespace {

// With more channels than an image has, a transpose should go through tiles.
constexpr int64_t kMostUntiledChannels = 4;

// Each tile across works out its depthwise results anew. With more than this many for each compute unit, that costs
// more than the launch that it saves.
constexpr int64_t kMostFusedResults = 4608;
constexpr int64_t kFusedTileColumns = 64;

bool has_usual_float_ending(const ConvolutionDescriptor& convolution) {
  return !convolution.quantized && !is_rare(convolution.epilogue.activation.operation);
}

bool is_separable(const Descriptor& first, const Descriptor& second, const TensorInfo& x) {
  const auto* depthwise = first.as<ConvolutionDescriptor>();
  const auto* pointwise = second.as<ConvolutionDescriptor>();
  return depthwise != nullptr && pointwise != nullptr && has_usual_float_ending(*depthwise) &&
         has_usual_float_ending(*pointwise) && depthwise->groups == x.channels() &&
         x.channels() * size_of(x.type) % 16 == 0 && depthwise->window.size() == 2 &&
         depthwise->window[0].kernel == 3 && depthwise->window[1].kernel == 3 && pointwise->groups == 1 &&
         pointwise->window == Window(2, WindowAxis());
}

bool is_transposed_cast(const Descriptor& first, const Descriptor& second) {
  return first.is<TransposeDescriptor>() && second.is<CastDescriptor>();
}

void convolve_separably(Recipe& recipe, const ChainLink& first, const ChainLink& second) {
  const auto& depthwise = *first.descriptor.as<ConvolutionDescriptor>();
  const auto& pointwise = *second.descriptor.as<ConvolutionDescriptor>();
  const LayerTensors inputs(recipe, 1, first.other_inputs);
  if (inputs.residual || inputs.weights.shape()[0] != depthwise.groups || !can_run_tiles(recipe.device)) {
    unsupported("it fuses a depthwise convolution only with no residual or multiplier, and in local memory");
  }
  LayerLaunch filter(recipe, inputs, depthwise.epilogue, depthwise.quantized);
  filter.take_weights_by_depth(0);
  LayerLaunch launch(recipe, LayerTensors(recipe, 1 + first.other_inputs, second.other_inputs), pointwise.epilogue,
                     pointwise.quantized);
  const WindowGeometry geometry(depthwise.window, inputs.x.shape(), recipe.output().shape());
  launch.slide(geometry, 1);
  expect_narrow_groups(filter, geometry);
  launch.layer.depth = launch.layer.channels.value;
  launch.take_weights_by_channel(0);
  multiply_after_depthwise(launch, filter.weights, inputs.bias, filter.layer.activation);
}

}  // namespace

bool is_worth_fusing(const Device& device, const Graph& graph, const Node& first, const Node& second) {
  const TensorInfo& between = graph.info(first.outputs[0]);
  if (is_transposed_cast(first.descriptor, second.descriptor)) {
    return between.channels() <= kMostUntiledChannels;
  }
  return first.placement.offer.method == "depthwise" && second.placement.offer.method == "tiles" &&
         is_separable(first.descriptor, second.descriptor, between) &&
         between.elements() <=
             kMostFusedResults * device.compute_units /
                 std::max<int64_t>(ceil_div(graph.info(second.outputs[0]).channels(), kFusedTileColumns), 1);
}

template <>
void describe(Recipe& recipe, const ChainDescriptor& chain) {
  const std::vector<ChainLink>& links = chain.links;
  const Operand x = recipe.input();
  if (links.size() == 2 && is_transposed_cast(links[0].descriptor, links[1].descriptor)) {
    const PermutationVector& order = links[0].descriptor.as<TransposeDescriptor>()->dim_mappings;
    add_cast(recipe, order.apply(x.strides()));
  } else if (links.size() == 2 && is_separable(links[0].descriptor, links[1].descriptor, x.info)) {
    convolve_separably(recipe, links[0], links[1]);
  } else {
    unsupported("it has no kernel for this chain");
  }
  recipe.method = "fused";
}

}  // namespace tercel::opencl
