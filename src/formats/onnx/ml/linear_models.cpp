// Linear models, and support vector machines, which are linear in the kernel's values.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/arithmetic.h"
#include "core/cancellation.h"
#include "core/errors.h"
#include "core/limits.h"
#include "formats/onnx/ml/scores.h"
#include "formats/onnx/operators.h"
#include "formats/onnx/operators/axis_lists.h"
#include "graph/axes.h"
#include "graph/custom_node.h"

namespace tercel::onnx {
namespace {

/// The rows times the attribute's matrix [outputs, features].
Value times_rows_of(Builder& b, const OnnxNode& node, const Value& x, std::string_view name, int64_t outputs) {
  return b.apply(MatMulDescriptor{.transpose_b = true},
                 {x, float_attribute(b, node, name, {outputs, x.extent(1)}, x.type())});
}

Value linear_scores(Builder& b, const OnnxNode& node, const Value& x, int64_t outputs) {
  const Value products = times_rows_of(b, node, x, "coefficients", outputs);
  return node.reals("intercepts").empty() ? products
                                          : b.add(products, float_attribute(b, node, "intercepts", {outputs}));
}

Operands import_linear_regressor(Builder& b, const OnnxNode& node) {
  const Value scores = linear_scores(b, node, feature_rows(b, node, DataType::Float32), node.integer("targets", 1));
  return {Operand::in_float32(transformed(b, scores, post_transform_of(node)))};
}

Operands import_linear_classifier(Builder& b, const OnnxNode& node) {
  const Operand labels = class_labels(b, node, "classlabels_ints");
  const Value x = feature_rows(b, node, DataType::Float32);
  const bool has_one_score = labels.tensor.elements() == 2 && std::ssize(node.reals("coefficients")) == x.extent(1);
  Value scores = linear_scores(b, node, x, has_one_score ? 1 : labels.tensor.elements());
  const Value ranked = has_one_score ? with_first_class(b, scores, 0) : scores;
  const PostTransform transform = post_transform_of(node);
  // Left as it is, one score counts as the second class's probability, though the label goes by its sign.
  scores = has_one_score && transform == PostTransform::None ? with_first_class(b, scores, 1) : ranked;
  return {best_labels(b, labels, ranked), Operand::in_float32(transformed(b, scores, transform))};
}

/// The kernel between each row and each support vector. Squared distances are found from products, which takes float64.
Value kernel_values(Builder& b, const OnnxNode& node, int64_t vectors) {
  const std::string_view kernel = node.string("kernel_type", "LINEAR");
  const Value x = feature_rows(b, node, kernel == "RBF" ? DataType::Float64 : DataType::Float32);
  Value products = times_rows_of(b, node, x, "support_vectors", vectors);
  if (kernel == "LINEAR") {
    return products;
  }
  const std::span<const float> parameters = node.reals("kernel_params");  // Gamma, the constant term and the degree.
  check_list_length("kernel_params", parameters.size(), 3);
  const Value gamma = b.scalar_like(x, parameters[0]);
  if (kernel == "RBF") {
    const auto squares = [&](const Value& rows, bool keeps_axis) {
      return b.reduce(ReduceOperation::Sum, b.mul(rows, rows), axis_range(1, 2), keeps_axis);
    };
    const Value own = squares(float_attribute(b, node, "support_vectors", {vectors, x.extent(1)}, x.type()), false);
    const Value exponent = b.mul(b.sub(b.sub(b.add(products, products), own), squares(x, true)), gamma);
    return b.exp(b.cast(exponent, DataType::Float32));
  }
  const Value affine = b.add(b.mul(products, gamma), b.scalar_like(x, parameters[1]));
  return kernel == "POLY" ? b.pow(affine, b.scalar_like(x, parameters[2])) : b.unary(UnaryOperation::Tanh, affine);
}

Value first_rho(Builder& b, const OnnxNode& node) {
  return b.slice(float_attribute(b, node, "rho", {std::ssize(node.reals("rho"))}), 0, 0, 1);
}

Operands import_svm_regressor(Builder& b, const OnnxNode& node) {
  const int64_t vectors = node.integer("n_supports", 0);
  const Value x = vectors > 0 ? kernel_values(b, node, vectors) : feature_rows(b, node, DataType::Float32);
  Value y = b.add(times_rows_of(b, node, x, "coefficients", 1), first_rho(b, node));
  if (node.flag("one_class")) {
    y = b.select(b.compare(ComparisonOperation::Greater, y, b.scalar_like(y, 0)), b.scalar_like(y, 1),
                 b.scalar_like(y, -1));
  }
  return {Operand::in_float32(transformed(b, y, post_transform_of(node)))};
}

/// The classes of each pair, in the order (0,1), (0,2) ... (1,2) ...
struct ClassPairs {
  explicit ClassPairs(int64_t classes) {
    for (int64_t first = 0; first < classes; ++first) {
      for (int64_t second = first + 1; second < classes; ++second) {
        firsts.push_back(first);
        seconds.push_back(second);
      }
    }
  }

