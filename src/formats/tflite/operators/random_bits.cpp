// The counter-based generators of Salmon et al., "Parallel random numbers: as easy as 1, 2, 3" (2011). Their state is
// an operand, so their bits are defined exactly. Each 32-bit word is a tensor, with one element for each counter.

#include <array>

#include "core/arithmetic.h"
#include "core/errors.h"
#include "formats/tflite/operators.h"

namespace tercel::tflite {
namespace {

using Words = std::vector<Value>;

Value word(Builder& b, uint32_t value) {
  return b.scalar(DataType::UInt32, value);
}

Value exclusive_or(Builder& b, const Value& x, const Value& y) {
  return b.binary(BinaryOperation::Xor, x, y);
}

/// The low word of a uint64, and the high.
Words halves(Builder& b, const Value& wide) {
  return {b.cast(wide, DataType::UInt32),
          b.cast(b.binary(BinaryOperation::ShiftRight, wide, b.scalar_like(wide, 32)), DataType::UInt32)};
}

/// Threefry-2x32, with 20 rounds.
Words threefry(Builder& b, Words key, Words x) {
  constexpr std::array<uint32_t, 8> kRotations{13, 15, 26, 6, 17, 29, 16, 24};
  constexpr uint32_t kParity = 0x1BD11BDA;
  key.push_back(exclusive_or(b, exclusive_or(b, key[0], key[1]), word(b, kParity)));
  const auto add_key = [&](uint32_t turn) {
    x = {b.add(x[0], key[turn % 3]), b.add(x[1], b.add(key[(turn + 1) % 3], word(b, turn)))};
  };
  for (uint32_t round = 0; round < 20; ++round) {
    if (round % 4 == 0) {
      add_key(round / 4);
    }
    const uint32_t bits = kRotations[round % kRotations.size()];
    const Value rotated = exclusive_or(b, b.binary(BinaryOperation::ShiftLeft, x[1], word(b, bits)),
                                       b.binary(BinaryOperation::ShiftRight, x[1], word(b, 32 - bits)));
    x[0] = b.add(x[0], x[1]);
    x[1] = exclusive_or(b, rotated, x[0]);
  }
  add_key(5);
  return x;
}

/// Philox-4x32, with 10 rounds.
Words philox(Builder& b, Words key, Words x) {
  const auto product = [&](const Value& factor, uint32_t multiplier) {
    return halves(b, b.mul(b.cast(factor, DataType::UInt64), b.scalar(DataType::UInt64, multiplier)));
  };
  for (int round = 0; round < 10; ++round) {
    const Words first = product(x[0], 0xD2511F53);
    const Words second = product(x[2], 0xCD9E8D57);
    x = {exclusive_or(b, exclusive_or(b, second[1], x[1]), key[0]), second[0],
         exclusive_or(b, exclusive_or(b, first[1], x[3]), key[1]), first[0]};
    key = {b.add(key[0], word(b, 0x9E3779B9)), b.add(key[1], word(b, 0xBB67AE85))};
  }
  return x;
}

/// The state is a key and a counter. Philox's counter has an upper half too: a third element, or else the key.
std::vector<Value> import_rng_bit_generator(Builder& b, const TfliteNode& node) {
  const bool is_threefry =
      node.options<schema::StablehloRngBitGeneratorOptions>().algorithm() == schema::RngAlgorithm::THREEFRY;
  const Value& state = node.input(0, 1);
  const TensorInfo output{node.output_type(1), declared_shape(node.output_tensor(1))};
  if (state.type() != DataType::UInt64 || state.elements() < 2 || state.elements() > (is_threefry ? 2 : 3) ||
      !is_integer(output.type) || size_of(output.type) < sizeof(uint32_t)) {
    invalid(
        "the state is {} and the output {}, but they must be 2 uint64 (or 3, for Philox) and 32- or 64-bit integers",
        to_string(state.info()), to_string(output));
  }
  const auto element = [&](int64_t index) { return b.slice(state, 0, index, 1); };
  const auto word_count = static_cast<int64_t>(output.bytes() / sizeof(uint32_t));
  const int64_t count = ceil_div(word_count, is_threefry ? 2 : 4);
  Words words = halves(b, b.add(element(1), b.cast(b.iota(count), DataType::UInt64)));
  if (!is_threefry) {
    std::ranges::move(halves(b, element(2 % state.elements())), std::back_inserter(words));
  }
  words = (is_threefry ? threefry : philox)(b, halves(b, element(0)), std::move(words));
  for (Value& column : words) {
    column = b.reshape(column, {count, 1});
  }
  const Value stream = b.reshape(b.concat(words, 1), {count * std::ssize(words)});
  const std::array<int64_t, 3> steps{0, count, 0};
  return {b.add(state, b.cast(b.integers(std::span(steps).first(state.elements())), DataType::UInt64)),
          b.apply(BitCastDescriptor{.type = output.type, .shape = output.shape}, {b.slice(stream, 0, 0, word_count)})};
}

constexpr OperatorImporter kRandomBitImporters[] = {
    {Code::STABLEHLO_RNG_BIT_GENERATOR, import_rng_bit_generator, reads<schema::StablehloRngBitGeneratorOptions>(1, 2),
     Scales::Ignored},
};

}  // namespace

Family random_bit_operators() {
  return kRandomBitImporters;
}

}  // namespace tercel::tflite
