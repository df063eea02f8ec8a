// Matrix products, Einsum, which is built from them, and determinants.

#include <algorithm>
#include <cmath>
#include <map>
#include <string>

#include "core/errors.h"
#include "core/limits.h"
#include "formats/onnx/operators.h"

namespace tercel::onnx {
namespace {

Value import_mat_mul(Builder& b, const OnnxNode& node) {
  return b.matmul(node.input(0), node.input(1));
}

Value import_gemm(Builder& b, const OnnxNode& node) {
  const Value left = node.input(0);
  const Value right = node.input(1);
  if (node.opset() < 29 && (left.rank() != 2 || right.rank() != 2)) {
    invalid("{} and {} must both be matrices", node.describe_input(0), node.describe_input(1));
  }
  if (left.rank() == 0 || right.rank() != 2) {
    invalid("{} must have an axis, and {} must be a matrix", node.describe_input(0), node.describe_input(1));
  }
  const float alpha = node.real("alpha", 1);
  const float beta = node.real("beta", 1);
  const bool has_fractions = is_integer(left.type()) && (alpha != std::trunc(alpha) || beta != std::trunc(beta));
  const auto times = [&](const Value& given, float factor) {
    const Value x = has_fractions ? b.cast(given, DataType::Float64) : given;
    return factor == 1 ? x : b.mul(x, b.scalar_like(x, factor));
  };
  const Value rows = left.rank() == 1 ? b.with_rank(left, 2) : node.flag("transA") ? b.move_axis(left, -1, -2) : left;
  const Value sums = b.apply(MatMulDescriptor{.transpose_b = node.flag("transB")}, {rows, right});
  const Value product = times(left.rank() == 1 ? b.squeeze(sums, Shape{0}) : sums, alpha);
  return b.cast(node.has_input(2) && beta != 0 ? b.add(product, times(node.input(2), beta)) : product, left.type());
}

/// A few rows fetch the matrices that they select. Many are multiplied by every matrix, and then pick their results.
Value import_grouped_mat_mul(Builder& b, const OnnxNode& node) {
  const Value x = node.input(0);
  const Value weights = node.input(1);
  const Value groups = b.cast(node.input(2), DataType::Int64);
  if (x.rank() != 2 || weights.rank() != 3 || groups.rank() != 2 || groups.extent(0) != x.extent(0)) {
    invalid("{}, {} and {} must be [rows, depth], a stack of matrices, and [rows, selections]", node.describe_input(0),
            node.describe_input(1), node.describe_input(2));
  }
  const MatMulDescriptor product{.transpose_b = node.flag("transB")};
  Value y;
  if (groups.elements() <= weights.extent(0)) {
    y = b.squeeze(b.apply(product, {b.unsqueeze(x, Shape{1, 2}), b.gather(weights, groups, 0)}), Shape{2});
  } else {
    y = b.gather(b.move_axis(b.apply(product, {b.with_rank(x, 3), weights}), 0, 1), groups, 1, 1);
  }
  return node.has_input(3) ? b.add(y, b.gather(node.input(3), groups, 0)) : y;
}

/// Gaussian elimination with partial pivoting. Each round takes a row and a column off the matrices.
Value import_det(Builder& b, const OnnxNode& node) {
  const Value x = node.input_of_rank_at_least(0, 2);
  if (x.extent(-2) != x.extent(-1)) {
    invalid("{} must hold square matrices", node.describe_input(0));
  }
  if (x.extent(-1) > kMaxDeterminantOrder) {
    unsupported("{} has more than {} rows, which is the limit", node.describe_input(0), kMaxDeterminantOrder);
  }
  const Shape batch(x.shape().begin(), x.shape().end() - 2);
  const int64_t count = element_count(batch);
  const auto is_zero = [&](const Value& y) { return b.compare(ComparisonOperation::Equal, y, b.scalar_like(y, 0)); };
  Value rest = b.reshape(x, {count, x.extent(-1), x.extent(-1)});
  Value product = b.full(x.type(), {count, 1, 1}, 1);
  for (int64_t order = x.extent(-1); order > 0; --order) {
    const Value chosen = b.apply(ArgReduceDescriptor{.axis = 1}, {b.abs(b.slice(rest, 2, 0, 1))});
    const Value row = b.apply(GatherElementsDescriptor{.axis = 1}, {rest, b.broadcast(chosen, {count, 1, order})});
    const Value pivot = b.slice(row, 2, 0, 1);
    product = b.mul(product, b.select(is_zero(chosen), pivot, b.neg(pivot)));
    const Value is_chosen = b.compare(ComparisonOperation::Equal, b.reshape(b.iota(order), {order, 1}), chosen);
    const Value others = b.slice(b.select(is_chosen, b.slice(rest, 1, 0, 1), rest), 1, 1, order - 1);
    const Value factors = b.div(b.slice(others, 2, 0, 1), b.select(is_zero(pivot), b.scalar_like(x, 1), pivot));
    rest = b.slice(b.sub(others, b.mul(factors, row)), 2, 1, order - 1);
  }
  return b.reshape(product, batch);
}

/// A tensor with a label for each axis. The axes under an ellipsis are labelled with digits, '9' being the innermost.
struct Term {
  Value value;
  std::string labels;

