// The fused layers that ONNX Runtime's optimiser and quantizer write. Each is taken apart, for Tercel's own mutators.

#include <algorithm>
#include <array>
#include <functional>
#include <numeric>

#include "core/errors.h"
#include "formats/onnx/operators.h"
#include "graph/axes.h"

namespace tercel::onnx {
namespace {

Value plus_optional(Builder& b, const Value& x, const Value& term) {
  return term ? b.add(x, term) : x;
}

template <UnaryOperation Gelu>
Value import_biased_gelu(Builder& b, const OnnxNode& node) {
  return b.unary(Gelu, plus_optional(b, node.input(0), node.optional_input(1)));
}

Value import_quick_gelu(Builder&, const OnnxNode& node) {
  return node.import_as("Swish", 24, {{0, node.input(0)}}, {{"alpha", node.real("alpha", 1.702F)}});
}

Value normalize_rows(Builder& b, const OnnxNode& node, const Value& x, const Value& scale, const Value& shift,
                     bool subtract_mean = true) {
  const NormalizeDescriptor normalize{.axes = normalize_axes(Shape{-1}, x.rank()),
                                      .epsilon = node.real("epsilon", 1e-12F),
                                      .subtract_mean = subtract_mean};
  return plus_optional(b, b.mul(b.apply(normalize, {x}), scale), shift);
}

/// The simplified form keeps the mean, and has no shift among its inputs.
template <bool Simplified>
Operands import_skip_layer_normalization(Builder& b, const OnnxNode& node) {
  if (node.wants_output(1) || node.wants_output(2)) {
    unsupported("the mean and the deviation are outputs only for training; export the model in evaluation mode");
  }
  const Value sum = b.add(plus_optional(b, node.input(0), node.optional_input(Simplified ? 3 : 4)), node.input(1));
  const Value shift = Simplified ? Value() : node.optional_input(3);
  return {normalize_rows(b, node, sum, node.input(2), shift, !Simplified), Value(), Value(), sum};
}

/// Inputs 2 to 6 are the tables of words, positions and segments, the scale and the shift. `reals` converts a part of
/// one of them.
Operands embed_and_normalize(Builder& b, const OnnxNode& node, const Value& positions,
                             const std::function<Value(size_t, const Value&)>& reals) {
  const Value words = node.input(0);
  if (words.rank() != 2) {
    invalid("{} must be [batch, positions]", node.describe_input(0));
  }
  const auto rows = [&](size_t table, const Value& indices) {
    return reals(table, b.gather(node.stored_input(table), indices, 0));
  };
  Value sum = b.add(rows(2, words), rows(3, positions ? positions : b.iota(words.extent(1))));
  if (node.has_input(1)) {
    sum = b.add(sum, rows(4, node.input(1)));
  }
  Value lengths = b.full(DataType::Int32, {words.extent(0)}, 0);
  if (node.has_input(7) && node.wants_output(1)) {
    const Value is_word = b.compare(ComparisonOperation::Equal, node.input(7), b.scalar_like(node.input(7), 1));
    lengths = b.reduce(ReduceOperation::Sum, b.cast(is_word, DataType::Int32), axis_range(1, 2), false);
  }
  return {normalize_rows(b, node, sum, reals(5, node.input(5)), reals(6, node.input(6))), lengths, sum};
}

Operands import_embed_layer_normalization(Builder& b, const OnnxNode& node) {
  return embed_and_normalize(b, node, node.optional_input(8), [&](size_t, const Value& x) { return widen(b, x); });
}

Operands import_quantized_embed_layer_normalization(Builder& b, const OnnxNode& node) {
  constexpr size_t kToScale = 6;
  constexpr size_t kToZeroPoint = 11;
  return embed_and_normalize(b, node, {}, [&](size_t index, const Value& x) {
    const Value zero_point = b.cast(node.scalar_input(index + kToZeroPoint), DataType::Float32);
    return b.mul(b.sub(b.cast(x, DataType::Float32), zero_point), node.scalar_input(index + kToScale));
  });
}

/// With `rows_first`, an operand is [rows, batch..., columns].
Value as_matrices(Builder& b, const Value& x, bool rows_first, bool transposed) {
  if (x.rank() < 2) {
    return x;
  }
  std::vector<int64_t> order(x.rank());
  std::iota(order.begin(), order.end(), 0);
  if (rows_first) {
    std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
  }
  if (transposed) {
    std::iter_swap(order.end() - 2, order.end() - 1);
  }
  return b.transpose(x, PermutationVector(order));
}

Value import_fused_mat_mul(Builder& b, const OnnxNode& node) {
  const Value product = b.matmul(as_matrices(b, node.input(0), node.flag("transBatchA"), node.flag("transA")),
                                 as_matrices(b, node.input(1), node.flag("transBatchB"), node.flag("transB")));
  const float alpha = node.real("alpha", 1);
  return alpha == 1 ? product : b.mul(product, b.scalar_like(product, alpha));
}

/// `parameters` are the activation's own attributes, in the order of its definition.
Value fused_activation(const OnnxNode& node, const Value& x, std::span<const float> parameters) {
  using Names = std::array<std::string_view, 2>;
  constexpr Names kGreek = {"alpha", "beta"};
  if (!node.has("activation")) {
    return x;
  }
  const auto names = node.choice<Names>("activation", {{"Relu", {}},
                                                       {"Sigmoid", {}},
                                                       {"Tanh", {}},
                                                       {"Softplus", {}},
                                                       {"Softsign", {}},
                                                       {"LeakyRelu", kGreek},
                                                       {"HardSigmoid", kGreek},
                                                       {"Elu", kGreek},
                                                       {"ThresholdedRelu", kGreek},
                                                       {"Selu", {"alpha", "gamma"}},
                                                       {"Clip", {"min", "max"}}});
  std::vector<OnnxNode::Setting> attributes(std::min(names.size(), parameters.size()));
  for (size_t index = 0; index < attributes.size(); ++index) {
    attributes[index] = {names[index], parameters[index]};
  }
  return node.import_as(node.string("activation"), 10, {{0, x}}, attributes);
}

Value import_fused_conv(Builder& b, const OnnxNode& node) {
  const Value y = node.import_as("Conv", 11, {{0, node.input(0)}, {1, node.input(1)}, {2, node.optional_input(2)}});
  return fused_activation(node, plus_optional(b, y, node.optional_input(3)), node.reals("activation_params"));
}

Value import_fused_gemm(Builder& /*b*/, const OnnxNode& node) {
  std::vector<float> parameters;
  for (const std::string_view name : {"activation_alpha", "activation_beta", "activation_gamma"}) {
    if (node.has(name)) {
      parameters.push_back(node.real(name));
    }
  }
  const Value y = node.import_as("Gemm", 13, {{0, node.input(0)}, {1, node.input(1)}, {2, node.optional_input(2)}});
  return fused_activation(node, y, parameters);
}

Value import_gemm_fast_gelu(Builder& b, const OnnxNode& node) {
  return b.unary(UnaryOperation::GeluTanh,
                 plus_optional(b, b.matmul(node.input(0), node.input(1)), node.optional_input(2)));
}

Value import_bias_split_gelu(Builder& b, const OnnxNode& node) {
  const Value x = b.add(node.input(0), node.input(1));
  const std::vector<Value> halves = b.split(x, -1, {x.extent(-1) / 2, x.extent(-1) / 2});
  return b.mul(halves[0], b.unary(UnaryOperation::Gelu, halves[1]));
}

constexpr Operator kMicrosoftLayerOperators[] = {
    {"BiasGelu", import_biased_gelu<UnaryOperation::Gelu>},
    {"BiasSplitGelu", import_bias_split_gelu},
    {"EmbedLayerNormalization", import_embed_layer_normalization},
    {"FastGelu", import_biased_gelu<UnaryOperation::GeluTanh>},
    {"FusedConv", import_fused_conv},
    {"FusedGemm", import_fused_gemm},
    {"FusedMatMul", import_fused_mat_mul},
    {"Gelu", import_biased_gelu<UnaryOperation::Gelu>},
    {"GemmFastGelu", import_gemm_fast_gelu},
    {"QEmbedLayerNormalization", import_quantized_embed_layer_normalization},
    {"QuickGelu", import_quick_gelu},
    {"SkipLayerNormalization", import_skip_layer_normalization<false>},
    {"SkipSimplifiedLayerNormalization", import_skip_layer_normalization<true>},
};

}  // namespace

std::span<const Operator> microsoft_layer_operators() {
  return kMicrosoftLayerOperators;
}

}  // namespace tercel::onnx
