// The fused layers that ONNX Runtime's optimiser and quantizer write.

#include <algorithm>
#include <functional>
#include <numeric>

#include "core/errors.h"
#include "formats/onnx/operators.h"
#include "formats/onnx/operators/normalization.h"
#include "formats/onnx/operators/sliding_window.h"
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
  return normalize_and_scale(b, normalize, x, scale, shift);
}

/// The simplified form keeps the mean, and has no shift among its inputs.
template <bool Simplified>
Operands import_skip_layer_normalization(Builder& b, const OnnxNode& node) {
  const Value sum = b.add(plus_optional(b, node.input(0), node.optional_input(Simplified ? 3 : 4)), node.input(1));
  const Value y =
      normalize_rows(b, node, sum, node.input(2), Simplified ? Value() : node.optional_input(3), !Simplified);
  if (!node.wants_output(1) && !node.wants_output(2)) {
    return {y, Value(), Value(), sum};
  }
  const auto row_means = [&](const Value& x) {
    return b.reduce(ReduceOperation::Mean, x, normalize_axes(Shape{-1}, x.rank()), true);
  };
  const Value mean = Simplified ? b.broadcast(b.scalar_like(sum, 0), row_means(sum).shape()) : row_means(sum);
  const Value deviation = b.sub(sum, mean);
  const Value variance =
      b.add(row_means(b.mul(deviation, deviation)), b.scalar_like(sum, node.real("epsilon", 1e-12F)));
  return {y, Operand::in_float32(mean), Operand::in_float32(b.unary(UnaryOperation::Rsqrt, variance)), sum};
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

/// The attributes of the activation that a fused layer names, in the order of its definition.
std::vector<std::string_view> activation_attributes(const OnnxNode& node) {
  using Names = std::vector<std::string_view>;
  return node.choice<Names>("activation", {{"Relu", {}},
                                           {"Sigmoid", {}},
                                           {"Tanh", {}},
                                           {"Softplus", {}},
                                           {"Softsign", {}},
                                           {"HardSwish", {}},
                                           {"LeakyRelu", {"alpha"}},
                                           {"HardSigmoid", {"alpha", "beta"}},
                                           {"Elu", {"alpha"}},
                                           {"ThresholdedRelu", {"alpha"}},
                                           {"Selu", {"alpha", "gamma"}},
                                           {"Clip", {"min", "max"}}});
}

Value fused_activation(const OnnxNode& node, const Value& x, const std::vector<OnnxNode::Setting>& attributes) {
  return node.has("activation") ? node.import_as(node.string("activation"), 10, {{0, x}}, attributes) : x;
}

Value import_fused_conv(Builder& b, const OnnxNode& node) {
  const std::vector<std::string_view> names = activation_attributes(node);
  const std::span<const float> parameters = node.reals("activation_params");
  std::vector<OnnxNode::Setting> attributes(std::min(names.size(), parameters.size()));
  for (size_t index = 0; index < attributes.size(); ++index) {
    attributes[index] = {names[index], parameters[index]};
  }
  const Value y = node.import_as("Conv", 11, {{0, node.input(0)}, {1, node.input(1)}, {2, node.optional_input(2)}});
  return fused_activation(node, plus_optional(b, y, node.optional_input(3)), attributes);
}

Value import_fused_gemm(Builder& /*b*/, const OnnxNode& node) {
  std::vector<OnnxNode::Setting> attributes;
  for (const std::string_view name : {"activation_alpha", "activation_beta", "activation_gamma"}) {
    if (node.has(name)) {
      attributes.emplace_back(name.substr(name.find('_') + 1), node.real(name));
    }
  }
  const Value y = node.import_as("Gemm", 13, {{0, node.input(0)}, {1, node.input(1)}, {2, node.optional_input(2)}});
  return fused_activation(node, y, attributes);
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
    {"BiasGelu", import_biased_gelu<UnaryOperation::Gelu>, {.inputs = 2}},
    {"BiasSplitGelu", import_bias_split_gelu, {.inputs = 2}},
    {"EmbedLayerNormalization",
     import_embed_layer_normalization,
     {.inputs = 9, .outputs = 3, .attributes = "epsilon:float"}},
    {"FastGelu", import_biased_gelu<UnaryOperation::GeluTanh>, {.inputs = 2}},
    {"FusedConv",
     import_fused_conv,
     {.inputs = 4,
      .attributes = "activation:string=Relu|Sigmoid|Tanh|Softplus|Softsign|HardSwish|LeakyRelu|HardSigmoid|Elu|"
                    "ThresholdedRelu|Selu|Clip activation_params:floats group:int",
      .shared_attributes = kWindowAttributes}},
    {"FusedGemm",
     import_fused_gemm,
     {.inputs = 3,
      .attributes = "activation:string=Relu|Sigmoid|Tanh|Softplus|Softsign|HardSwish|LeakyRelu|HardSigmoid|Elu|"
                    "ThresholdedRelu|Selu activation_alpha:float activation_beta:float activation_gamma:float "
                    "alpha:float beta:float transA:int transB:int"}},
    {"FusedMatMul",
     import_fused_mat_mul,
     {.inputs = 2, .attributes = "alpha:float transA:int transB:int transBatchA:int transBatchB:int"}},
    {"Gelu", import_biased_gelu<UnaryOperation::Gelu>},
    {"GemmFastGelu", import_gemm_fast_gelu, {.inputs = 3}},
    {"QEmbedLayerNormalization",
     import_quantized_embed_layer_normalization,
     {.inputs = 18, .outputs = 2, .attributes = "epsilon:float"}},
    {"QuickGelu", import_quick_gelu, {.attributes = "alpha:float"}},
    {"SkipLayerNormalization",
     import_skip_layer_normalization<false>,
     {.inputs = 5, .outputs = 4, .attributes = "epsilon:float"}},
    {"SkipSimplifiedLayerNormalization",
     import_skip_layer_normalization<true>,
     {.inputs = 4, .outputs = 4, .attributes = "epsilon:float"}},
};

}  // namespace

std::span<const Operator> microsoft_layer_operators() {
  return kMicrosoftLayerOperators;
}

}  // namespace tercel::onnx
