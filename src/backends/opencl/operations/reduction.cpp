#include <algorithm>
#include <bit>

#include "backends/opencl/cost_model.h"
#include "backends/opencl/operations/arguments.h"
#include "backends/opencl/operations/operations.h"
#include "core/arithmetic.h"
#include "graph/definitions/requantize.h"

namespace tercel::opencl {
namespace {

/// Shares out the reductions over `axes` among work items, and launches a kernel of segmented_reduction.cl.
class SegmentedReduction {
 public:
  SegmentedReduction(LaunchPlan& plan, AxisSet axes) : plan_(plan) {
    const Operand x = plan.input();
    Shape outer = x.shape();
    Shape inner = x.shape();
    size_t innermost = 0;
    for (size_t axis = 0; axis < outer.size(); ++axis) {
      innermost = x.shape()[axis] != 1 ? axis : innermost;
      (axes[axis] ? outer : inner)[axis] = 1;
    }
    const Strides y_strides = broadcast_strides(plan.output());
    outer_axes_ = coalesce_axes(outer, {y_strides, x.strides()});
    outer_ = make_indexer(outer_axes_);
    inner_ = make_indexer(inner, {y_strides, x.strides()});

    const int64_t count = element_count(outer);
    const int64_t length = element_count(inner);
    const bool is_contiguous = axes[innermost];
    share_out(count, length, cost::items_per_segment(plan.device, count, length, is_contiguous), is_contiguous);
    plan.method = Method::TreeReduction;
  }

  // These two share the work out for the kernels that load quads instead, if they can take it. That follows from
  // shapes and not from strides, so that a sub-tensor gives the same bits.

  bool take_rows_as_quads(AxisSet axes) {
    const int64_t quads = length() / 4;
    if (axes.count() != 1 || !axes[plan_.input().info.rank() - 1] || length() % 4 != 0 ||
        quads > int64_t{kHeldQuads} * group_size_) {
      return false;
    }
    share_out(segments_.count, quads, std::max(ceil_div(quads, kHeldQuads), cost::items_per_held_row(quads)), true);
    return true;
  }

  bool take_columns_as_quads(AxisSet axes) {
    const TensorInfo& x = plan_.input().info;
    if (x.channels() % 4 != 0 || axes[x.rank() - 1] || inner_.rank != 1) {
      return false;
    }
    outer_ = make_indexer(outer_axes_, 4);
    const int64_t count = segments_.count / 4;
    share_out(count, length(), cost::items_per_column(plan_.device, count, length()), false);
    return true;
  }

  int64_t length() const { return segments_.length; }

  template <typename... Arguments>
  void launch(const ProgramName& program, std::string_view kernel, const Arguments&... arguments) const {
    plan_.launch(program, kernel, {round_up(int64_t{segments_.count} * segments_.items, group_size_), group_size_},
                 plan_.output(), plan_.input(), outer_, inner_, segments_, arguments...);
  }

 private:
  void share_out(int64_t count, int64_t length, int64_t wanted_items, bool is_contiguous) {
    segments_ = segments_of(group_size_, count, length, wanted_items, is_contiguous);
  }

