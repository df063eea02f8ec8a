// Small codes that are packed into words: Pack and Unpack, and DequantizePacked's blocks. They are spelled in core
// operations, so that unpacked weights fold.

#include <bit>

#include "core/arithmetic.h"
#include "core/errors.h"
#include "formats/onnx/element_codes.h"
#include "formats/onnx/operators.h"
#include "graph/axes.h"

namespace tercel::onnx {
namespace {

Value unsigned_scalar(Builder& b, uint64_t value) {
  return b.literal({DataType::UInt64, {}}, &value);
}

/// Each group of codes is one number in base `radix`, and those numbers are a stream of bits that runs through the
/// words.
class CodeStream {
 public:
  CodeStream(Builder& b, const OnnxNode& node, DataType word, int64_t codes)
      : b_(b), word_bits_(8 * static_cast<int64_t>(size_of(word))) {
    const int64_t bits = node.integer("bits", 0);
    const bool has_bits = node.has("bits");
    radix_ = has_bits ? (bits >= 1 && bits <= 8 ? int64_t{1} << bits : 0) : node.integer("radix");
    const int64_t group = has_bits ? 1 : node.integer("group_size");
    if (radix_ < 2 || radix_ > 256 || group < 1 || (has_bits && (node.has("radix") || node.has("group_size")))) {
      invalid("it needs either 'bits' from 1 to 8, or a 'radix' from 2 to 256 and a positive 'group_size'");
    }
    if ((word != DataType::UInt8 && word != DataType::UInt32) || codes < 0) {
      invalid("it has {} codes in {} words, but the words must be uint8 or uint32", codes, to_string(word));
    }
    int64_t power = 1;
    for (; std::ssize(powers_) < group; power = checked_mul(power, radix_)) {
      powers_.push_back(power);
    }
    group_bits_ = static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(power - 1)));
    groups_ = ceil_div(codes, group);
    starts_ = b.mul(b.iota(groups_), b.integers(Shape{group_bits_}));
  }

  int64_t groups() const { return groups_; }
  int64_t group_size() const { return std::ssize(powers_); }
  int64_t words() const { return ceil_div(groups_ * group_bits_, word_bits_); }
  Value radix() const { return unsigned_scalar(b_, radix_); }
  Value powers() const { return b_.cast(b_.integers(powers_), DataType::UInt64); }
  Value group_mask() const { return unsigned_scalar(b_, ~uint64_t{0} >> (64 - group_bits_)); }
  Value word_mask() const { return unsigned_scalar(b_, ~uint64_t{0} >> (64 - word_bits_)); }

  /// The most words that a group has bits in.
  int64_t reach() const {
    return word_bits_ % group_bits_ == 0 ? 1 : ceil_div(group_bits_ + word_bits_ - 1, word_bits_);
  }

  /// For each group, the index of its word number `step`. Where that is past the end, none of its bits are there.
  Value word(int64_t step) const {
    const Value first = b_.div(starts_, b_.integers(Shape{word_bits_}));
    return b_.min(b_.add(first, b_.integers(Shape{step})), b_.integers(Shape{words() - 1}));
  }

  /// Moves bits from their place in that word to their place in the group, or back.
  Value shifted(const Value& x, int64_t step, bool to_group) const {
    const Value offset = b_.binary(BinaryOperation::Mod, starts_, b_.integers(Shape{word_bits_}));
    const Value distance = step == 0 ? offset : b_.sub(b_.integers(Shape{step * word_bits_}), offset);
    return b_.binary((step == 0) == to_group ? BinaryOperation::ShiftRight : BinaryOperation::ShiftLeft, x,
                     b_.cast(distance, DataType::UInt64));
  }

 private:
  Builder& b_;
  int64_t word_bits_;
  int64_t radix_;
  int64_t group_bits_;
  int64_t groups_;
  std::vector<int64_t> powers_;
  Value starts_;  // Each group's first bit.
};

/// Calls `function` on a matrix of uint64 whose rows run along the node's axis, and gives its result the input's other
/// axes.
template <typename Function>
Value along_packed_axis(Builder& b, const OnnxNode& node, DataType type, Function function) {
  const int64_t axis = node.integer("axis", -1);
  const Value x = b.move_axis(node.input_of_rank_at_least(0, 1), axis, -1);
  Shape shape = x.shape();
  const Value rows =
      function(b.cast(b.reshape(x, {extent_product(shape, 0, x.rank() - 1), shape.back()}), DataType::UInt64));
  shape.back() = rows.extent(1);
  return b.move_axis(b.reshape(b.cast(rows, type), shape), -1, axis);
}

