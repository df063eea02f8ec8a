#pragma once

#include <algorithm>
#include <cmath>
#include <optional>

#include "core/element_types.h"
#include "tercel/sdk/graph.h"

namespace tercel {

/// Lets a mutator spare a rewrite of a graph that has nothing for it.
template <typename D>
bool has_operation(const Graph& graph) {
  return std::ranges::any_of(graph.nodes(), [](const Node& node) { return node.as<D>() != nullptr; });
}

/// Null if `node` is, or if it is another operation.
template <typename D>
const D* parameters_of(const Node* node) {
  return node == nullptr ? nullptr : node->as<D>();
}

/// The axis of a layer's weights that runs along its output channels.
inline size_t output_axis_of_weights(const Descriptor& layer, size_t weights_rank) {
  const auto* product = layer.as<MatMulDescriptor>();
  return product == nullptr ? 0 : weights_rank - (product->transpose_b ? 2 : 1);
}

/// The one axis that a slice narrows, if the node is one with fixed starts and steps of 1.
inline std::optional<size_t> sliced_axis(const Graph& graph, const Node& node) {
  const auto* slice = node.as<SliceDescriptor>();
  if (slice == nullptr || node.inputs.size() != 1 || slice->steps != Shape(slice->steps.size(), 1)) {
    return std::nullopt;
  }
  const Shape& whole = graph.info(node.inputs[0]).shape;
  const auto [extent, narrowed] = std::ranges::mismatch(whole, slice->shape);
  const bool is_only = extent != whole.end() && std::equal(extent + 1, whole.end(), narrowed + 1);
  return is_only ? std::optional<size_t>(extent - whole.begin()) : std::nullopt;
}

template <typename T>
std::vector<T> read_constant(const Graph& graph, ValueId constant) {
  return elements_as<T>(*graph.constant(constant)->read());
}

/// The number in a float32 constant of one element.
inline std::optional<float> scalar_of(const Graph& graph, ValueId value) {
  if (!graph.constant(value) || graph.info(value).type != DataType::Float32 || graph.info(value).elements() != 1) {
    return std::nullopt;
  }
  return *graph.constant(value)->read()->data<float>();
}

/// The node that writes `value`, if only one node reads it and it is no output. Otherwise null.
inline const Node* private_producer(const Graph& graph, ValueId value) {
  return graph.reader_count(value) == 1 ? graph.producer(value) : nullptr;
}

/// `node` may be null.
inline bool is(const Node* node, UnaryOperation operation) {
  const auto* unary = node == nullptr ? nullptr : node->as<ElementwiseUnaryDescriptor>();
  return unary != nullptr && unary->operation == operation;
}

inline bool is(const Node* node, BinaryOperation operation) {
  const auto* binary = node == nullptr ? nullptr : node->as<ElementwiseBinaryDescriptor>();
  return binary != nullptr && binary->operation == operation;
}

/// A binary operation between a value and a constant that does not widen it.
struct WithConstant {
  ValueId value;
  ValueId constant;
};

/// The constant may come first only where the order does not matter.
inline std::optional<WithConstant> with_constant(const Graph& graph, const Node* node, BinaryOperation operation) {
  using enum BinaryOperation;
  if (!is(node, operation)) {
    return std::nullopt;
  }
  const bool commutes = operation == Add || operation == Mul || operation == Max || operation == Min;
  const size_t side = commutes && graph.constant(node->inputs[0]) ? 0 : 1;
  const WithConstant match{node->inputs[1 - side], node->inputs[side]};
  const bool matches = graph.constant(match.constant) && graph.info(match.value) == graph.info(node->outputs[0]);
  return matches ? std::optional(match) : std::nullopt;
}

struct WithScalar {
  ValueId value;
  float scalar;
};

/// `with_constant`, for one float32 that is not NaN.
inline std::optional<WithScalar> with_scalar(const Graph& graph, const Node* node, BinaryOperation operation) {
  const auto operands = with_constant(graph, node, operation);
  const auto scalar = operands ? scalar_of(graph, operands->constant) : std::nullopt;
  return scalar && !std::isnan(*scalar) ? std::optional(WithScalar{operands->value, *scalar}) : std::nullopt;
}

/// Whether a number is far enough from overflow and underflow that a rewrite may apply it earlier or later: a product
/// of two such is still a normal float. Zero, infinity and NaN are not.
inline bool is_moderate(double number) {
  return std::abs(number) >= 0x1p-60 && std::abs(number) <= 0x1p60;
}

/// x * factor, or x / (1 / factor), for a moderate factor.
inline std::optional<WithScalar> with_factor(const Graph& graph, const Node* node) {
  const auto quotient = with_scalar(graph, node, BinaryOperation::Div);
  const auto product =
      quotient ? WithScalar{quotient->value, 1 / quotient->scalar} : with_scalar(graph, node, BinaryOperation::Mul);
  return product && is_moderate(product->scalar) ? product : std::nullopt;
}

}  // namespace tercel
