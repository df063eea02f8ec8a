// Operators that combine or rank the elements along axes.

#include <limits>

#include "core/arithmetic.h"
#include "formats/onnx/operators.h"
#include "graph/axes.h"

namespace tercel::onnx {
namespace {

constexpr Signature kReduceSignature{.inputs = 2, .attributes = "axes:ints keepdims:flag noop_with_empty_axes:flag"};

/// A Reduce operator's axes, and what it does with them.
class Reduction {
 public:
  Reduction(Builder& b, const OnnxNode& node) : builder_(b), keep_axes_(node.flag("keepdims", true)) {
    const size_t rank = node.stored_input(0).rank();
    const std::vector<int64_t> axes = node.integers_or_input("axes", 1);
    axes_ = axes.empty() && !node.flag("noop_with_empty_axes") ? axis_range(0, rank) : normalize_axes(axes, rank);
  }

  const AxisSet& axes() const { return axes_; }
  Value apply(ReduceOperation operation, const Value& x) const {
    return builder_.reduce(operation, x, axes_, keep_axes_);
  }
  Value sum(const Value& x) const { return apply(ReduceOperation::Sum, x); }

 private:
  Builder& builder_;
  bool keep_axes_;
  AxisSet axes_;
};

template <ReduceOperation Operation>
Value import_reduce(Builder& b, const OnnxNode& node) {
  const Reduction reduction(b, node);
  return reduction.apply(Operation, node.input(0));
}

Value import_reduce_l1(Builder& b, const OnnxNode& node) {
  const Reduction reduction(b, node);
  return reduction.sum(b.abs(node.input(0)));
}

Value import_reduce_sum_square(Builder& b, const OnnxNode& node) {
  const Reduction reduction(b, node);
  const Value x = node.input(0);
  return reduction.sum(b.mul(x, x));
}

Value l2_norm(Builder& b, const Reduction& reduction, const Value& x) {
  return b.sqrt(reduction.sum(b.mul(x, x)));
}

Value log_sum(Builder& b, const Reduction& reduction, const Value& x) {
  return b.log(reduction.sum(x));
}

Value log_sum_exp(Builder& b, const Reduction& reduction, const Value& x) {
  // Taking out the maximum keeps exp from overflowing, but an infinite one would give NaN.
  const Value largest = b.reduce(ReduceOperation::Max, x, reduction.axes(), true);
  const Value infinity = b.scalar_like(x, std::numeric_limits<double>::infinity());
  const Value shift =
      b.select(b.compare(ComparisonOperation::Less, b.abs(largest), infinity), largest, b.scalar_like(x, 0));
  const Value shifted = log_sum(b, reduction, b.exp(b.sub(x, shift)));
  return b.add(shifted, b.reshape(shift, shifted.shape()));
}

/// For formulas that need floats, though the operator takes integers too.
template <Value (*Formula)(Builder&, const Reduction&, const Value&)>
Value import_in_floats(Builder& b, const OnnxNode& node) {
  const Reduction reduction(b, node);
  const Value x = node.input(0);
  return b.cast(Formula(b, reduction, is_float(x.type()) ? x : b.cast(x, DataType::Float64)), x.type());
}

template <bool Largest>
Value import_arg_reduce(Builder& b, const OnnxNode& node) {
  const Value x = node.input(0);
  const int64_t axis = node.integer("axis", 0);
  const ArgReduceDescriptor search{
      .axis = normalize_axis(axis, x.rank()), .largest = Largest, .last_of_equals = node.flag("select_last_index")};
  const Value positions = b.apply(search, {x});
  return node.flag("keepdims", true) ? positions : b.squeeze(positions, Shape{axis});
}

template <bool Product>
Value import_cumulative(Builder& b, const OnnxNode& node) {
  const Value x = node.input(0);
  return b.apply(CumulativeDescriptor{.axis = normalize_axis(b.resolve_integer(node.input(1)), x.rank()),
                                      .product = Product,
                                      .exclusive = node.flag("exclusive"),
                                      .reverse = node.flag("reverse")},
                 {x});
}

/// A parallel prefix scan: each round doubles the range that an element covers. One shift for the whole axis, as
/// ReduceLogSumExp takes, would let the prefixes before a large element underflow.
Value import_log_cum_sum_exp(Builder& b, const OnnxNode& node) {
  Value y = node.input(0);
  const size_t axis = normalize_axis(node.integer("axis", 0), y.rank());
  const Value zero = b.scalar_like(y, 0);
  for (int64_t covered = 1; y.elements() != 0 && covered < y.shape()[axis]; covered = checked_mul(covered, 2)) {
    PadDescriptor shift{.before = Shape(y.rank(), 0), .after = Shape(y.rank(), 0)};
    shift.before[axis] = covered;
    shift.after[axis] = -covered;
    const Value earlier = b.pad(y, shift, b.scalar_like(y, -std::numeric_limits<double>::infinity()));
    // Equal infinities have no difference.
    const Value gap = b.select(b.compare(ComparisonOperation::Equal, y, earlier), zero, b.abs(b.sub(y, earlier)));
    y = b.add(b.max(y, earlier), node.import_as("Log1p", 29, {{0, b.exp(b.neg(gap))}}, {}));
  }
  return y;
}

Operands import_top_k(Builder& b, const OnnxNode& node) {
  const Value x = node.input(0);
  const TopKDescriptor top{
      .axis = normalize_axis(node.integer("axis", -1), x.rank()),
      .k = node.has_input_in_place_of("k", 1) ? b.resolve_integer(node.input(1)) : node.integer("k"),
      .largest = node.flag("largest", true)};
  const std::vector<Value> results = b.apply_many(top, {x});
  return {results[0], results[1]};
}

constexpr Operator kReductionOperators[] = {
    {"ArgMax", import_arg_reduce<true>, {.attributes = "axis:int keepdims:flag select_last_index:flag"}},
    {"ArgMin", import_arg_reduce<false>, {.attributes = "axis:int keepdims:flag select_last_index:flag"}},
    {"CumProd", import_cumulative<true>, {.inputs = 2, .attributes = "exclusive:flag reverse:flag"}},
    {"CumSum", import_cumulative<false>, {.inputs = 2, .attributes = "exclusive:flag reverse:flag"}},
    {"LogCumSumExp", import_log_cum_sum_exp, {.attributes = "axis:int"}},
    {"ReduceL1", import_reduce_l1, kReduceSignature},
    {"ReduceL2", import_in_floats<l2_norm>, kReduceSignature},
    {"ReduceLogSum", import_in_floats<log_sum>, kReduceSignature},
    {"ReduceLogSumExp", import_in_floats<log_sum_exp>, kReduceSignature},
    {"ReduceMax", import_reduce<ReduceOperation::Max>, kReduceSignature},
    {"ReduceMean", import_reduce<ReduceOperation::Mean>, kReduceSignature},
    {"ReduceMin", import_reduce<ReduceOperation::Min>, kReduceSignature},
    {"ReduceProd", import_reduce<ReduceOperation::Product>, kReduceSignature},
    {"ReduceSum", import_reduce<ReduceOperation::Sum>, kReduceSignature},
    {"ReduceSumSquare", import_reduce_sum_square, kReduceSignature},
    {"TopK", import_top_k, {.inputs = 2, .outputs = 2, .attributes = "axis:int k:int largest:flag"}},
};

}  // namespace

std::span<const Operator> reduction_operators() {
  return kReductionOperators;
}

}  // namespace tercel::onnx
