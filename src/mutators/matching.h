#pragma once

// Small questions about single nodes and values, which many mutators ask. For subgraphs, see patterns/pattern.h.

#include <algorithm>
#include <cmath>
#include <optional>
#include <vector>

#include "core/element_types.h"
#include "tercel/sdk/graph.h"

namespace tercel {

/// Lets a mutator skip its pass over a graph that has nothing for it.
template <typename D>
bool has_operation(const Graph& graph) {
  return std::ranges::any_of(graph.nodes(), [](const Node& node) { return node.as<D>() != nullptr; });
}

/// The descriptor of a node. Null if `node` is null, or is another operation.
template <typename D>
const D* parameters_of(const Node* node) {
  return node == nullptr ? nullptr : node->as<D>();
}

/// A layer is a convolution or a matrix product. This is the axis of its weights that runs along its output channels.
inline size_t output_axis_of_weights(const Descriptor& layer, size_t weights_rank) {
  const auto* product = layer.as<MatMulDescriptor>();
  return product == nullptr ? 0 : weights_rank - (product->transpose_b ? 2 : 1);
}

/// Whether the node multiplies each row of its first input by the same matrix.
inline bool is_product_by_matrix(const Graph& graph, const Node& node) {
  return (node.as<MatMulDescriptor>() || node.as<CompressedMatMulDescriptor>()) &&
         graph.info(node.inputs[1]).rank() == 2;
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

inline bool is_product_or_quotient(const Node& node) {
  return is(&node, BinaryOperation::Mul) || is(&node, BinaryOperation::Div);
}

constexpr bool is_commutative(BinaryOperation operation) {
  using enum BinaryOperation;
  return operation == Add || operation == Mul || operation == Max || operation == Min;
}

/// The operands of a binary operation between a value and a constant, where the result has the value's shape.
struct WithConstant {
  ValueId value;
  ValueId constant;
};

/// The constant may come first only where the order does not matter.
inline std::optional<WithConstant> with_constant(const Graph& graph, const Node* node, BinaryOperation operation) {
  if (!is(node, operation)) {
    return std::nullopt;
  }
  const size_t side = is_commutative(operation) && graph.constant(node->inputs[0]) ? 0 : 1;
  const WithConstant match{node->inputs[1 - side], node->inputs[side]};
  const bool matches = graph.constant(match.constant) && graph.info(match.value) == graph.info(node->outputs[0]);
  return matches ? std::optional(match) : std::nullopt;
}

/// Whether a number is far enough from overflow and underflow that a rewrite may apply it earlier or later: a product
/// of two such is still a normal float. Zero, infinity and NaN are not.
inline bool is_moderate(double number) {
  return std::abs(number) >= 0x1p-60 && std::abs(number) <= 0x1p60;
}

/// `value`, reshaped unless it has that shape already.
inline ValueId with_shape(Graph& graph, ValueId value, const Shape& shape, const Origin& origin) {
  return graph.info(value).shape == shape ? value : graph.add(ReshapeDescriptor{.shape = shape}, {value}, origin);
}

}  // namespace tercel