Value import_pack(Builder& b, const OnnxNode& node) {
  const DataType word = node.has("output_type") ? to_data_type(node.integer("output_type")) : DataType::UInt8;
  if (node.input(0).type() != DataType::UInt8) {
    invalid("{} must be uint8", node.describe_input(0));
  }
  return along_packed_axis(b, node, word, [&](const Value& codes) {
    const CodeStream stream(b, node, word, codes.extent(1));
    const int64_t rows = codes.extent(0);
    const Value padded =
        b.pad(codes, {.before = {0, 0}, .after = {0, stream.groups() * stream.group_size() - codes.extent(1)}});
    const Value digits = b.mul(b.reshape(padded, {rows, stream.groups(), stream.group_size()}), stream.powers());
    const Value groups = b.reduce(ReduceOperation::Sum, digits, axis_range(2, 3), false);
    Value words = b.full(DataType::UInt64, {rows, stream.words()}, 0);
    for (int64_t step = 0; step < stream.reach() && words.elements() > 0; ++step) {
      const Value bits = b.binary(BinaryOperation::And, stream.shifted(groups, step, false), stream.word_mask());
      words = b.apply(ScatterElementsDescriptor{.axis = 1, .operation = ScatterOperation::Add},
                      {words, b.broadcast(stream.word(step), bits.shape()), bits});
    }
    return words;
  });
}

Value import_unpack(Builder& b, const OnnxNode& node) {
  const int64_t count = b.resolve_integer(node.input(1));
  return along_packed_axis(b, node, DataType::UInt8, [&](const Value& words) {
    const CodeStream stream(b, node, node.input(0).type(), count);
    if (words.extent(1) != stream.words()) {
      invalid("{} codes fill {} words, but {} has {}", count, stream.words(), node.describe_input(0), words.extent(1));
    }
    const int64_t rows = words.extent(0);
    Value groups = b.full(DataType::UInt64, {rows, stream.groups()}, 0);
    for (int64_t step = 0; step < stream.reach() && groups.elements() > 0; ++step) {
      groups = b.binary(BinaryOperation::Or, groups, stream.shifted(b.gather(words, stream.word(step), 1), step, true));
    }
    groups = b.unsqueeze(b.binary(BinaryOperation::And, groups, stream.group_mask()), Shape{2});
    const Value digits = b.binary(BinaryOperation::Mod, b.div(groups, stream.powers()), stream.radix());
    return b.slice(b.reshape(digits, {rows, stream.groups() * stream.group_size()}), 1, 0, count);
  });
}

/// The fields of GGUF's blocks, which are the rows of a matrix of bytes. Each field is [blocks, values].
class Blocks {
 public:
  Blocks(Builder& builder, Value bytes) : b(builder), bytes_(std::move(bytes)) {}

  Value bytes(int64_t first, int64_t count) const { return b.slice(bytes_, 1, first, count); }
  Value real(const Value& x) const { return b.cast(x, DataType::Float32); }
  Value minus(const Value& x, double offset) const { return b.sub(real(x), b.scalar(DataType::Float32, offset)); }

  Value numbers(DataType type, int64_t first, int64_t count = 1) const {
    const Value stored = bytes(first, count * static_cast<int64_t>(size_of(type)));
    return real(b.apply(BitCastDescriptor{.type = type, .shape = {stored.extent(0), count}}, {stored}));
  }

  Value half(int64_t first) const { return numbers(DataType::Float16, first); }

  /// Fields of `bits`, in runs of `run` bytes: the lowest field of each of a run's bytes, then the next, and so on.
  Value fields(int64_t first, int64_t count, int bits, int64_t run) const {
    const int64_t blocks = bytes_.extent(0);
    const Value shifts =
        b.cast(b.mul(b.reshape(b.iota(8 / bits), {8 / bits, 1}), b.integers(Shape{bits})), DataType::UInt8);
    const Value moved =
        b.binary(BinaryOperation::ShiftRight, b.reshape(bytes(first, count), {blocks, count / run, 1, run}), shifts);
    return b.reshape(masked(moved, (1 << bits) - 1), {blocks, count * 8 / bits});
  }

