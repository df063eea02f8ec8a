// Classification losses, which models export to score their inputs.

#include "core/errors.h"
#include "formats/onnx/operators.h"
#include "graph/axes.h"

namespace tercel::onnx {
namespace {

enum class LossReduction : uint8_t { Mean, Sum, None };

Value loss_of(Builder& b, const OnnxNode& node, const Value& log_probabilities) {
  Shape expected = log_probabilities.shape();
  expected.erase(1);
  if (node.stored_input(1).shape() != expected || !is_integer(node.stored_input(1).type())) {
    invalid("{} must hold integers, and be {}", node.describe_input(1), to_string(expected));
  }
  const Value zero = b.scalar_like(log_probabilities, 0);
  const Value given = b.cast(node.input(1), DataType::Int64);
  const Value is_ignored = node.has("ignore_index") ? b.compare(ComparisonOperation::Equal, given,
                                                                b.integers(Shape{node.integer("ignore_index")}))
                                                    : b.full(DataType::Bool, expected, 0);
  const Value classes = b.select(is_ignored, b.scalar_like(given, 0), given);
  const Value weights =
      b.select(is_ignored, zero, node.has_input(2) ? b.gather(node.input(2), classes, 0) : b.scalar_like(zero, 1));
  const Value picked = b.squeeze(
      b.apply(GatherElementsDescriptor{.axis = 1}, {log_probabilities, b.unsqueeze(classes, Shape{1})}), Shape{1});
  const Value losses = b.mul(b.select(is_ignored, zero, b.neg(picked)), weights);

  using enum LossReduction;
  const auto reduction = node.choice<LossReduction>("reduction", {{"mean", Mean}, {"sum", Sum}, {"none", None}});
  const auto total = [&](const Value& x) { return b.reduce(ReduceOperation::Sum, x, axis_range(0, x.rank()), false); };
  return reduction == None ? losses : reduction == Sum ? total(losses) : b.div(total(losses), total(weights));
}

Value import_negative_log_likelihood_loss(Builder& b, const OnnxNode& node) {
  return loss_of(b, node, node.input_of_rank_at_least(0, 2));
}

Operands import_softmax_cross_entropy_loss(Builder& b, const OnnxNode& node) {
  const Value log_probabilities = b.softmax(node.input_of_rank_at_least(0, 2), 1, /*logarithm=*/true);
  return {loss_of(b, node, log_probabilities), log_probabilities};
}

constexpr Operator kLossOperators[] = {
    {"NegativeLogLikelihoodLoss",
     import_negative_log_likelihood_loss,
     {.inputs = 3, .attributes = "ignore_index:int reduction:string=mean|sum|none"}},
    {"SoftmaxCrossEntropyLoss",
     import_softmax_cross_entropy_loss,
     {.inputs = 3, .outputs = 2, .attributes = "ignore_index:int reduction:string=mean|sum|none"}},
};

}  // namespace

std::span<const Operator> loss_operators() {
  return kLossOperators;
}

}  // namespace tercel::onnx
