#include <bit>

#include "backends/opencl/operations/arguments.h"
#include "backends/opencl/operations/operations.h"
#include "core/arithmetic.h"
#include "graph/definitions/requantize.h"

namespace tercel::opencl {
namespace {

// A float32 sum of more than this many would drift.
constexpr int64_t kLongestOwnSum = 1024;

// Neighbouring work items should read neighbouring elements, this many at a time.
constexpr int64_t kCoalesced = 32;

// Enough work groups to hide each other's waits for memory.
constexpr int64_t kGroupsForEachUnit = 8;

/// The arguments that every kernel of teams.cl starts with.
class TeamLaunch {
 public:
  TeamLaunch(Recipe& recipe, AxisSet axes) : recipe_(recipe) {
    const Operand x = recipe.input();
    Shape outer = x.shape();
    Shape inner = x.shape();
    size_t innermost = 0;
    for (size_t axis = 0; axis < outer.size(); ++axis) {
      innermost = x.shape()[axis] != 1 ? axis : innermost;
      (axes[axis] ? outer : inner)[axis] = 1;
    }
    const Strides y_strides = broadcast_strides(recipe.output());
    groups_ = walk_over(outer, {y_strides, x.strides()});
    members_ = walk_over(inner, {y_strides, x.strides()});

    const Device& device = recipe.device;
    const int64_t groups = element_count(outer);
    const int64_t members = element_count(inner);
    int64_t size = ceil_div(members, kLongestOwnSum);
    if (device.has_local_memory) {
      const int64_t to_fill_device = ceil_div(device.compute_units * kGroupsForEachUnit * device.group_size(), groups);
      size =
          std::max({size, std::min(to_fill_device, members / 4), axes[innermost] ? std::min(members, kCoalesced) : 1});
    }
    const int team = std::min(narrow(std::bit_ceil<uint64_t>(size)), device.group_size());
    teams_ = {narrow(groups), narrow(members), team, axes[innermost] ? 1 : device.group_size() / team};
    recipe.method = "teams";
  }

  int64_t members() const { return teams_.members; }

  template <typename... Arguments>
  void launch(const ProgramName& program, std::string_view kernel, const Arguments&... arguments) const {
    const int group_size = recipe_.device.group_size();
    recipe_.launch(program, kernel, {round_up(int64_t{teams_.groups} * teams_.size, group_size), group_size},
                   recipe_.output(), recipe_.input(), groups_, members_, teams_, arguments...);
  }

 private:
  Recipe& recipe_;
  Walk groups_;
  Walk members_;
  Teams teams_;
};

int64_t identity_of(ReduceOperation operation, DataType type) {
  const IntegerRange range = range_of(type);
  return operation == ReduceOperation::Max   ? range.min
         : operation == ReduceOperation::Min ? (type == DataType::UInt64 ? -1 : range.max)
                                             : static_cast<int64_t>(operation == ReduceOperation::Product);
}

}  // namespace

template <>
void describe(Recipe& recipe, const ReduceDescriptor& reduce) {
  const DataType type = recipe.input().info.type;
  const TeamLaunch teams(recipe, reduce.axes);
  if (is_float(type)) {
    teams.launch(program_for("reduction.cl", type), "reduce", reduce.operation);
    return;
  }
  const auto count = static_cast<double>(reduce.operation == ReduceOperation::Mean ? teams.members() : 1);
  teams.launch({"integer_reduction.cl"}, "reduce_integers", type, reduce.operation, identity_of(reduce.operation, type),
               reduce.quantized.has_value(), reduce.quantized ? reduce.quantized->input_zero_points[0] : 0,
               multiplier_of(reduce.quantized ? reduce.quantized->multipliers[0] / count : 1),
               output_range(reduce.quantized));
}

template <>
void describe(Recipe& recipe, const ArgReduceDescriptor& reduce) {
  TeamLaunch(recipe, AxisSet().set(reduce.axis))
      .launch({"integer_reduction.cl"}, "find_extreme", recipe.input().info.type, reduce.largest,
              reduce.last_of_equals);
}

template <>
void describe(Recipe& recipe, const CumulativeDescriptor& cumulative) {
  const Operand x = recipe.input();
  const Operand& y = recipe.output();
  const size_t axis = cumulative.axis;
  Shape lines = x.shape();
  lines[axis] = 1;
  const Walk walk = walk_over(lines, {y.strides(), x.strides()});
  recipe.method = "lines";
  recipe.in_place_inputs = {0};
  recipe.launch({"cumulative.cl"}, "accumulate", items_of(walk), y, x, walk, narrow(x.shape()[axis]),
                narrow(y.strides()[axis]), narrow(x.strides()[axis]), x.info.type, cumulative.product,
                cumulative.exclusive, cumulative.reverse);
}

template <>
void describe(Recipe& recipe, const SoftmaxDescriptor& softmax) {
  const DataType type = recipe.input().info.type;
  const TeamLaunch teams(recipe, AxisSet().set(softmax.axis));
  recipe.in_place_inputs = {0};
  if (const auto& arithmetic = softmax.quantized) {
    teams.launch({"integer_reduction.cl"}, "quantized_softmax",
                 recipe.table(softmax_table(arithmetic->multipliers[0], type)), type,
                 narrow_multiplier(arithmetic->multipliers[1]), output_range(arithmetic));
  } else {
    teams.launch(program_for("reduction.cl", type), "softmax", softmax.logarithm);
  }
}

template <>
void describe(Recipe& recipe, const NormalizeDescriptor& normalize) {
  recipe.in_place_inputs = {0};
  TeamLaunch(recipe, normalize.axes)
      .launch(program_for("reduction.cl", recipe.input().info.type), "normalise", normalize.subtract_mean,
              normalize.epsilon, recipe.input(NormalizeDescriptor::kScaleInput),
              recipe.input(NormalizeDescriptor::kShiftInput));
}

}  // namespace tercel::opencl
