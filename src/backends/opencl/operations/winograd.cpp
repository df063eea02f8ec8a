#include "backends/opencl/operations/winograd.h"

#include <algorithm>

#include "backends/opencl/operations/blocks.h"
#include "backends/opencl/operations/tiles.h"
#include "core/arithmetic.h"
#include "core/errors.h"

namespace tercel::opencl {
namespace {

constexpr int64_t kPoints = 36;
constexpr int64_t kWeightPlanes = kPoints + 9;  // The taps themselves follow.

// Costs are in multiply-adds of the direct method, fitted to an H100.
constexpr double kPlaneElement = 52;  // To transform, write and read it.
constexpr double kFetchedWeight = 30;
constexpr double kLaunchesPerUnit = 1e6;  // A compute unit could do this much during the two more launches.

bool fits_winograd(const ConvolutionDescriptor& convolution, const TensorInfo& x) {
  const auto is_plain = [](const WindowAxis& axis) {
    return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  return x.type == DataType::Float32 && x.elements() != 0 && convolution.groups == 1 &&
         convolution.window.size() == 2 && std::ranges::all_of(convolution.window, is_plain);
}

/// The product at each point is [tiles, inputs] times [inputs, outputs], with both kinds of channel in whole quads.
struct Planes {
  Planes(const TensorInfo& x, const TensorInfo& y)
      : down(ceil_div(y.shape[1], 4)),
        across(ceil_div(y.shape[2], 4)),
        tiles(y.shape[0] * down * across),
        inputs(round_up(x.channels(), 4)),
        outputs(round_up(y.channels(), 4)) {}

  int64_t down;
  int64_t across;
  int64_t tiles;
  int64_t inputs;
  int64_t outputs;
};

}  // namespace

bool is_winograd_faster(const Device& device, const ConvolutionDescriptor& convolution, const TensorInfo& x,
                        const TensorInfo& y) {
  if (!fits_winograd(convolution, x)) {
    return false;
  }
  constexpr double kMostOfMemory = 1.0 / 16;
  const auto real = [](int64_t value) { return static_cast<double>(value); };
  const Planes planes(x, y);
  const double elements = real(kPoints) * real(planes.tiles) * real(planes.inputs + planes.outputs);
  const double direct = 9 * real(y.elements()) * real(x.channels());
  const double winograd = real(kPoints) * real(planes.inputs * planes.outputs) * (real(planes.tiles) + kFetchedWeight) +
                          kPlaneElement * elements + kLaunchesPerUnit * real(device.compute_units);
  return winograd < direct && elements * sizeof(float) <= kMostOfMemory * static_cast<double>(device.memory_bytes);
}

void expect_winograd(const LayerLaunch& direct, const ConvolutionDescriptor& convolution) {
  const TensorInfo& x = direct.recipe.input().info;
  const auto inputs = static_cast<double>(x.channels());
  const auto outputs = static_cast<double>(direct.layer.columns);
  // On a large enough map it saves three multiply-adds for each that it keeps, and only the planes count against that.
  if (fits_winograd(convolution, x) && 3 * inputs * outputs > kPlaneElement * (inputs + outputs)) {
    direct.recipe.programs_for_other_shapes.push_back(direct.program("winograd.cl"));
  }
}

void convolve_by_winograd(Recipe& recipe, const ConvolutionDescriptor& convolution) {
  const LayerTensors inputs(recipe);
  if (!fits_winograd(convolution, inputs.x.info)) {
    unsupported("its Winograd is for float32, 3 x 3, with no stride, dilation or groups");
  }
  const Planes planes(inputs.x.info, inputs.y.info);
  LayerLaunch layer(recipe, inputs, convolution.epilogue, convolution.quantized);
  layer.slide(WindowGeometry(convolution.window, inputs.x.shape(), inputs.y.shape()), 1);
  const ProgramName program = layer.program("winograd.cl");

  const bool has_tiles = prefers_tiles(recipe.device);
  const TensorInfo packed{DataType::Float32, has_tiles ? Shape{kWeightPlanes, planes.outputs, planes.inputs}
                                                       : Shape{kWeightPlanes, planes.inputs, planes.outputs}};
  const std::string layout =
      text("{} for Winograd by {}", to_string(inputs.weights.shape()), has_tiles ? "channel" : "depth");
  layer.weights = recipe.pack_weights(inputs.weights, layout, packed, [&](const Operand& points) {
    recipe.launch(program, "transform_weights", {planes.inputs * planes.outputs}, points, inputs.weights,
                  narrow(inputs.y.info.channels()), narrow(inputs.x.info.channels()), narrow(inputs.weights.row_stride),
                  divisor(packed.channels()), has_tiles);
  });
  const Operand points = recipe.scratch({DataType::Float32, {kPoints, planes.tiles, planes.inputs}});
  const Operand sums = recipe.scratch({DataType::Float32, {kPoints, planes.tiles, planes.outputs}});

  LayerLaunch product(recipe, LayerTensors(points, layer.weights, sums), convolution.epilogue, {});
  product.layer.activation =
      function_of({.operation = UnaryOperation::Identity});  // But in the direct method's program.
  product.layer.rows = narrow(planes.tiles);
  product.layer.columns = narrow(planes.outputs);
  product.layer.depth = narrow(planes.inputs);
  product.layer.channels = divisor(planes.inputs);
  product.layer.weight_stride = narrow(packed.channels());
  product.batch =
      walk_over({kPoints}, {{planes.tiles * planes.inputs}, {planes.inputs * planes.outputs}, {planes.tiles}});

  layer.launch(program, "transform_inputs", {planes.tiles * planes.inputs}, points, divisor(planes.inputs),
               divisor(planes.across), divisor(planes.down));
  has_tiles ? multiply_by_tiles(product) : multiply_by_blocks(product);
  layer.launch(program, "transform_outputs", {planes.tiles * planes.outputs}, sums, divisor(planes.outputs / 4),
               divisor(planes.across), divisor(planes.down), has_tiles);
  recipe.programs_for_other_shapes = {{"movement.cl"}};  // Which packs the direct method's weights.
  recipe.method = kWinogradMethod;
}

}  // namespace tercel::opencl