  bool has(char label) const { return labels.find(label) != std::string::npos; }
  int64_t axis(char label) const { return static_cast<int64_t>(labels.find(label)); }
};

constexpr std::string_view kEllipsis = "...";
constexpr std::string_view kEllipsisLabels = "0123456789";
static_assert(kEllipsisLabels.size() >= kMaxRank);

template <typename Predicate>
std::string labels_where(std::string labels, Predicate predicate) {
  std::erase_if(labels, [&](char label) { return !predicate(label); });
  return labels;
}

bool is_letter(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

/// One side's labels, with its ellipsis, if any, standing for `hidden` axes.
std::string expand_ellipsis(std::string_view subscripts, size_t hidden) {
  std::string labels(subscripts);
  const size_t position = labels.find(kEllipsis);
  if (position != std::string::npos) {
    labels.erase(position, kEllipsis.size());
  }
  if (!std::all_of(labels.begin(), labels.end(), is_letter)) {
    invalid("the subscripts {} may hold only letters and one ellipsis", quote(subscripts));
  }
  return position == std::string::npos
             ? labels
             : labels.insert(position, kEllipsisLabels.substr(kEllipsisLabels.size() - hidden));
}

std::vector<Term> input_terms(const OnnxNode& node, std::string_view subscripts) {
  const auto count = static_cast<size_t>(std::count(subscripts.begin(), subscripts.end(), ',')) + 1;
  if (count != node.input_count()) {
    invalid("the equation names {} inputs, but there are {}", count, node.input_count());
  }
  std::vector<Term> terms;
  for (size_t index = 0; index < count; ++index) {
    const std::string_view own = subscripts.substr(0, subscripts.find(','));
    subscripts.remove_prefix(std::min(own.size() + 1, subscripts.size()));
    const Value x = node.input(index);
    const auto letters = static_cast<size_t>(std::count_if(own.begin(), own.end(), is_letter));
    terms.push_back({x, expand_ellipsis(own, x.rank() - std::min(letters, x.rank()))});
    if (terms.back().labels.size() != x.rank()) {
      invalid("the subscripts {} do not fit {}", quote(own), node.describe_input(index));
    }
  }
  return terms;
}

/// Without "->", the output has the ellipsis and then the letters that appear once, in order.
std::string output_labels(const std::vector<Term>& terms, std::optional<std::string_view> subscripts) {
  std::map<char, int> uses;
  for (const Term& term : terms) {
    for (const char label : term.labels) {
      ++uses[label];
    }
  }
  std::string implicit;
  size_t hidden = 0;
  for (const auto& [label, count] : uses) {
    hidden += is_letter(label) ? 0 : 1;
    implicit.append(!is_letter(label) || count == 1 ? 1 : 0, label);
  }
  std::string labels = subscripts ? expand_ellipsis(*subscripts, hidden) : implicit;
  for (const char label : labels) {
    if (uses.erase(label) == 0) {
      invalid("the output's subscript '{}' must appear in an input, and only once in the output", label);
    }
  }
  return labels;
}

Value arranged(Builder& b, const Term& term, const std::string& order) {
  Shape axes;
  for (const char label : order) {
    axes.push_back(term.axis(label));
  }
  return b.transpose(term.value, PermutationVector(axes));
}

/// Where a label repeats, keeps the diagonal.
void take_diagonals(Builder& b, Term& term) {
  for (size_t axis = term.labels.size(); axis-- > 0;) {
    const size_t first = term.labels.find(term.labels[axis]);
    if (first == axis) {
      continue;
    }
    Shape shape = term.value.shape();
    if (shape[first] != shape[axis]) {
      invalid("the axes of {} that are labelled '{}' must have one extent", to_string(shape), term.labels[axis]);
    }
    Shape along_first(shape.size(), 1);
    along_first[first] = shape[first];
    shape[axis] = 1;
    const Value indices = b.broadcast(b.reshape(b.iota(shape[first]), along_first), shape);
    shape.erase(axis);
    term.value = b.reshape(b.apply(GatherElementsDescriptor{.axis = axis}, {term.value, indices}), shape);
    term.labels.erase(axis, 1);
  }
}

template <typename Predicate>
void sum_where(Builder& b, Term& term, Predicate is_summed) {
  AxisSet axes;
  for (const char label : term.labels) {
    axes[term.axis(label)] = is_summed(label);
  }
  term.labels = labels_where(term.labels, [&](char label) { return !axes[term.axis(label)]; });
  term.value = b.reduce(ReduceOperation::Sum, term.value, axes, false);
}

/// Multiplies two terms, and sums over the labels that are not `needed` later.
Term contract(Builder& b, Term left, Term right, const std::string& needed) {
  const auto is_needed = [&](char label) { return needed.find(label) != std::string::npos; };
  // An axis of extent 1 broadcasts, as if its term lacked the label.
  const auto drop_unit_axes = [&](Term& term, const Term& other) {
    sum_where(b, term, [&](char label) { return other.has(label) && term.value.extent(term.axis(label)) == 1; });
  };
  drop_unit_axes(left, right);
  drop_unit_axes(right, left);
  sum_where(b, left, [&](char label) { return !right.has(label) && !is_needed(label); });
  sum_where(b, right, [&](char label) { return !left.has(label) && !is_needed(label); });

  const std::string batch = labels_where(left.labels, [&](char label) { return right.has(label) && is_needed(label); });
  const std::string summed = labels_where(left.labels, [&](char label) { return !is_needed(label); });
  const std::string rows = labels_where(left.labels, [&](char label) { return !right.has(label); });
  const std::string columns = labels_where(right.labels, [&](char label) { return !left.has(label); });
  const auto extents = [&](const std::string& labels) {
    Shape shape;
    for (const char label : labels) {
      const Term& term = left.has(label) ? left : right;
      shape.push_back(term.value.extent(term.axis(label)));
      if (right.has(label) && right.value.extent(right.axis(label)) != shape.back()) {
        invalid("the axes labelled '{}' have the extents {} and {}, which must be equal or 1", label, shape.back(),
                right.value.extent(right.axis(label)));
      }
    }
    return shape;
  };
  const auto matrices = [&](const Term& term, const std::string& down, const std::string& across) {
    Shape shape = {element_count(extents(down)), element_count(extents(across))};
    if (!batch.empty()) {
      shape.insert(0, element_count(extents(batch)));
    }
    return b.reshape(arranged(b, term, batch + down + across), shape);
  };
  const Value left_matrices = matrices(left, rows, summed);
  const std::string labels = batch + rows + columns;
  return {b.reshape(b.matmul(left_matrices, matrices(right, summed, columns)), extents(labels)), labels};
}

Value import_einsum(Builder& b, const OnnxNode& node) {
  std::string equation(node.string("equation"));
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  std::vector<Term> terms = input_terms(node, std::string_view(equation).substr(0, arrow));
  const std::string output = output_labels(
      terms, arrow == std::string::npos ? std::nullopt : std::optional(std::string_view(equation).substr(arrow + 2)));

  std::map<char, size_t> last_use;
  for (size_t index = 0; index < terms.size(); ++index) {
    take_diagonals(b, terms[index]);
    for (const char label : terms[index].labels) {
      last_use[label] = index;
    }
  }
  Term result = terms[0];
  for (size_t index = 1; index < terms.size(); ++index) {
    std::string needed = output;
    for (const auto& [label, last] : last_use) {
      needed.append(last > index ? 1 : 0, label);
    }
    result = contract(b, result, terms[index], needed);
  }
  sum_where(b, result, [&](char label) { return output.find(label) == std::string::npos; });
  return arranged(b, result, output);
}

constexpr Operator kMatrixOperators[] = {
    {"Det", import_det},
    {"Einsum", import_einsum, {.inputs = kAnyNumber, .attributes = "equation:string"}},
    {"Gemm", import_gemm, {.inputs = 3, .attributes = "alpha:float beta:float transA:int transB:int"}},
    {"GroupedMatMul", import_grouped_mat_mul, {.inputs = 4, .attributes = "transB:int"}},
    {"MatMul", import_mat_mul, {.inputs = 2}},
};

}  // namespace

std::span<const Operator> matrix_operators() {
  return kMatrixOperators;
}

}  // namespace tercel::onnx
