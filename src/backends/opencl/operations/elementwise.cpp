#include <array>

#include "backends/opencl/operations/arguments.h"
#include "backends/opencl/operations/operations.h"
#include "core/element_types.h"
#include "core/errors.h"
#include "graph/definitions/requantize.h"

namespace tercel::opencl {
namespace {

/// The output, and then each input, broadcast.
Walk elementwise_walk(Recipe& recipe, int lanes = 1) {
  recipe.method = "elementwise";
  recipe.in_place_inputs = InputSet::all();
  const Operand& y = recipe.output();
  const auto strides = [&](size_t index) {
    return recipe.input(index) ? broadcast_strides(recipe.input(index)) : Strides(y.info.rank(), 0);
  };
  return walk_over(y.shape(), {y.strides(), strides(0), strides(1), strides(2)}, lanes);
}

/// A Clamp's bound, within the type.
int64_t integer_bound(float bound, DataType type) {
  const IntegerRange range = range_of(type);
  return type == DataType::UInt64 ? static_cast<int64_t>(convert<uint64_t>(bound))
                                  : std::clamp(convert<int64_t>(bound), range.min, range.max);
}

}  // namespace

template <>
void describe(Recipe& recipe, const ElementwiseUnaryDescriptor& unary) {
  const DataType type = recipe.input().info.type;
  const Walk walk = elementwise_walk(recipe, is_float(type) ? 4 : 1);
  if (is_float(type)) {
    recipe.launch(program_for("elementwise.cl", type, is_rare(unary.operation)), "unary", items_of(walk),
                  recipe.output(), recipe.input(), walk, function_of(unary));
  } else {
    recipe.launch({"integers.cl"}, "integer_unary", items_of(walk), recipe.output(), recipe.input(), walk, type,
                  unary.operation, integer_bound(unary.alpha, type), integer_bound(unary.beta, type));
  }
}

template <>
void describe(Recipe& recipe, const ElementwiseBinaryDescriptor& binary) {
  using enum BinaryOperation;
  const DataType type = recipe.input().info.type;
  const bool divides = binary.operation >= Div && binary.operation <= Pow;
  if (!is_float(type) && !binary.quantized) {
    const Walk walk = elementwise_walk(recipe);
    const auto explain = [](int, int64_t value) { return text("the integer {} is divided by zero", value); };
    recipe.launch({"integers.cl"}, "integer_binary", items_of(walk), recipe.output(), recipe.input(0), recipe.input(1),
                  divides ? recipe.fault(explain) : Operand(), walk, type, binary.operation);
    return;
  }
  const Walk walk = elementwise_walk(recipe, 4);
  const std::vector<double> multipliers = binary.quantized ? binary.quantized->multipliers : std::vector{1.0};
  recipe.launch(program_for("elementwise.cl", type, (divides && binary.operation != Div) || binary.operation == Atan2),
                "binary", items_of(walk), recipe.output(), recipe.input(0), recipe.input(1), walk, binary.operation,
                coding_of(type, binary.quantized, 0), coding_of(type, binary.quantized, 1),
                multiplier_of(multipliers.front()), multiplier_of(multipliers.back()), output_range(binary.quantized));
}

template <>
void describe(Recipe& recipe, const ComparisonDescriptor& comparison) {
  // From the lowest bit: less, equal, greater, unordered.
  constexpr std::array kOutcomes{0b0010, 0b1101, 0b0001, 0b0011, 0b0100, 0b0110};
  const Walk walk = elementwise_walk(recipe);
  recipe.launch({"comparison.cl"}, "compare", items_of(walk), recipe.output(), recipe.input(0), recipe.input(1), walk,
                recipe.input().info.type, kOutcomes.at(static_cast<size_t>(comparison.operation)));
}

template <>
void describe(Recipe& recipe, const SelectDescriptor& /*select*/) {
  const Walk walk = elementwise_walk(recipe);
  recipe.launch({"comparison.cl"}, "choose", items_of(walk), recipe.output(), recipe.input(0), recipe.input(1),
                recipe.input(2), walk, recipe.output().element_size());
}

void add_cast(Recipe& recipe, const Strides& x_strides) {
  const Operand x = recipe.input();
  const Operand& y = recipe.output();
  const Walk walk =
      walk_over(y.shape(), {y.strides(), x_strides}, is_float(x.info.type) && is_float(y.info.type) ? 4 : 1);
  const IntegerRange range = is_float(y.info.type) ? IntegerRange() : range_of(y.info.type);
  recipe.launch({"cast.cl"}, "cast", items_of(walk), y, x, walk, y.info.type, x.info.type, range.min, range.max);
}

template <>
void describe(Recipe& recipe, const CastDescriptor& /*cast*/) {
  recipe.method = "elementwise";
  recipe.in_place_inputs = {0};
  add_cast(recipe, recipe.input().strides());
}

}  // namespace tercel::opencl
