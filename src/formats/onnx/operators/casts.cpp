// Casts, which may be to and from strings and the narrow types.

#include "formats/onnx/operators/casts.h"

#include <charconv>
#include <cmath>
#include <cstdlib>

#include "core/aligned_memory.h"
#include "core/cancellation.h"
#include "core/element_types.h"
#include "core/errors.h"
#include "core/string_table.h"
#include "formats/onnx/element_codes.h"
#include "formats/onnx/operators.h"
#include "graph/custom_node.h"

namespace tercel::onnx {
namespace {

/// The type that holds every value of `type` in text.
DataType widest_like(DataType type) {
  return is_float(widened_type(type)) ? DataType::Float64 : type == DataType::UInt64 ? type : DataType::Int64;
}

/// Applies `function` to each element, on the host.
template <typename From, typename To, typename Function>
Value map_elements(Builder& b, const Value& x, Function function) {
  const auto compute = [function](std::span<const Tensor> in, std::span<const Tensor> out) {
    CancellationPoll poll;
    std::ranges::transform(in[0].values<From>(), out[0].mutable_values<To>().begin(), [&](From value) {
      poll.advance(16);
      return function(value);
    });
  };
  return apply_on_host(b, {b.cast(x, kDataTypeOf<From>)}, {{{kDataTypeOf<To>, x.shape()}}, compute})[0];
}

/// Floats get eight digits, as in ONNX Runtime.
template <typename T>
int64_t number_as_string(T value) {
  if constexpr (std::is_floating_point_v<T>) {
    return current_strings().intern(std::isnan(value)   ? "NaN"
                                    : std::isinf(value) ? (value < 0 ? "-INF" : "INF")
                                                        : text("{:.8g}", value));
  } else {
    return current_strings().intern(std::to_string(value));
  }
}

/// An integer may be written as a float, and is then truncated.
template <typename T>
T string_as_number(int64_t number) {
  const std::string_view string = current_strings().at(number);
  constexpr std::string_view kBlanks = " \t\r\n";
  std::string_view digits = string.substr(0, string.find_last_not_of(kBlanks) + 1);
  digits.remove_prefix(std::min(digits.find_first_not_of(kBlanks), digits.size()));
  digits.remove_prefix(digits.starts_with('+') && !digits.starts_with("+-") ? 1 : 0);
  const auto parses = [&](auto& value) {
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
    return error == std::errc() && end == digits.data() + digits.size();
  };
  if (T exact{}; parses(exact)) {
    return exact;
  }
  double real = 0;
  if (!parses(real)) {
    fail(ErrorKind::InvalidArgument, "the string {} is not a number that float64 holds", quote(string.substr(0, 100)));
  }
  return convert<T>(real);
}

Value round_to_narrow(Builder& b, const Value& x, DataType type, NarrowRounding rounding) {
  if (widened_type(type) == DataType::Float32) {
    const auto compute = [type, rounding](std::span<const Tensor> in, std::span<const Tensor> out) {
      MeteredVector<uint8_t> codes(in[0].values<float>().size());
      encode_narrow(type, in[0].data(), codes, rounding);
      decode_narrow(type, codes, out[0].mutable_data());
    };
    return apply_on_host(b, {b.cast(x, DataType::Float32)}, {{{DataType::Float32, x.shape()}}, compute})[0];
  }
  const int values = 1 << bits_of_narrow(type);
  const int least = widened_type(type) == DataType::Int8 ? -values / 2 : 0;
  Value integers = b.cast(x, is_float(x.type()) ? DataType::Int64 : DataType::Int32);
  if (is_float(x.type())) {
    // The standard leaves a float that is out of range undefined, and its tests expect 0.
    const Value held =
        b.min(b.max(integers, b.scalar_like(integers, least)), b.scalar_like(integers, least + values - 1));
    integers = b.select(b.compare(ComparisonOperation::Equal, held, integers), held, b.scalar_like(held, 0));
  }
  // The high bits are dropped, and the highest that is left is extended as the sign.
  const Value sign = b.scalar_like(integers, -least);
  const Value low = b.binary(BinaryOperation::And, integers, b.scalar_like(integers, values - 1));
  return b.cast(b.sub(b.binary(BinaryOperation::Xor, low, sign), sign), widened_type(type));
}

NarrowRounding rounding_of(const OnnxNode& node) {
  using enum NarrowRounding::Direction;
  return {node.flag("saturate", true),
          node.choice<NarrowRounding::Direction>("round_mode", {{"up", Up}, {"down", Down}, {"nearest", Nearest}})};
}

Value cast_input(Builder& b, const OnnxNode& node, DataType type) {
  node.stored_input(0);
  return cast_to(b, node.operand(0), type, rounding_of(node));
}

Value import_cast(Builder& b, const OnnxNode& node) {
  return cast_input(b, node, to_data_type(node.integer("to")));
}

Operands import_cast_by_name(Builder& b, const OnnxNode& node) {
  const DataType type = to_data_type(node.string("to"));
  return {Operand::of_type(cast_input(b, node, type), type)};
}

Value import_cast_like(Builder& b, const OnnxNode& node) {
  return cast_input(b, node, node.operand(1).declared_type.value_or(node.stored_input(1).type()));
}

/// To or from a narrow type, whose codes are bytes.
Value reinterpret_bytes(Builder& b, const Value& x, DataType from, DataType to) {
  const auto fills_a_byte = [](DataType type) {
    return is_narrow(type) ? bits_of_narrow(type) == 8 : size_of(type) == 1;
  };
  if (!fills_a_byte(from) || !fills_a_byte(to) || to == DataType::Bool) {
    unsupported("the bits of {} cannot be read as {}", to_string(from), to_string(to));
  }
  const auto compute = [from, to](std::span<const Tensor> in, std::span<const Tensor> out) {
    const Tensor codes = in[0].cast(from);
    const Tensor wide = Tensor::borrow(to, codes.shape(), codes.data()).cast(out[0].type());
    std::copy_n(static_cast<const std::byte*>(wide.data()), wide.byte_size(),
                static_cast<std::byte*>(out[0].mutable_data()));
  };
  return apply_on_host(b, {x}, {{{widened_type(to), x.shape()}}, compute})[0];
}

Value import_bit_cast(Builder& b, const OnnxNode& node) {
  const DataType type = to_data_type(node.integer("to"));
  if (const DataType from = node.operand(0).type().value_or(type); is_edge_type(from) || is_edge_type(type)) {
    return reinterpret_bytes(b, node.stored_input(0), from, type);
  }
  const Value x = node.declared_input(0);
  const BitCastDescriptor cast{.type = type == DataType::Bool ? DataType::UInt8 : type, .shape = x.shape()};
  return b.cast(b.apply(cast, {x}), type);
}

constexpr std::string_view kRoundingAttributes = "round_mode:string=up|down|nearest saturate:flag";

constexpr Operator kCastOperators[] = {
    {"BitCast", import_bit_cast, {.attributes = "to:type"}},
    {"Cast",
     import_cast,
     {.attributes = "to:type", .shared_attributes = kRoundingAttributes, .elements = Elements::Known}},
    {"Cast", import_cast_by_name, {.until = 5, .attributes = "to:string", .elements = Elements::Known}},
    {"CastLike",
     import_cast_like,
     {.inputs = 2, .attributes = kRoundingAttributes, .typed_like = 1, .elements = Elements::Known}},
};

}  // namespace

Value cast_to(Builder& b, const Operand& x, DataType type, NarrowRounding rounding) {
  const DataType from = x.type().value();
  if (from == type && is_edge_type(type)) {
    return x.tensor;
  }
  if (type == DataType::String) {
    const DataType wide = widest_like(from);
    return wide == DataType::Float64 ? map_elements<double, int64_t>(b, x.tensor, number_as_string<double>)
           : wide == DataType::Int64 ? map_elements<int64_t, int64_t>(b, x.tensor, number_as_string<int64_t>)
                                     : map_elements<uint64_t, int64_t>(b, x.tensor, number_as_string<uint64_t>);
  }
  Value numbers = x.tensor;
  if (from == DataType::String) {
    const DataType wide = widest_like(type);
    numbers = wide == DataType::Float64 ? map_elements<int64_t, double>(b, numbers, string_as_number<double>)
              : wide == DataType::Int64 ? map_elements<int64_t, int64_t>(b, numbers, string_as_number<int64_t>)
                                        : map_elements<int64_t, uint64_t>(b, numbers, string_as_number<uint64_t>);
  }
  return is_narrow(type) ? round_to_narrow(b, numbers, type, rounding) : b.cast(numbers, type);
}

std::span<const Operator> cast_operators() {
  return kCastOperators;
}

}  // namespace tercel::onnx
