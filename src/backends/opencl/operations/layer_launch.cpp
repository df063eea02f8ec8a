#include "backends/opencl/operations/layer_launch.h"

#include "backends/opencl/operations/operations.h"
#include "core/arithmetic.h"
#include "core/errors.h"
#include "graph/axes.h"
#include "graph/definitions/requantize.h"

namespace tercel::opencl {
namespace {

PerAxis<int64_t> with_axis_moved(PerAxis<int64_t> values, size_t from, size_t to) {
  auto* first = values.begin() + std::min(from, to);
  auto* end = values.begin() + std::max(from, to) + 1;
  std::rotate(first, from < to ? first + 1 : end - 1, end);
  return values;
}

}  // namespace

LayerTensors::LayerTensors(const LaunchPlan& plan, size_t first, size_t count)
    : x(plan.input()),
      weights(plan.input(first)),
      bias(count > 1 ? plan.input(first + 1) : Operand()),
      residual(count > 2 ? plan.input(first + 2) : Operand()),
      y(plan.output()) {}

LayerLaunch::LayerLaunch(LaunchPlan& target, const LayerTensors& inputs, const Epilogue& epilogue,
                         const std::optional<IntegerArithmetic>& arithmetic)
    : plan(target),
      weights(inputs.weights),
      inputs_(inputs),
      weight_type_(weights.info.type),
      all_functions_(needs_all_functions(epilogue.activation.operation)) {
  if (!is_float(inputs.x.info.type) && !arithmetic) {
    unsupported("it multiplies only floats and quantized integers");
  }
  layer = {.is_pointwise = 1,
           .x_stride = narrow(inputs.x.row_stride),
           .residual_stride = narrow(inputs.residual.row_stride),
           .y_stride = narrow(inputs.y.row_stride),
           .coding = coding_of(inputs.x.info.type, arithmetic),
           .range = output_range(arithmetic),
           .activation = function_of(epilogue.activation),
           .residual_last = epilogue.residual_last ? 1 : 0};
  if (arithmetic) {
    weight_type_ = inputs.x.element_size() == 1 ? DataType::Int16 : DataType::Int32;
    weight_zero_points_ = arithmetic->weight_zero_points;
  }
  if (arithmetic && !arithmetic->multipliers.empty()) {
    std::vector<Multiplier> multipliers(plan.output().info.channels());
    for (size_t channel = 0; channel < multipliers.size(); ++channel) {
      multipliers[channel] = multiplier_of(for_channel(arithmetic->multipliers, static_cast<int64_t>(channel)));
    }
    multipliers_ = plan.table(multipliers);
  }
  if (inputs.residual) {
    plan.in_place_inputs = {inputs.residual.index};
  }
}

void LayerLaunch::set_window(const WindowGeometry& geometry, int64_t groups, bool is_transposed) {
  window = sliding_window_of(geometry, is_transposed);
  layer.rows = narrow(geometry.batch * geometry.output_pixels());
  layer.columns = narrow(geometry.output_channels / groups);
  layer.channels = divisor(geometry.input_channels / groups);
  layer.depth = narrow(geometry.taps() * layer.channels.value);
  layer.is_pointwise =
      std::ranges::all_of(geometry.axes, [](const WindowAxis& axis) { return axis == WindowAxis(); }) ? 1 : 0;
}

ProgramName LayerLaunch::program(std::string_view file, std::string_view options) const {
  ProgramName name = program_for(file, inputs_.x.info.type, all_functions_);
  name.options += text(" {}", options);
  return name;
}

std::vector<int32_t> LayerLaunch::keep_weights_as_bytes() {
  const auto lowest = static_cast<int32_t>(range_of(weights.info.type).min);
  std::vector<int32_t> zero_points(plan.output().info.channels());
  for (size_t channel = 0; channel < zero_points.size(); ++channel) {
    zero_points[channel] = for_channel(weight_zero_points_, static_cast<int64_t>(channel)) - lowest;
  }
  weight_type_ = DataType::UInt8;
  weight_zero_points_ = {lowest};
  return zero_points;
}

std::string LayerLaunch::layout_name(std::string_view order, size_t channel_axis) const {
  const auto spell = [](int32_t zero_point) { return std::to_string(zero_point); };
  return text("{} by {}, with channels at {}, as {}, less {}", to_string(inputs_.weights.shape()), order, channel_axis,
              to_string(weight_type_), join(weight_zero_points_, spell, " "));
}

/// `strides` are those of the packed tensor, listed in the order of the given weights' axes.
void LayerLaunch::pack(const Operand& packed, const Strides& strides, size_t channel_axis) const {
  const Operand& given = inputs_.weights;
  Strides along_zero_points(strides.size(), 0);
  along_zero_points[channel_axis] = weight_zero_points_.size() > 1 ? 1 : 0;
  // In the packed order, so that neighbouring work items write neighbouring elements.
  const size_t place = strides[channel_axis] == 1 ? strides.size() - 1 : std::min(channel_axis, strides.size() - 2);
  const auto moved = [&](const PerAxis<int64_t>& values) { return with_axis_moved(values, channel_axis, place); };
  if (weight_zero_points_.empty()) {
    add_copy(plan, moved(given.shape()), packed, moved(strides), given, moved(given.strides()));
    return;
  }
  const Indexer indexer =
      make_indexer(moved(given.shape()), {moved(strides), moved(given.strides()), moved(along_zero_points)});
  plan.launch({"quantization.cl"}, "centre", items_of(indexer), packed, given, plan.table(weight_zero_points_), indexer,
              packed.info.type, given.info.type);
}

void LayerLaunch::pack_weights_kn(size_t channel_axis) {
  const size_t last = weights.info.rank() - 1;
  if (!weight_zero_points_.empty() || channel_axis != last) {
    const TensorInfo info{weight_type_, with_axis_moved(weights.shape(), channel_axis, last)};
    weights = plan.pack_weights(weights, layout_name("KN", channel_axis), info, [&](const Operand& packed) {
      pack(packed, with_axis_moved(packed.strides(), last, channel_axis), channel_axis);
    });
  }
  layer.weight_stride = narrow(weights.row_stride);
}

void LayerLaunch::pack_weights_nk(size_t channel_axis, size_t matrix_axes) {
  const Shape moved = with_axis_moved(weights.shape(), channel_axis, matrix_axes);
  const int64_t depth = extent_product(moved, matrix_axes + 1, moved.size());
  const int64_t padded = round_up(depth, vec_elements());
  Shape shape(moved.begin(), moved.begin() + matrix_axes + 1);
  shape.push_back(padded);
  weights =
      plan.pack_weights(weights, layout_name("NK", channel_axis), {weight_type_, shape}, [&](const Operand& packed) {
        Strides strides = dense_strides(moved);
        std::copy_n(packed.strides().begin(), matrix_axes + 1, strides.begin());
        pack(packed, with_axis_moved(strides, matrix_axes, channel_axis), channel_axis);
        if (padded != depth) {
          Operand zero = plan.table(std::vector<int32_t>{0});
          zero.info.type = packed.info.type;
          add_copy(plan, {packed.info.elements() / padded, padded - depth}, packed.from(depth), {padded, 1}, zero,
                   {0, 0});
        }
      });
  layer.weight_stride = narrow(padded);
}

}  // namespace tercel::opencl
