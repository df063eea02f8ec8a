#include "core/narrow_types.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

namespace tercel {
namespace {

/// How a float format writes what is not a finite number.
enum class Specials : uint8_t {
  Ieee,            ///< The largest exponent is for infinity and NaN.
  LargestIsNan,    ///< "fn": there is no infinity, and NaN has every bit of its magnitude set.
  MinusZeroIsNan,  ///< "fnuz"
  None,
};

struct NarrowFormat {
  DataType type;
  int bits;
  int mantissa_bits = 0;
  int bias = 0;
  Specials specials = Specials::None;

  unsigned sign_bit() const { return 1U << (bits - 1); }

  unsigned largest_code() const {
    const unsigned reserved = specials == Specials::Ieee           ? 1U << mantissa_bits
                              : specials == Specials::LargestIsNan ? 1
                                                                   : 0;
    return sign_bit() - 1 - reserved;
  }
};

constexpr NarrowFormat kNarrowFormats[] = {
    {DataType::Float8E4M3FN, 8, 3, 7, Specials::LargestIsNan},
    {DataType::Float8E4M3FNUZ, 8, 3, 8, Specials::MinusZeroIsNan},
    {DataType::Float8E5M2, 8, 2, 15, Specials::Ieee},
    {DataType::Float8E5M2FNUZ, 8, 2, 16, Specials::MinusZeroIsNan},
    {DataType::Float8E8M0, 8},
    {DataType::Float6E2M3, 6, 3, 1},
    {DataType::Float6E3M2, 6, 2, 3},
    {DataType::Float4E2M1, 4, 1, 1},
    {DataType::Int4, 4},
    {DataType::UInt4, 4},
    {DataType::Int2, 2},
    {DataType::UInt2, 2},
};

// float8_e8m0 is an exponent alone: 2^(code - 127), with no sign and no zero.
constexpr int kPowerBias = 127;
constexpr unsigned kPowerNan = 255;

const NarrowFormat& format_of(DataType type) {
  return *std::ranges::find(kNarrowFormats, type, &NarrowFormat::type);
}

float decode_float(const NarrowFormat& format, unsigned code) {
  constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
  if (format.type == DataType::Float8E8M0) {
    return code == kPowerNan ? kNan : std::ldexp(1.0F, static_cast<int>(code) - kPowerBias);
  }
  const unsigned magnitude = code & (format.sign_bit() - 1);
  const float sign = (code & format.sign_bit()) != 0 ? -1 : 1;
  if (format.specials == Specials::MinusZeroIsNan && code == format.sign_bit()) {
    return kNan;
  }
  if (magnitude > format.largest_code()) {
    const bool is_infinite = format.specials == Specials::Ieee && magnitude == format.largest_code() + 1;
    return std::copysign(is_infinite ? std::numeric_limits<float>::infinity() : kNan, sign);
  }
  // Subnormal numbers have the scale of the exponent 1, and no leading bit.
  const unsigned exponent = std::max(magnitude >> format.mantissa_bits, 1U);
  const unsigned steps = magnitude - ((exponent - 1) << format.mantissa_bits);
  return sign * std::ldexp(static_cast<float>(steps), static_cast<int>(exponent) - format.bias - format.mantissa_bits);
}

unsigned encode_power(float value, NarrowRounding rounding) {
  const float size = std::abs(value);
  if (std::isnan(value)) {
    return kPowerNan;
  }
  if (size < 0x1p-127F || size > 0x1p127F) {
    return !rounding.saturates ? kPowerNan : size < 1 ? 0 : kPowerNan - 1;
  }
  const int exponent = std::ilogb(size);
  const float fraction = std::ldexp(size, -exponent);
  const bool rises = rounding.direction == NarrowRounding::Direction::Up
                         ? fraction > 1
                         : rounding.direction == NarrowRounding::Direction::Nearest && fraction >= 1.5F;
  return static_cast<unsigned>(exponent + kPowerBias + (rises ? 1 : 0));
}

unsigned encode_float(const NarrowFormat& format, float value, NarrowRounding rounding) {
  if (format.type == DataType::Float8E8M0) {
    return encode_power(value, rounding);
  }
  const unsigned sign = std::signbit(value) ? format.sign_bit() : 0;
  const bool has_one_zero = format.specials == Specials::MinusZeroIsNan;
  const unsigned nan =
      has_one_zero || format.specials == Specials::None ? format.sign_bit() : sign | (format.sign_bit() - 1);
  if (std::isnan(value)) {
    return nan;
  }
  // A count of steps that rounds up to the next power of 2 carries into the exponent, as it should.
  const float size = std::clamp(std::abs(value), 0x1p-100F, 0x1p100F);
  const int exponent = std::max(std::ilogb(size), 1 - format.bias);
  const auto steps = static_cast<unsigned>(std::nearbyint(std::ldexp(size, format.mantissa_bits - exponent)));
  const unsigned magnitude = (static_cast<unsigned>(exponent + format.bias - 1) << format.mantissa_bits) + steps;
  if (magnitude <= format.largest_code()) {
    return magnitude == 0 && has_one_zero ? 0 : sign | magnitude;
  }
  if (rounding.saturates || format.specials == Specials::None) {
    return sign | format.largest_code();
  }
  return format.specials == Specials::Ieee ? sign | (format.largest_code() + 1) : nan;
}

}  // namespace

int bits_of_narrow(DataType type) {
  return format_of(type).bits;
}

void decode_narrow(DataType type, std::span<const uint8_t> codes, void* wide) {
  const NarrowFormat& format = format_of(type);
  const unsigned mask = 2 * format.sign_bit() - 1;
  if (widened_type(type) != DataType::Float32) {
    const unsigned sign = widened_type(type) == DataType::Int8 ? format.sign_bit() : 0;
    std::ranges::transform(codes, static_cast<uint8_t*>(wide),
                           [=](uint8_t code) { return static_cast<uint8_t>(((code & mask) ^ sign) - sign); });
    return;
  }
  std::array<float, 256> values{};
  for (unsigned code = 0; code <= mask; ++code) {
    values[code] = decode_float(format, code);
  }
  std::ranges::transform(codes, static_cast<float*>(wide), [&](uint8_t code) { return values[code & mask]; });
}

void encode_narrow(DataType type, const void* wide, std::span<uint8_t> codes, NarrowRounding rounding) {
  const NarrowFormat& format = format_of(type);
  const bool is_real = widened_type(type) == DataType::Float32;
  for (size_t index = 0; index < codes.size(); ++index) {
    codes[index] =
        static_cast<uint8_t>(is_real ? encode_float(format, static_cast<const float*>(wide)[index], rounding)
                                     : static_cast<const uint8_t*>(wide)[index] & (2 * format.sign_bit() - 1));
  }
}

}  // namespace tercel