  LaunchPlan& plan_;
  int group_size_ = cost::cooperative_group_size(plan_.device);
  PerAxis<IndexerAxis> outer_axes_;
  Indexer outer_;
  Indexer inner_;
  Segments segments_;
};

/// Each operation has a program of its own, so that a model waits to compile only those that it has.
ProgramName float_program(const LaunchPlan& plan, std::string_view file) {
  return with_shuffles(plan.device, program_for(file, plan.input().info.type));
}

int64_t identity_of(ReduceOperation operation, DataType type) {
  const IntegerRange range = range_of(type);
  return operation == ReduceOperation::Max   ? range.min
         : operation == ReduceOperation::Min ? (type == DataType::UInt64 ? -1 : range.max)
                                             : static_cast<int64_t>(operation == ReduceOperation::Product);
}

}  // namespace

template <>
void describe(LaunchPlan& plan, const ReduceDescriptor& reduce) {
  const DataType type = plan.input().info.type;
  SegmentedReduction segments(plan, reduce.axes);
  if (is_float(type) && reduce.operation <= ReduceOperation::Mean && segments.take_columns_as_quads(reduce.axes)) {
    segments.launch(float_program(plan, "reduction.cl"), "sum_columns", reduce.operation == ReduceOperation::Mean);
    return;
  }
  if (is_float(type)) {
    segments.launch(float_program(plan, "reduction.cl"), "reduce", reduce.operation);
    return;
  }
  const auto count = static_cast<double>(reduce.operation == ReduceOperation::Mean ? segments.length() : 1);
  segments.launch(
      {"integer_reduction.cl"}, "reduce_integers", type, reduce.operation, identity_of(reduce.operation, type),
      reduce.quantized.has_value(), reduce.quantized ? reduce.quantized->input_zero_points[0] : 0,
      multiplier_of(reduce.quantized ? reduce.quantized->multipliers[0] / count : 1), output_range(reduce.quantized));
}

template <>
void describe(LaunchPlan& plan, const ArgReduceDescriptor& reduce) {
  SegmentedReduction(plan, AxisSet().set(reduce.axis))
      .launch({"integer_reduction.cl"}, "find_extreme", plan.input().info.type, reduce.largest, reduce.last_of_equals);
}

template <>
void describe(LaunchPlan& plan, const CumulativeDescriptor& cumulative) {
  const Operand x = plan.input();
  const Operand& y = plan.output();
  const size_t axis = cumulative.axis;
  const int64_t length = x.shape()[axis];
  Shape lines = x.shape();
  lines[axis] = 1;
  const int64_t count = element_count(lines);

  // A part of a float product can overflow where no running product does, so such a line stays whole.
  const bool may_split = !cumulative.product || !is_float(x.info.type);
  const int group_size = cost::cooperative_group_size(plan.device);
  const int64_t wanted = may_split ? cost::items_per_segment(plan.device, count, length, x.strides()[axis] == 1) : 1;
  const int parts = std::min(narrow(std::bit_ceil<uint64_t>(wanted)), group_size);

  plan.method = Method::Lines;
  plan.in_place_inputs = {0};
  plan.launch({"cumulative.cl"}, "scan", {round_up(count * parts, group_size), group_size}, y, x,
              make_indexer(lines, {y.strides(), x.strides()}), narrow(count), narrow(length), parts,
              narrow(y.strides()[axis]), narrow(x.strides()[axis]), x.info.type, cumulative.product,
              cumulative.exclusive, cumulative.reverse);
}

template <>
void describe(LaunchPlan& plan, const SoftmaxDescriptor& softmax) {
  const DataType type = plan.input().info.type;
  const SegmentedReduction segments(plan, AxisSet().set(softmax.axis));
  plan.in_place_inputs = {0};
  if (const auto& arithmetic = softmax.quantized) {
    segments.launch({"integer_reduction.cl"}, "quantized_softmax",
                    plan.table(softmax_table(arithmetic->multipliers[0], type)), type,
                    narrow_multiplier(arithmetic->multipliers[1]), output_range(arithmetic));
  } else {
    segments.launch(float_program(plan, "softmax.cl"), softmax.logarithm ? "log_softmax" : "softmax");
  }
}

template <>
void describe(LaunchPlan& plan, const NormalizeDescriptor& normalize) {
  plan.in_place_inputs = {0};
  SegmentedReduction segments(plan, normalize.axes);
  const std::string_view kernel = segments.take_rows_as_quads(normalize.axes) ? "normalise_rows" : "normalise";
  segments.launch(float_program(plan, "normalisation.cl"), kernel, normalize.subtract_mean, normalize.epsilon,
                  plan.input(NormalizeDescriptor::kScaleInput), plan.input(NormalizeDescriptor::kShiftInput));
}

template <>
void describe(LaunchPlan& plan, const RoundRowsDescriptor& round) {
  plan.in_place_inputs = {0};
  SegmentedReduction(plan, AxisSet().set(plan.input().info.rank() - 1))
      .launch(float_program(plan, "row_rounding.cl"), "round_rows", round.has_zero_point);
}

}  // namespace tercel::opencl
