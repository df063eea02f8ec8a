#include "formats/onnx/ml/scores.h"

#include <numbers>

#include "core/errors.h"
#include "formats/onnx/operators/axis_lists.h"
#include "graph/axes.h"

namespace tercel::onnx {
namespace {

/// The normal distribution's quantile. The operators define it by Winitzki's approximation of the inverse of erf, which
/// is within 0.2%.
Value probit(Builder& b, const Value& p) {
  constexpr double kWinitzki = 0.147;
  const auto number = [&](double value) { return b.scalar_like(p, value); };
  const Value x = b.sub(b.add(p, p), number(1));
  const Value logarithm = b.log(b.mul(b.sub(number(1), x), b.add(number(1), x)));
  const Value v = b.add(number(2 / (std::numbers::pi * kWinitzki)), b.mul(logarithm, number(0.5)));
  const Value square = b.sub(b.sqrt(b.sub(b.mul(v, v), b.div(logarithm, number(kWinitzki)))), v);
  return b.mul(b.mul(b.unary(UnaryOperation::Sign, x), b.sqrt(square)), number(std::numbers::sqrt2));
}

}  // namespace

PostTransform post_transform_of(const OnnxNode& node) {
  using enum PostTransform;
  return node.choice<PostTransform>("post_transform", {{"NONE", None},
                                                       {"SOFTMAX", Softmax},
                                                       {"LOGISTIC", Logistic},
                                                       {"SOFTMAX_ZERO", SoftmaxOfNonZeros},
                                                       {"PROBIT", Probit}});
}

Value transformed(Builder& b, const Value& scores, PostTransform transform) {
  switch (transform) {
    case PostTransform::None:
      return scores;
    case PostTransform::Softmax:
      return b.softmax(scores, 1);
    case PostTransform::Logistic:
      return b.unary(UnaryOperation::Sigmoid, scores);
    case PostTransform::Probit:
      return probit(b, scores);
    case PostTransform::SoftmaxOfNonZeros:
      break;
  }
  const Value is_zero = b.compare(ComparisonOperation::LessOrEqual, b.abs(scores), b.scalar_like(scores, 1e-7));
  return b.softmax(b.select(is_zero, b.scalar_like(scores, -HUGE_VAL), scores), 1);
}

Value feature_rows(Builder& b, const OnnxNode& node, DataType type) {
  const Value x = node.input(0);
  if (x.rank() > 2) {
    invalid("{} must be [rows, features], or one row", node.describe_input(0));
  }
  return b.cast(b.with_rank(x, 2), type);
}

Value float_attribute(Builder& b, const OnnxNode& node, std::string_view name, const Shape& shape, DataType type) {
  const std::span<const float> values = node.reals(name);
  check_list_length(name, values.size(), element_count(shape));
  return b.cast(b.literal({DataType::Float32, shape}, values.data()), type);
}

Operand class_labels(Builder& b, const OnnxNode& node, std::string_view integers_name) {
  const std::vector<int64_t> strings = node.text_numbers("classlabels_strings");
  if (strings.empty() == node.integers(integers_name).empty()) {
    invalid("it must have labels in one of the attributes 'classlabels_strings' and '{}'", integers_name);
  }
  return strings.empty() ? b.integers(node.integers(integers_name))
                         : Operand::of_type(b.integers(strings), DataType::String);
}

Operand best_labels(Builder& b, const Operand& labels, const Value& scores) {
  if (scores.extent(1) != labels.tensor.elements()) {
    invalid("it has {} labels for {} scores", labels.tensor.elements(), scores.extent(1));
  }
  const Value best = b.reshape(b.apply(ArgReduceDescriptor{.axis = 1}, {scores}), {scores.extent(0)});
  return Operand::of_type(b.gather(labels.tensor, best, 0), labels.type().value());
}

Value with_first_class(Builder& b, const Value& scores, double complement) {
  return b.concat({b.sub(b.scalar_like(scores, complement), scores), scores}, 1);
}

}  // namespace tercel::onnx
