// Launches Winograd's F(4x4, 3x3), which kernels/winograd.cl explains.

#include "backends/opencl/operations/winograd.h"

#include <algorithm>

#include "backends/opencl/cost_model.h"
#include "backends/opencl/operations/blocks.h"
#include "backends/opencl/operations/tiles.h"
#include "core/arithmetic.h"
#include "core/errors.h"

namespace tercel::opencl {
namespace {

constexpr int64_t kPoints = 36;
constexpr int64_t kWeightPlanes = kPoints + 9;  // The untransformed taps follow, for direct convolution.

bool fits_winograd(const ConvolutionDescriptor& convolution, const TensorInfo& x) {
  const auto is_plain = [](const WindowAxis& axis) {
    return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  return x.type == DataType::Float32 && x.elements() != 0 && convolution.groups == 1 &&
         convolution.window.size() == 2 && std::ranges::all_of(convolution.window, is_plain);
}

/// The GEMM at each point is [tiles, inputs] times [inputs, outputs]. Both kinds of channel are padded to multiples of
/// 4.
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
  const Planes planes(x, y);
  const double direct_multiply_adds = 9 * static_cast<double>(y.elements()) * static_cast<double>(x.channels());
  return cost::prefers_winograd(device, planes.tiles, planes.inputs, planes.outputs, direct_multiply_adds);
}

void prebuild_winograd(const LayerLaunch& direct, const ConvolutionDescriptor& convolution) {
  const TensorInfo& x = direct.plan.input().info;
  if (fits_winograd(convolution, x) && cost::may_prefer_winograd(x.channels(), direct.layer.columns)) {
    direct.plan.programs_for_other_shapes.push_back(direct.program("winograd.cl"));
  }
}

void convolve_by_winograd(LaunchPlan& plan, const ConvolutionDescriptor& convolution) {
  const LayerTensors inputs(plan);
  if (!fits_winograd(convolution, inputs.x.info)) {
    unsupported("its Winograd is for float32, 3 x 3, with no stride, dilation or groups");
  }
  const Planes planes(inputs.x.info, inputs.y.info);
  LayerLaunch layer(plan, inputs, convolution.epilogue, convolution.quantized);
  layer.set_window(WindowGeometry(convolution.window, inputs.x.shape(), inputs.y.shape()), 1);
  const ProgramName program = layer.program("winograd.cl");

  const bool uses_tiles = cost::prefers_tiles(plan.device);
  const TensorInfo packed{DataType::Float32, uses_tiles ? Shape{kWeightPlanes, planes.outputs, planes.inputs}
                                                        : Shape{kWeightPlanes, planes.inputs, planes.outputs}};
  const std::string layout = text("{} for Winograd by {}", to_string(inputs.weights.shape()), uses_tiles ? "NK" : "KN");
  layer.weights = plan.pack_weights(inputs.weights, layout, packed, [&](const Operand& points) {
    plan.launch(program, "transform_weights", {planes.inputs * planes.outputs}, points, inputs.weights,
                narrow(inputs.y.info.channels()), narrow(inputs.x.info.channels()), narrow(inputs.weights.row_stride),
                divisor(packed.channels()), uses_tiles);
  });
  const Operand points = plan.scratch({DataType::Float32, {kPoints, planes.tiles, planes.inputs}});
  const Operand sums = plan.scratch({DataType::Float32, {kPoints, planes.tiles, planes.outputs}});

  LayerLaunch gemm(plan, LayerTensors(points, layer.weights, sums), convolution.epilogue, {});
  // The epilogue above only selects the direct method's program, so that no other is built. The GEMM applies none.
  gemm.layer.activation = function_of({.operation = UnaryOperation::Identity});
  gemm.layer.rows = narrow(planes.tiles);
  gemm.layer.columns = narrow(planes.outputs);
  gemm.layer.depth = narrow(planes.inputs);
  gemm.layer.channels = divisor(planes.inputs);
  gemm.layer.weight_stride = narrow(packed.channels());
  gemm.batch =
      make_indexer({kPoints}, {{planes.tiles * planes.inputs}, {planes.inputs * planes.outputs}, {planes.tiles}});

  layer.launch(program, "transform_inputs", {planes.tiles * planes.inputs}, points, divisor(planes.inputs),
               divisor(planes.across), divisor(planes.down));
  uses_tiles ? multiply_by_tiles(gemm) : multiply_by_blocks(gemm);
  layer.launch(program, "transform_outputs", {planes.tiles * planes.outputs}, sums, divisor(planes.outputs / 4),
               divisor(planes.across), divisor(planes.down), uses_tiles);
  plan.programs_for_other_shapes = {{"movement.cl"}};  // It packs the direct method's weights.
  plan.method = Method::Winograd4;
}

}  // namespace tercel::opencl
