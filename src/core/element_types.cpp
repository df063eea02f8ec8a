#include "core/element_types.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "core/errors.h"

namespace tercel {

void detail::refuse_edge_type(DataType type) {
  unsupported("no operation computes on {} tensors", to_string(type));
}

float to_float(Float16 value) {
  const uint32_t sign = (value.bits & 0x8000U) << 16;
  const uint32_t magnitude = value.bits & 0x7FFFU;
  if (magnitude < 0x400) {  // Zero or subnormal; as a float it is normal, so flushing denormals does not lose it.
    return std::bit_cast<float>(sign | std::bit_cast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24F));
  }
  const uint32_t rebias = magnitude >= 0x7C00 ? 255 - 31 : 127 - 15;
  return std::bit_cast<float>(sign | ((magnitude << 13) + (rebias << 23)));
}

float to_float(BFloat16 value) {
  return std::bit_cast<float>(uint32_t{value.bits} << 16);
}

Float16 to_float16(double value) {
  const unsigned sign = std::signbit(value) ? 0x8000 : 0;
  const double magnitude = std::abs(value);
  if (!(magnitude < 65520)) {  // Halfway from the largest half to 2^16.
    return {static_cast<uint16_t>(sign | (std::isnan(value) ? 0x7E00U : 0x7C00U))};
  }
  // Adding a number whose last bit is worth one half-precision step rounds to that step, and leaves the count of
  // steps in the low bits. A carry out of the mantissa runs into the exponent, as it should.
  const int exponent = std::max(static_cast<int>(std::bit_cast<uint64_t>(magnitude) >> 52) - 1023, -14);
  const auto shifter = std::bit_cast<double>(static_cast<uint64_t>(exponent - 10 + 52 + 1023) << 52);
  const auto steps = static_cast<unsigned>(std::bit_cast<uint64_t>(magnitude + shifter) & 0xFFF);
  return {static_cast<uint16_t>(sign | ((static_cast<unsigned>(exponent + 14) << 10) + steps))};
}

BFloat16 to_bfloat16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t rounded = std::isnan(value) ? bits | 0x400000U : bits + 0x7FFF + (bits >> 16 & 1);
  return {static_cast<uint16_t>(rounded >> 16)};
}

bool are_canonical_bools(const void* bytes, size_t count) {
  const auto* first = static_cast<const std::byte*>(bytes);
  // Backwards, which leaves the start in the cache for whatever reads them next.
  using Words = uint64_t __attribute__((vector_size(16)));
  const auto read = [&](size_t vector) {
    Words words;
    std::memcpy(&words, first + count - vector * sizeof(Words), sizeof(Words));
    return words;
  };
  Words lanes{};
  for (; count >= 4 * sizeof(Words); count -= 4 * sizeof(Words)) {
    lanes |= (read(1) | read(2)) | (read(3) | read(4));
  }
  uint64_t bits = lanes[0] | lanes[1];
  while (count > 0) {
    bits |= std::to_integer<uint64_t>(first[--count]);
  }
  return (bits & ~uint64_t{0x0101'0101'0101'0101}) == 0;
}

namespace {

/// `to_float16` on vectors, with no branches: a float16 session narrows all of a model's weights as it starts.
void narrow_to_float16(const float* source, Float16* target, int64_t count) {
  constexpr int kLanes = 4;
  using Floats = float __attribute__((vector_size(4 * kLanes)));
  using Ints = int32_t __attribute__((vector_size(4 * kLanes)));
  using Halves = uint16_t __attribute__((vector_size(2 * kLanes)));
  const auto bits_of = [](float value) { return std::bit_cast<int32_t>(value); };
  int64_t index = 0;
  for (; index + kLanes <= count; index += kLanes) {
    Ints bits;
    std::memcpy(&bits, source + index, sizeof bits);
    const Ints magnitude = bits & 0x7FFFFFFF;
    const Ints bounded = magnitude < bits_of(0x1p16F) ? magnitude : bits_of(0x1p16F);  // That one becomes infinity.
    // Just under half of the last place that is kept, or exactly half if that place is odd.
    const Ints normal = (bounded - ((127 - 15) << 23) + 0xFFF + (bounded >> 13 & 1)) >> 13;
    // The last place of 0.5 is worth 2^-24, the step of float16's denormals.
    const Ints denormal = std::bit_cast<Ints>(std::bit_cast<Floats>(bounded) + 0.5F) - bits_of(0.5F);
    const Ints quiet_nan = (magnitude > bits_of(std::numeric_limits<float>::infinity())) & 0x200;
    const Ints half = (bounded < bits_of(kLeastNormalFloat16) ? denormal : normal) | quiet_nan | (bits >> 16 & 0x8000);
    const auto halves = __builtin_convertvector(half, Halves);
    std::memcpy(static_cast<void*>(target + index), &halves, sizeof halves);
  }
  std::transform(source + index, source + count, target + index, convert<Float16, float>);
}

}  // namespace

void convert_elements(DataType from, const void* source, DataType to, void* target, int64_t count) {
  if (from == DataType::Float32 && to == DataType::Float16) {
    narrow_to_float16(static_cast<const float*>(source), static_cast<Float16*>(target), count);
    return;
  }
  visit_type(from, [&]<typename From>(From) {
    visit_type(to, [&]<typename To>(To) {
      // A bool from outside may be any byte.
      using Stored = std::conditional_t<std::is_same_v<From, bool>, uint8_t, From>;
      std::transform(static_cast<const Stored*>(source), static_cast<const Stored*>(source) + count,
                     static_cast<To*>(target), [](Stored value) { return convert<To>(convert<From>(value)); });
    });
  });
}

}  // namespace tercel