  Value masked(const Value& x, int mask) const { return b.binary(BinaryOperation::And, x, b.scalar_like(x, mask)); }
  Value with_high_bits(const Value& nibbles, const Value& high) const {
    return b.add(nibbles, b.mul(high, b.scalar_like(high, 16)));
  }
  Value looked_up(const Value& codes, std::span<const int64_t> table) const {
    return b.gather(real(b.integers(table)), codes, 0);
  }

  /// Each of the factors serves an equal share of the block.
  Value shared(const Value& factors, int64_t values) const {
    const int64_t blocks = factors.extent(0);
    const Shape spread{blocks, factors.extent(1), values / factors.extent(1)};
    return b.reshape(b.broadcast(b.unsqueeze(factors, Shape{2}), spread), {blocks, values});
  }

  Builder& b;

 private:
  Value bytes_;
};

Value five_bit_codes(const Blocks& k, int64_t first) {
  return k.with_high_bits(k.fields(first + 4, 16, 4, 16), k.fields(first, 4, 1, 1));
}

Value scaled_and_shifted(const Blocks& k, const Value& codes) {
  return k.b.add(k.b.mul(k.half(0), k.real(codes)), k.half(2));
}

/// Q4_K and Q5_K have eight scales and eight minima of 6 bits. The first four of each fill a byte's low bits. The
/// others have a nibble each, and the top bits of those bytes.
Value with_six_bit_scales(const Blocks& k, const Value& codes) {
  const auto factors = [&](int64_t which) {
    const Value low = k.bytes(4 + 4 * which, 4);
    const Value nibbles = k.b.slice(k.fields(12, 4, 4, 4), 1, 4 * which, 4);
    const Value high = k.b.binary(BinaryOperation::ShiftRight, low, k.b.scalar_like(low, 6));
    return k.shared(
        k.b.mul(k.half(2 * which), k.real(k.b.concat({k.masked(low, 63), k.with_high_bits(nibbles, high)}, 1))), 256);
  };
  return k.b.sub(k.b.mul(factors(0), k.real(codes)), factors(1));
}

constexpr int64_t kNonLinearNibbles[] = {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};
constexpr int64_t kDoubledFloat4[] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

Value decode_two_bit_superblocks(const Blocks& k) {
  const Value nibbles = k.real(k.fields(0, 16, 4, 16));
  const auto factors = [&](int64_t which) {
    return k.shared(k.b.mul(k.half(80 + 2 * which), k.b.slice(nibbles, 1, 16 * which, 16)), 256);
  };
  return k.b.sub(k.b.mul(factors(0), k.real(k.fields(16, 64, 2, 32))), factors(1));
}

Value decode_three_bit_superblocks(const Blocks& k) {
  const Value scales = k.minus(k.with_high_bits(k.fields(96, 8, 4, 8), k.fields(104, 4, 2, 4)), 32);
  const Value high = k.fields(0, 32, 1, 32);
  const Value codes = k.b.add(k.fields(32, 64, 2, 32), k.b.mul(high, k.b.scalar_like(high, 4)));
  return k.b.mul(k.shared(k.b.mul(k.half(108), scales), 256), k.minus(codes, 4));
}

Value decode_non_linear_superblocks(const Blocks& k) {
  const Value scales = k.minus(k.with_high_bits(k.fields(4, 4, 4, 1), k.fields(2, 2, 2, 1)), 32);
  return k.b.mul(k.shared(k.b.mul(k.half(0), scales), 256), k.looked_up(k.fields(8, 128, 4, 16), kNonLinearNibbles));
}

struct BlockFormat {
  int64_t values;
  int64_t bytes;
  Value (*decode)(const Blocks& k);
};

