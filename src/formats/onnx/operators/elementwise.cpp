// Arithmetic, logic and activations.

#include <limits>

#include "core/errors.h"
#include "formats/onnx/operators.h"

namespace tercel::onnx {
namespace {

using Unary = UnaryOperation;
using Binary = BinaryOperation;
using Comparison = ComparisonOperation;

constexpr float kInfinity = std::numeric_limits<float>::infinity();

template <Unary Operation>
Value import_unary(Builder& b, const OnnxNode& node) {
  return b.unary(Operation, node.input(0));
}

template <Binary Operation>
Value import_binary(Builder& b, const OnnxNode& node) {
  return b.binary(Operation, node.input(0), node.input(1));
}

template <Comparison Operation>
Value import_comparison(Builder& b, const OnnxNode& node) {
  if (node.holds_strings(0) != node.holds_strings(1)) {
    invalid("{} and {} must both hold strings, or neither", node.describe_input(0), node.describe_input(1));
  }
  return b.compare(Operation, node.input(0), node.input(1));
}

template <Binary Operation>
Value import_variadic(Builder& b, const OnnxNode& node) {
  Value result = node.input(0);
  for (size_t index = 1; index < node.input_count(); ++index) {
    result = b.binary(Operation, result, node.input(index));
  }
  return result;
}

Value import_mean(Builder& b, const OnnxNode& node) {
  const Value sum = import_variadic<Binary::Add>(b, node);
  return b.div(sum, b.scalar_like(sum, static_cast<double>(node.input_count())));
}

Value import_mod(Builder& b, const OnnxNode& node) {
  const Value divisor = node.input(1);
  Value remainder = b.binary(node.flag("fmod") ? Binary::Mod : Binary::FloorMod, node.input(0), divisor);
  if (node.flag("fmod") || !is_float(divisor.type())) {
    return remainder;
  }
  // A zero has the divisor's sign too.
  const Value zero = b.scalar_like(divisor, 0);
  const Value signed_zero = b.select(b.compare(Comparison::Less, divisor, zero), b.scalar_like(divisor, -0.0), zero);
  return b.select(b.compare(Comparison::Equal, remainder, zero), signed_zero, remainder);
}

Value import_pow(Builder& b, const OnnxNode& node) {
  const Value x = node.input(0);
  const Value exponent = node.input(1);
  const DataType type = is_integer(x.type()) && is_float(exponent.type()) ? DataType::Float64 : x.type();
  return b.cast(b.pow(b.cast(x, type), b.cast(exponent, type)), x.type());
}

// log(1 + x) and exp(x) - 1 lose a small x in the rounding of a number near 1. These two cancel that error, by dividing
// by what the rounded number stands for (Goldberg, "What every computer scientist should know about floating-point
// arithmetic", theorem 4).

Value import_log1p(Builder& b, const OnnxNode& node) {
  const Value x = node.input(0);
  const Value one = b.scalar_like(x, 1);
  const Value sum = b.add(x, one);
  const Value kept = b.sub(sum, one);
  const Value correction = b.select(b.compare(Comparison::Equal, kept, x), one, b.div(x, kept));
  return b.select(b.compare(Comparison::Equal, sum, one), x, b.mul(b.log(sum), correction));
}

Value import_expm1(Builder& b, const OnnxNode& node) {
  const Value x = node.input(0);
  const Value one = b.scalar_like(x, 1);
  const Value power = b.exp(x);
  const Value plain = b.sub(power, one);
  const Value corrected = b.select(b.compare(Comparison::Equal, power, one), x, b.mul(plain, b.div(x, b.log(power))));
  return b.select(b.compare(Comparison::Less, b.abs(x), one), corrected, plain);
}

Value import_bit_shift(Builder& b, const OnnxNode& node) {
  const Binary shift = node.string("direction") == "LEFT" ? Binary::ShiftLeft : Binary::ShiftRight;
  return b.binary(shift, node.input(0), node.input(1));
}

Value import_bitwise_not(Builder& b, const OnnxNode& node) {
  const Value x = node.input(0);
  return b.binary(Binary::Xor, x, b.cast(b.scalar(DataType::Int64, -1), x.type()));
}

Value import_is_nan(Builder& b, const OnnxNode& node) {
  const Value x = node.input(0);
  return b.compare(Comparison::NotEqual, x, x);
}

Value import_is_inf(Builder& b, const OnnxNode& node) {
  const Value x = node.input(0);
  const bool negative = node.flag("detect_negative", true);
  const bool positive = node.flag("detect_positive", true);
  if (!negative && !positive) {
    return b.full(DataType::Bool, x.shape(), 0);
  }
  return b.compare(Comparison::Equal, negative && positive ? b.abs(x) : x,
                   b.scalar_like(x, positive ? kInfinity : -kInfinity));
}

Value import_where(Builder& b, const OnnxNode& node) {
  return b.select(node.input(0), node.input(1), node.input(2));
}

Value import_clip_with_attributes(Builder& b, const OnnxNode& node) {
  return b.clamp(node.input(0), node.real("min", -kInfinity), node.real("max", kInfinity));
}

Value import_clip(Builder& b, const OnnxNode& node) {
  const Value x = node.input(0);
  const Value low = node.has_input(1) ? node.scalar_input(1) : Value();
  const Value high = node.has_input(2) ? node.scalar_input(2) : Value();
  // Clamp's bounds are floats, which cannot hold every bound of a wider type.
  const bool fits_floats = x.type() == DataType::Float32 || (is_integer(x.type()) && size_of(x.type()) <= 2);
  if (fits_floats && (!low || low.is_constant()) && (!high || high.is_constant())) {
    return b.clamp(x, low ? static_cast<float>(b.resolve_float(low)) : -kInfinity,
                   high ? static_cast<float>(b.resolve_float(high)) : kInfinity);
  }
  const Value raised = low ? b.max(x, low) : x;
  return high ? b.min(raised, high) : raised;
}

Value import_relu(Builder& b, const OnnxNode& node) {
  return b.relu(node.input(0));
}

Value import_leaky_relu(Builder& b, const OnnxNode& node) {
  return b.unary(Unary::LeakyRelu, node.input(0), node.real("alpha", 0.01F));
}

Value import_thresholded_relu(Builder& b, const OnnxNode& node) {
  const Value x = node.input(0);
  return b.select(b.compare(Comparison::Greater, x, b.scalar_like(x, node.real("alpha", 1))), x, b.scalar_like(x, 0));
}

Value import_elu(Builder& b, const OnnxNode& node) {
  return b.unary(Unary::Elu, node.input(0), node.real("alpha", 1));
}

Value import_selu(Builder& b, const OnnxNode& node) {
  const Value elu = b.unary(Unary::Elu, node.input(0), node.real("alpha", 1.67326319F));
  return b.mul(elu, b.scalar_like(elu, node.real("gamma", 1.05070102F)));
}

Value import_celu(Builder& b, const OnnxNode& node) {
  const Value x = node.input(0);
  const Value zero = b.scalar_like(x, 0);
  const Value alpha = b.scalar_like(x, node.real("alpha", 1));
  return b.add(b.relu(x), b.min(zero, b.mul(alpha, b.sub(b.exp(b.div(x, alpha)), b.scalar_like(x, 1)))));
}

Value import_gelu(Builder& b, const OnnxNode& node) {
  return b.unary(node.choice<Unary>("approximate", {{"none", Unary::Gelu}, {"tanh", Unary::GeluTanh}}), node.input(0));
}

Value import_hard_sigmoid(Builder& b, const OnnxNode& node) {
  return b.unary(Unary::HardSigmoid, node.input(0), node.real("alpha", 0.2F), node.real("beta", 0.5F));
}

Value import_swish(Builder& b, const OnnxNode& node) {
  const Value x = node.input(0);
  const float alpha = node.real("alpha", 1);
  return alpha == 1 ? b.unary(Unary::Silu, x) : b.mul(x, b.unary(Unary::Sigmoid, b.mul(x, b.scalar_like(x, alpha))));
}

/// An activation of the first input, times the second.
template <Value (*Gate)(Builder&, const OnnxNode&)>
Value import_gated_unit(Builder& b, const OnnxNode& node) {
  if (node.stored_input(0).shape() != node.stored_input(1).shape()) {
    invalid("{} and {} must have the same shape", node.describe_input(0), node.describe_input(1));
  }
  return b.mul(Gate(b, node), node.input(1));
}

Value import_softsign(Builder& b, const OnnxNode& node) {
  const Value x = node.input(0);
  return b.div(x, b.add(b.abs(x), b.scalar_like(x, 1)));
}

Value import_shrink(Builder& b, const OnnxNode& node) {
  const Value given = node.input(0);
  const Value x = is_float(given.type()) ? given : b.cast(given, DataType::Float64);
  const Value bias = b.scalar_like(x, node.real("bias", 0));
  const Value lambda = b.scalar_like(x, node.real("lambd", 0.5F));
  const Value above = b.select(b.compare(Comparison::Greater, x, lambda), b.sub(x, bias), b.scalar_like(x, 0));
  return b.cast(b.select(b.compare(Comparison::Less, x, b.neg(lambda)), b.add(x, bias), above), given.type());
}

Operands import_dropout(Builder& b, const OnnxNode& node) {
  const Value x = node.input(0);
  const bool training = node.has_input(2) && b.resolve_integer(node.input(2)) != 0;
  if (training && (!node.has_input(1) || b.resolve_float(node.input(1)) != 0)) {
    unsupported("training_mode is set, and Tercel does not train; export the model in evaluation mode");
  }
  return {x, node.wants_output(1) ? b.full(node.opset() < 10 ? x.type() : DataType::Bool, x.shape(), 1) : Value()};
}

constexpr Operator kElementwiseOperators[] = {
    {"Abs", import_unary<Unary::Abs>},
    {"Acos", import_unary<Unary::Acos>},
    {"Acosh", import_unary<Unary::Acosh>},
    {"Add", import_binary<Binary::Add>, {.inputs = 2}},
    {"And", import_binary<Binary::And>, {.inputs = 2}},
    {"Asin", import_unary<Unary::Asin>},
    {"Asinh", import_unary<Unary::Asinh>},
    {"Atan", import_unary<Unary::Atan>},
    {"Atanh", import_unary<Unary::Atanh>},
    {"BitShift", import_bit_shift, {.inputs = 2, .attributes = "direction:string=LEFT|RIGHT"}},
    {"BitwiseAnd", import_binary<Binary::And>, {.inputs = 2}},
    {"BitwiseNot", import_bitwise_not},
    {"BitwiseOr", import_binary<Binary::Or>, {.inputs = 2}},
    {"BitwiseXor", import_binary<Binary::Xor>, {.inputs = 2}},
    {"Ceil", import_unary<Unary::Ceil>},
    {"Celu", import_celu, {.attributes = "alpha:float"}},
    {"Clip", import_clip_with_attributes, {.attributes = "min:float max:float"}},
    {"Clip", import_clip, {.since = 11, .inputs = 3}},
    {"Cos", import_unary<Unary::Cos>},
    {"Cosh", import_unary<Unary::Cosh>},
    {"Div", import_binary<Binary::Div>, {.inputs = 2}},
    {"Dropout", import_dropout, {.inputs = 3, .outputs = 2}},
    {"Elu", import_elu, {.attributes = "alpha:float"}},
    {"Equal", import_comparison<Comparison::Equal>, {.inputs = 2, .elements = Elements::Known}},
    {"Erf", import_unary<Unary::Erf>},
    {"Exp", import_unary<Unary::Exp>},
    {"Expm1", import_expm1},
    {"Floor", import_unary<Unary::Floor>},
    {"GeGLU", import_gated_unit<import_gelu>, {.inputs = 2, .attributes = "approximate:string=none|tanh"}},
    {"Gelu", import_gelu, {.attributes = "approximate:string=none|tanh"}},
    {"Greater", import_comparison<Comparison::Greater>, {.inputs = 2}},
    {"GreaterOrEqual", import_comparison<Comparison::GreaterOrEqual>, {.inputs = 2}},
    {"HardSigmoid", import_hard_sigmoid, {.attributes = "alpha:float beta:float"}},
    {"HardSwish", import_unary<Unary::HardSwish>},
    {"IsInf", import_is_inf, {.attributes = "detect_negative:flag detect_positive:flag"}},
    {"IsNaN", import_is_nan},
    {"LeakyRelu", import_leaky_relu, {.attributes = "alpha:float"}},
    {"Less", import_comparison<Comparison::Less>, {.inputs = 2}},
    {"LessOrEqual", import_comparison<Comparison::LessOrEqual>, {.inputs = 2}},
    {"Log", import_unary<Unary::Log>},
    {"Log1p", import_log1p},
    {"Max", import_variadic<Binary::Max>, {.inputs = kAnyNumber}},
    {"Mean", import_mean, {.inputs = kAnyNumber}},
    {"Min", import_variadic<Binary::Min>, {.inputs = kAnyNumber}},
    {"Mish", import_unary<Unary::Mish>},
    {"Mod", import_mod, {.inputs = 2, .attributes = "fmod:flag"}},
    {"Mul", import_binary<Binary::Mul>, {.inputs = 2}},
    {"Neg", import_unary<Unary::Neg>},
    {"Not", import_unary<Unary::LogicalNot>},
    {"Or", import_binary<Binary::Or>, {.inputs = 2}},
    {"PRelu", import_binary<Binary::PRelu>, {.inputs = 2}},
    {"Pow", import_pow, {.inputs = 2}},
    {"Reciprocal", import_unary<Unary::Reciprocal>},
    {"Relu", import_relu},
    {"Round", import_unary<Unary::Round>},
    {"Selu", import_selu, {.attributes = "alpha:float gamma:float"}},
    {"Shrink", import_shrink, {.attributes = "bias:float lambd:float"}},
    {"Sigmoid", import_unary<Unary::Sigmoid>},
    {"Sign", import_unary<Unary::Sign>},
    {"Sin", import_unary<Unary::Sin>},
    {"Sinh", import_unary<Unary::Sinh>},
    {"Softplus", import_unary<Unary::Softplus>},
    {"Softsign", import_softsign},
    {"Sqrt", import_unary<Unary::Sqrt>},
    {"Sub", import_binary<Binary::Sub>, {.inputs = 2}},
    {"Sum", import_variadic<Binary::Add>, {.inputs = kAnyNumber}},
    {"SwiGLU", import_gated_unit<import_swish>, {.inputs = 2, .attributes = "alpha:float"}},
    {"Swish", import_swish, {.attributes = "alpha:float"}},
    {"Tan", import_unary<Unary::Tan>},
    {"Tanh", import_unary<Unary::Tanh>},
    {"ThresholdedRelu", import_thresholded_relu, {.attributes = "alpha:float"}},
    {"Where", import_where, {.inputs = 3, .elements = Elements::Moved}},
    {"Xor", import_binary<Binary::Xor>, {.inputs = 2}},
};

}  // namespace

std::span<const Operator> elementwise_operators() {
  return kElementwiseOperators;
}

}  // namespace tercel::onnx
