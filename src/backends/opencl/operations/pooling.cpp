#include <bit>
#include <limits>

#include "backends/opencl/operations/arguments.h"
#include "backends/opencl/operations/operations.h"
#include "core/arithmetic.h"
#include "core/errors.h"
#include "graph/definitions/requantize.h"

namespace tercel::opencl {
namespace {

// A quantized average has a multiplier for each count of taps, and its 8-bit sum must fit 32 bits.
constexpr int64_t kMaxAveragedTaps = int64_t{1} << 20;

float lowest_finite(DataType type) {
  return type == DataType::Float32   ? std::numeric_limits<float>::lowest()
         : type == DataType::Float16 ? -65504.0F
                                     : static_cast<float>(range_of(type).min);
}

}  // namespace

template <>
void describe(LaunchPlan& plan, const PoolingDescriptor& pooling) {
  const Operand x = plan.input();
  const Operand& y = plan.output();
  const ProgramName program = program_for("pooling.cl", x.info.type);
  const WindowGeometry geometry(pooling.window, x.shape(), y.shape());
  if (pooling.operation == PoolingOperation::ArgMax) {
    unsupported("it does not find the positions of maxima");
  }
  if (pooling.quantized && geometry.taps() > kMaxAveragedTaps) {
    unsupported("it averages no more than {} integers", kMaxAveragedTaps);
  }
  std::vector<Multiplier> multipliers;
  for (int64_t count = 1; pooling.quantized && count <= geometry.taps(); ++count) {
    multipliers.push_back(multiplier_of(pooling.quantized->multipliers[0] / static_cast<double>(count)));
  }
  const int64_t quads = ceil_div(geometry.input_channels, 4);
  plan.method = Method::Window;
  plan.launch(program, "pool", {geometry.batch * geometry.output_pixels() * quads}, y, x, plan.table(multipliers),
              sliding_window_of(geometry), divisor(quads), narrow(geometry.input_channels), narrow(y.row_stride),
              narrow(x.row_stride), pooling.operation == PoolingOperation::Max, pooling.count_padding,
              lowest_finite(x.info.type), coding_of(x.info.type, pooling.quantized), output_range(pooling.quantized));
}

template <>
void describe(LaunchPlan& plan, const RoiPoolingDescriptor& pooling) {
  const Operand x = plan.input(0);
  const Operand boxes = plan.input(1);
  const Operand& y = plan.output();
  const Shape& shape = x.shape();
  const int64_t quads = ceil_div(shape[3], 4);
  const Operand fault = plan.fault([images = shape[0]](int box, int64_t bits) {
    return text("box {} has the image index {}, but the batch's extent is {}", box,
                std::bit_cast<float>(static_cast<uint32_t>(bits)), images);
  });
  plan.method = Method::Bins;
  plan.launch(
      program_for("roi_pooling.cl", x.info.type), "pool_regions", {y.info.elements() / shape[3] * quads}, y, x, boxes,
      fault, divisor(quads), divisor(pooling.width), divisor(pooling.height),
      cl_int4{{narrow(shape[0]), narrow(shape[1]), narrow(shape[2]), narrow(shape[3])}}, narrow(y.row_stride),
      narrow(x.row_stride), narrow(boxes.row_stride), boxes.info.type, pooling.convention == RoiConvention::Caffe,
      pooling.spatial_scale, coding_of(x.info.type, pooling.quantized),
      multiplier_of(pooling.quantized ? pooling.quantized->multipliers[0] : 1), output_range(pooling.quantized));
}

}  // namespace tercel::opencl