BlockFormat block_format(const OnnxNode& node) {
  using K = const Blocks&;
  return node.choice<BlockFormat>(
      "format",
      {{"gguf:q4_0", {32, 18, [](K k) { return k.b.mul(k.half(0), k.minus(k.fields(2, 16, 4, 16), 8)); }}},
       {"gguf:q4_1", {32, 20, [](K k) { return scaled_and_shifted(k, k.fields(4, 16, 4, 16)); }}},
       {"gguf:q5_0", {32, 22, [](K k) { return k.b.mul(k.half(0), k.minus(five_bit_codes(k, 2), 16)); }}},
       {"gguf:q5_1", {32, 24, [](K k) { return scaled_and_shifted(k, five_bit_codes(k, 4)); }}},
       {"gguf:q8_0", {32, 34, [](K k) { return k.b.mul(k.half(0), k.numbers(DataType::Int8, 2, 32)); }}},
       {"gguf:q8_1", {32, 36, [](K k) { return k.b.mul(k.half(0), k.numbers(DataType::Int8, 4, 32)); }}},
       {"gguf:q2_k", {256, 84, decode_two_bit_superblocks}},
       {"gguf:q3_k", {256, 110, decode_three_bit_superblocks}},
       {"gguf:tq2_0", {256, 66, [](K k) { return k.b.mul(k.half(64), k.minus(k.fields(0, 64, 2, 32), 1)); }}},
       {"gguf:iq4_xs", {256, 136, decode_non_linear_superblocks}},
       {"gguf:q4_k", {256, 144, [](K k) { return with_six_bit_scales(k, k.fields(16, 128, 4, 32)); }}},
       {"gguf:q5_k",
        {256, 176,
         [](K k) {
           return with_six_bit_scales(k, k.with_high_bits(k.fields(48, 128, 4, 32), k.fields(16, 32, 1, 32)));
         }}},
       {"gguf:q6_k",
        {256, 210,
         [](K k) {
           const Value codes = k.with_high_bits(k.fields(0, 128, 4, 64), k.fields(128, 64, 2, 32));
           return k.b.mul(k.shared(k.b.mul(k.half(208), k.numbers(DataType::Int8, 192, 16)), 256), k.minus(codes, 32));
         }}},
       {"gguf:q8_k",
        {256, 292, [](K k) { return k.b.mul(k.numbers(DataType::Float32, 0), k.numbers(DataType::Int8, 4, 256)); }}},
       {"gguf:iq4_nl",
        {32, 18, [](K k) { return k.b.mul(k.half(0), k.looked_up(k.fields(2, 16, 4, 16), kNonLinearNibbles)); }}},
       {"gguf:mxfp4", {32, 17, [](K k) {
                         const Value exponent = k.b.cast(k.minus(k.bytes(0, 1), 128), DataType::Float64);
                         const Value half_scale = k.real(k.b.pow(k.b.scalar_like(exponent, 2), exponent));
                         return k.b.mul(half_scale, k.looked_up(k.fields(1, 16, 4, 16), kDoubledFloat4));
                       }}}});
}

Value import_dequantize_packed(Builder& b, const OnnxNode& node) {
  node.string("format");  // It has no default.
  const BlockFormat format = block_format(node);
  const Shape shape(node.integers("shape"));
  const Value x = node.input(0);
  const int64_t blocks = element_count(shape) / format.values;
  const DataType type = node.has("output_dtype") ? to_data_type(node.integer("output_dtype")) : DataType::Float32;
  if (shape.empty() || shape.back() % format.values != 0 ||
      x.info() != TensorInfo{DataType::UInt8, {blocks * format.bytes}} || !is_float(type)) {
    invalid("{} must be the bytes of floats {}, in whole blocks of {} that take {} bytes each", node.describe_input(0),
            to_string(shape), format.values, format.bytes);
  }
  return b.cast(b.reshape(format.decode({b, b.reshape(x, {blocks, format.bytes})}), shape), type);
}

constexpr std::string_view kCodeAttributes = "axis:int bits:int group_size:int radix:int";

constexpr Operator kPackingOperators[] = {
    {"DequantizePacked",
     import_dequantize_packed,
     {.attributes =
          "output_dtype:type shape:ints format:string=gguf:q4_0|gguf:q4_1|gguf:q5_0|gguf:q5_1|gguf:q8_0|gguf:q8_1|"
          "gguf:q2_k|gguf:q3_k|gguf:q4_k|gguf:q5_k|gguf:q6_k|gguf:q8_k|gguf:tq2_0|gguf:iq4_nl|gguf:iq4_xs|gguf:mxfp4"}},
    {"Pack", import_pack, {.attributes = "output_type:type", .shared_attributes = kCodeAttributes}},
    {"Unpack", import_unpack, {.inputs = 2, .attributes = kCodeAttributes}},
};

}  // namespace

std::span<const Operator> packing_operators() {
  return kPackingOperators;
}

}  // namespace tercel::onnx
