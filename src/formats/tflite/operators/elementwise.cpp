#include <algorithm>
#include <cmath>

#include "core/errors.h"
#include "formats/tflite/operators.h"
#include "graph/axes.h"

namespace tercel::tflite {
namespace {

using Activation = schema::ActivationFunctionType;
using Binary = BinaryOperation;
using Comparison = ComparisonOperation;
using Unary = UnaryOperation;

template <Unary Operation>
Value import_unary(Builder& b, const TfliteNode& node) {
  return b.unary(Operation, node.input(0));
}

template <Binary Operation>
Value import_binary(Builder& b, const TfliteNode& node) {
  return b.binary(Operation, node.input(0), node.input(1));
}

template <Binary Operation, typename Options>
Value import_arithmetic(Builder& b, const TfliteNode& node) {
  return activate(b, import_binary<Operation>(b, node), node.options<Options>().fused_activation_function());
}

template <Comparison Operation>
Value import_comparison(Builder& b, const TfliteNode& node) {
  return b.compare(Operation, node.input(0), node.input(1));
}

template <Activation Function>
Value import_activation(Builder& b, const TfliteNode& node) {
  return activate(b, node.input(0), Function);
}

Value import_relu_0_to_1(Builder& b, const TfliteNode& node) {
  return b.clamp(node.input(0), 0, 1);
}

Value import_leaky_relu(Builder& b, const TfliteNode& node) {
  return b.unary(Unary::LeakyRelu, node.input(0), node.options<schema::LeakyReluOptions>().alpha());
}

Value import_elu(Builder& b, const TfliteNode& node) {
  return b.unary(Unary::Elu, node.input(0), 1);
}

Value import_gelu(Builder& b, const TfliteNode& node) {
  return b.unary(node.options<schema::GeluOptions>().approximate() ? Unary::GeluTanh : Unary::Gelu, node.input(0));
}

Value import_square(Builder& b, const TfliteNode& node) {
  return b.mul(node.input(0), node.input(0));
}

Value import_squared_difference(Builder& b, const TfliteNode& node) {
  const Value difference = b.sub(node.input(0), node.input(1));
  return b.mul(difference, difference);
}

Value import_add_n(Builder& b, const TfliteNode& node) {
  Value sum = node.input(0);
  for (const Value& term : node.inputs(1)) {
    sum = b.add(sum, term);
  }
  return sum;
}

Value import_select_v2(Builder& b, const TfliteNode& node) {
  return b.select(node.input(0), node.input(1), node.input(2));
}

Value import_select(Builder& b, const TfliteNode& node) {
  // A vector picks whole rows, along the first axis.
  const Value& condition = node.input(0);
  const Value& x = node.input(1);
  const bool picks_rows = condition.rank() == 1 && x.rank() > 1;
  return b.select(picks_rows ? b.along_axis(condition, 0, x.rank()) : condition, x, node.input(2));
}

Value import_cast(Builder& b, const TfliteNode& node) {
  return b.cast(b.cast(node.input(0), node.output_type()), computed_type(node.output_type()));
}

/// A wider element becomes a new last axis of narrower ones, and the other way round.
Value import_bitcast(Builder& b, const TfliteNode& node) {
  const Value x = b.cast(node.input(0), node.input_tensor(0).type);
  const DataType type = node.output_type();
  const auto from = static_cast<int64_t>(size_of(x.type()));
  const auto to = static_cast<int64_t>(size_of(type));
  Shape shape = x.shape();
  if (from > to) {
    shape.push_back(from / to);
  } else if (from < to) {
    if (x.rank() == 0 || shape.back() != to / from) {
      invalid("{} cannot be read as {}: its last axis must be {}", to_string(x.info()), to_string(type), to / from);
    }
    shape.erase(x.rank() - 1);
  }
  return b.cast(b.apply(BitCastDescriptor{.type = type, .shape = shape}, {x}), computed_type(type));
}

/// QUANTIZE, DEQUANTIZE and DENSIFY need no operation here. Sparse constants are made dense as they are read, and
/// QdqAdapter converts the input and the output.
Value import_conversion(Builder& /*b*/, const TfliteNode& node) {
  return node.input(0);
}

Value import_fake_quant(Builder& b, const TfliteNode& node) {
  const auto& options = node.options<schema::FakeQuantOptions>();
  if (options.num_bits() < 2 || options.num_bits() > 16 || !(options.min() < options.max())) {
    invalid("the range is {} to {} in {} bits, but must rise and have 2 to 16 bits", options.min(), options.max(),
            options.num_bits());
  }
  // The range is nudged so that zero is exactly one of its levels.
  const auto steps = static_cast<float>((1 << options.num_bits()) - (options.narrow_range() ? 2 : 1));
  const float scale = (options.max() - options.min()) / steps;
  const float zero_level = std::clamp(std::round(-options.min() / scale), 0.0F, steps);
  const float low = -zero_level * scale;

  const Value& x = node.input(0);
  const Value above_low = b.sub(b.clamp(x, low, (steps - zero_level) * scale), b.scalar_like(x, low));
  const Value level =
      b.unary(Unary::Floor, b.add(b.mul(above_low, b.scalar_like(x, 1 / scale)), b.scalar_like(x, 0.5)));
  return b.add(b.mul(level, b.scalar_like(x, scale)), b.scalar_like(x, low));
}

Value import_bucketize(Builder& b, const TfliteNode& node) {
  const std::span<const float> limits = view(node.options<schema::BucketizeOptions>().boundaries());
  const Value& x = node.input(0);
  const DataType type = x.type() == DataType::Float64 ? x.type() : DataType::Float32;
  const Value boundaries = b.cast(b.literal({DataType::Float32, {std::ssize(limits)}}, limits.data()), type);
  // NaN is below no boundary, and so goes into the last bucket, as in LiteRT.
  const Value is_below = b.compare(Comparison::Less, b.reshape(b.cast(x, type), {x.elements(), 1}), boundaries);
  const Value passed = b.unary(Unary::LogicalNot, is_below);
  return b.reshape(b.reduce(ReduceOperation::Sum, b.cast(passed, DataType::Int32), axis_range(1, 2), true), x.shape());
}

constexpr OperatorImporter kElementwiseImporters[] = {
    {Code::ADD, import_arithmetic<Binary::Add, schema::AddOptions>, reads<schema::AddOptions>(2)},
    {Code::SUB, import_arithmetic<Binary::Sub, schema::SubOptions>, reads<schema::SubOptions>(2)},
    {Code::MUL, import_arithmetic<Binary::Mul, schema::MulOptions>, reads<schema::MulOptions>(2)},
    {Code::DIV, import_arithmetic<Binary::Div, schema::DivOptions>, reads<schema::DivOptions>(2)},
    {Code::FLOOR_DIV, import_binary<Binary::FloorDiv>, reads(2), Scales::Ignored},
    {Code::FLOOR_MOD, import_binary<Binary::FloorMod>, reads(2), Scales::Ignored},
    {Code::POW, import_binary<Binary::Pow>, reads(2)},
    {Code::MAXIMUM, import_binary<Binary::Max>, reads(2), Scales::Shared},
    {Code::MINIMUM, import_binary<Binary::Min>, reads(2), Scales::Shared},
    {Code::ATAN2, import_binary<Binary::Atan2>, reads(2)},
    {Code::SQUARED_DIFFERENCE, import_squared_difference, reads(2)},
    {Code::ADD_N, import_add_n, reads(Reads::kAny)},
    {Code::STABLEHLO_ADD, import_binary<Binary::Add>, reads(2)},
    {Code::STABLEHLO_MULTIPLY, import_binary<Binary::Mul>, reads(2)},
    {Code::STABLEHLO_MAXIMUM, import_binary<Binary::Max>, reads(2), Scales::Shared},
    {Code::STABLEHLO_MINIMUM, import_binary<Binary::Min>, reads(2), Scales::Shared},

    {Code::ABS, import_unary<Unary::Abs>, reads(1)},
    {Code::NEG, import_unary<Unary::Neg>, reads(1)},
    {Code::SIGN, import_unary<Unary::Sign>, reads(1)},
    {Code::CEIL, import_unary<Unary::Ceil>, reads(1)},
    {Code::FLOOR, import_unary<Unary::Floor>, reads(1)},
    {Code::ROUND, import_unary<Unary::Round>, reads(1)},
    {Code::SQRT, import_unary<Unary::Sqrt>, reads(1)},
    {Code::RSQRT, import_unary<Unary::Rsqrt>, reads(1)},
    {Code::EXP, import_unary<Unary::Exp>, reads(1)},
    {Code::LOG, import_unary<Unary::Log>, reads(1)},
    {Code::SIN, import_unary<Unary::Sin>, reads(1)},
    {Code::COS, import_unary<Unary::Cos>, reads(1)},
    {Code::SQUARE, import_square, reads(1)},

    {Code::RELU, import_activation<Activation::RELU>, reads(1)},
    {Code::RELU6, import_activation<Activation::RELU6>, reads(1)},
    {Code::RELU_N1_TO_1, import_activation<Activation::RELU_N1_TO_1>, reads(1)},
    {Code::RELU_0_TO_1, import_relu_0_to_1, reads(1)},
    {Code::LEAKY_RELU, import_leaky_relu, reads<schema::LeakyReluOptions>(1)},
    {Code::PRELU, import_binary<Binary::PRelu>, reads(2)},
    {Code::ELU, import_elu, reads(1)},
    {Code::GELU, import_gelu, reads<schema::GeluOptions>(1)},
    {Code::TANH, import_unary<Unary::Tanh>, reads(1)},
    {Code::LOGISTIC, import_unary<Unary::Sigmoid>, reads(1)},
    {Code::HARD_SWISH, import_unary<Unary::HardSwish>, reads(1)},

    {Code::EQUAL, import_comparison<Comparison::Equal>, reads(2)},
    {Code::NOT_EQUAL, import_comparison<Comparison::NotEqual>, reads(2)},
    {Code::LESS, import_comparison<Comparison::Less>, reads(2)},
    {Code::LESS_EQUAL, import_comparison<Comparison::LessOrEqual>, reads(2)},
    {Code::GREATER, import_comparison<Comparison::Greater>, reads(2)},
    {Code::GREATER_EQUAL, import_comparison<Comparison::GreaterOrEqual>, reads(2)},
    {Code::LOGICAL_NOT, import_unary<Unary::LogicalNot>, reads(1)},
    {Code::LOGICAL_AND, import_binary<Binary::And>, reads(2)},
    {Code::LOGICAL_OR, import_binary<Binary::Or>, reads(2)},
    {Code::BITWISE_XOR, import_binary<Binary::Xor>, reads(2), Scales::Ignored},
    {Code::RIGHT_SHIFT, import_binary<Binary::ShiftRight>, reads(2), Scales::Ignored},
    {Code::STABLEHLO_AND, import_binary<Binary::And>, reads(2), Scales::Ignored},
    {Code::STABLEHLO_SHIFT_LEFT, import_binary<Binary::ShiftLeft>, reads(2), Scales::Ignored},
    {Code::SELECT, import_select, reads(3), Scales::Ignored},
    {Code::SELECT_V2, import_select_v2, reads(3), Scales::Ignored},

    {Code::CAST, import_cast, reads(1), Scales::Ignored},
    {Code::BITCAST, import_bitcast, reads(1), Scales::Ignored},
    {Code::FAKE_QUANT, import_fake_quant, reads<schema::FakeQuantOptions>(1)},
    {Code::BUCKETIZE, import_bucketize, reads<schema::BucketizeOptions>(1)},
    {Code::DENSIFY, import_conversion, reads(1), Scales::Ignored},
    {Code::QUANTIZE, import_conversion, reads(1), Scales::Converted},
    {Code::DEQUANTIZE, import_conversion, reads(1), Scales::Converted},
};

}  // namespace

Family elementwise_operators() {
  return kElementwiseImporters;
}

}  // namespace tercel::tflite