  std::vector<int64_t> firsts;
  std::vector<int64_t> seconds;
};

/// One against one: a positive value favours a pair's first class. Each support vector has a coefficient against each
/// of the other classes.
Value pairwise_decisions(Builder& b, const OnnxNode& node, const ClassPairs& pairs, const std::vector<int64_t>& sizes) {
  const int64_t others = std::ssize(sizes) - 1;
  const int64_t vectors = std::accumulate(sizes.begin(), sizes.end(), int64_t{0}, checked_add);
  const std::vector<Value> kernels = b.split(kernel_values(b, node, vectors), 1, sizes);
  std::vector<Value> shares = b.split(float_attribute(b, node, "coefficients", {others, vectors}), 1, sizes);
  for (size_t index = 0; index < shares.size(); ++index) {
    shares[index] = b.apply(MatMulDescriptor{.transpose_b = true}, {kernels[index], shares[index]});
  }
  const Value all = b.concat(std::move(shares), 1);
  const auto share_of = [&](const std::vector<int64_t>& own, const std::vector<int64_t>& other) {
    std::vector<int64_t> columns(own.size());
    std::ranges::transform(own, other, columns.begin(),
                           [&](int64_t i, int64_t j) { return i * others + (j > i ? j - 1 : j); });
    return b.gather(all, b.integers(columns), 1);
  };
  return b.add(b.add(share_of(pairs.firsts, pairs.seconds), share_of(pairs.seconds, pairs.firsts)),
               float_attribute(b, node, "rho", {std::ssize(pairs.firsts)}));
}

/// Class probabilities from those of the pairs, by the second method of Wu, Lin and Weng, "Probability estimates for
/// multi-class classification by pairwise coupling". It stops where LIBSVM does, which the answers depend on.
void couple_pairs(const ClassPairs& pairs, std::span<const float> of_pairs, std::span<float> result) {
  constexpr int kMostRounds = 100;
  const size_t count = result.size();
  std::vector<double> q(count * count);
  for (size_t pair = 0; pair < of_pairs.size(); ++pair) {
    const size_t i = pairs.firsts[pair];
    const size_t j = pairs.seconds[pair];
    const double wins = of_pairs[pair];
    q[i * count + i] += (1 - wins) * (1 - wins);
    q[j * count + j] += wins * wins;
    q[i * count + j] = q[j * count + i] = -wins * (1 - wins);
  }
  std::vector<double> p(count, 1.0 / static_cast<double>(count));
  std::vector<double> qp(count);
  for (int round = 0; round < kMostRounds; ++round) {
    throw_if_cancelled();
    for (size_t i = 0; i < count; ++i) {
      qp[i] = std::inner_product(p.begin(), p.end(), &q[i * count], 0.0);
    }
    double pqp = std::inner_product(p.begin(), p.end(), qp.begin(), 0.0);
    if (std::ranges::all_of(qp,
                            [&](double term) { return std::abs(term - pqp) < 0.005 / static_cast<double>(count); })) {
      break;
    }
    for (size_t i = 0; i < count; ++i) {
      const double step = (pqp - qp[i]) / q[i * count + i];
      p[i] += step;
      pqp = (pqp + step * (step * q[i * count + i] + 2 * qp[i])) / ((1 + step) * (1 + step));
      for (size_t j = 0; j < count; ++j) {
        qp[j] = (qp[j] + step * q[i * count + j]) / (1 + step);
        p[j] /= 1 + step;
      }
    }
  }
  std::ranges::transform(p, result.begin(), [](double probability) { return static_cast<float>(probability); });
}

Value svm_probabilities(Builder& b, const OnnxNode& node, const ClassPairs& pairs, const Value& decisions,
                        int64_t classes) {
  constexpr float kLeastProbability = 1e-7F;
  const Shape each_pair{decisions.extent(1)};
  const Value logits = b.add(b.mul(decisions, float_attribute(b, node, "prob_a", each_pair)),
                             float_attribute(b, node, "prob_b", each_pair));
  const Value of_pairs =
      b.clamp(b.unary(UnaryOperation::Sigmoid, b.neg(logits)), kLeastProbability, 1 - kLeastProbability);
  const auto compute = [pairs, classes](std::span<const Tensor> in, std::span<const Tensor> out) {
    const size_t count = pairs.firsts.size();
    for (int64_t row = 0; row < in[0].shape()[0]; ++row) {
      couple_pairs(pairs, in[0].values<float>().subspan(row * count, count),
                   out[0].mutable_values<float>().subspan(row * classes, classes));
    }
  };
  return apply_on_host(b, {of_pairs}, {{{DataType::Float32, {decisions.extent(0), classes}}}, compute})[0];
}

Operands import_svm_classifier(Builder& b, const OnnxNode& node) {
  const Operand labels = class_labels(b, node, "classlabels_ints");
  const int64_t classes = labels.tensor.elements();
  const PostTransform transform = post_transform_of(node);
  const std::span<const int64_t> sizes = node.integers("vectors_per_class");
  if (std::ranges::count(sizes, 0) == std::ssize(sizes)) {
    const Value x = feature_rows(b, node, DataType::Float32);
    const Value scores = b.add(times_rows_of(b, node, x, "coefficients", classes), first_rho(b, node));
    return {best_labels(b, labels, scores), Operand::in_float32(transformed(b, scores, transform))};
  }
  check_list_length("vectors_per_class", sizes.size(), classes);
  if (classes < 2 || classes > kMaxSvmClasses) {
    unsupported("it has {} classes, but needs from 2 to the limit of {}", classes, kMaxSvmClasses);
  }
  const ClassPairs pairs(classes);
  const Value decisions = pairwise_decisions(b, node, pairs, {sizes.begin(), sizes.end()});
  const Value winners = b.select(b.compare(ComparisonOperation::Greater, decisions, b.scalar_like(decisions, 0)),
                                 b.integers(pairs.firsts), b.integers(pairs.seconds));
  const Value votes = b.apply(ScatterElementsDescriptor{.axis = 1, .operation = ScatterOperation::Add},
                              {b.full(DataType::Int32, {decisions.extent(0), classes}, 0), winners,
                               b.full(DataType::Int32, winners.shape(), 1)});
  const Value scores = !node.reals("prob_a").empty() ? svm_probabilities(b, node, pairs, decisions, classes)
                       : classes == 2                ? with_first_class(b, decisions, 0)
                                                     : decisions;
  return {best_labels(b, labels, votes), Operand::in_float32(transformed(b, scores, transform))};
}

constexpr Operator kLinearModelOperators[] = {
    {"LinearClassifier",
     import_linear_classifier,
     {.outputs = 2,
      .attributes = "classlabels_ints:ints classlabels_strings:texts coefficients:floats intercepts:floats",
      .shared_attributes = kPostTransformAttribute}},
    {"LinearRegressor",
     import_linear_regressor,
     {.attributes = "coefficients:floats intercepts:floats targets:int", .shared_attributes = kPostTransformAttribute}},
    {"SVMClassifier",
     import_svm_classifier,
     {.outputs = 2,
      .attributes = "classlabels_ints:ints classlabels_strings:texts coefficients:floats kernel_params:floats "
                    "kernel_type:string=LINEAR|POLY|RBF|SIGMOID prob_a:floats prob_b:floats rho:floats "
                    "support_vectors:floats vectors_per_class:ints",
      .shared_attributes = kPostTransformAttribute}},
    {"SVMRegressor",
     import_svm_regressor,
     {.attributes =
          "coefficients:floats kernel_params:floats kernel_type:string=LINEAR|POLY|RBF|SIGMOID n_supports:int "
          "one_class:flag rho:floats support_vectors:floats",
      .shared_attributes = kPostTransformAttribute}},
};

}  // namespace

std::span<const Operator> ml_linear_operators() {
  return kLinearModelOperators;
}

}  // namespace tercel::onnx
