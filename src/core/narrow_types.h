#pragma once

// The floats and integers of 8 bits or fewer. No operation computes on them: they are decoded to their
// `widened_type`, in which they are exact.

#include <cstdint>
#include <span>

#include "tercel/data_type.h"

namespace tercel {

int bits_of_narrow(DataType type);

struct NarrowRounding {
  enum class Direction : uint8_t { Nearest, Up, Down };

  /// What is too large becomes the largest finite number, and not infinity or NaN. A type without those always does so.
  bool saturates = true;

  Direction direction =
      Direction::Nearest;  ///< Only for float8_e8m0, which holds powers of 2. Other types round to even.
};

/// `wide` has an element of the widened type for each of the codes.
void decode_narrow(DataType type, std::span<const uint8_t> codes, void* wide);

/// Floats are rounded, and integers wrap.
void encode_narrow(DataType type, const void* wide, std::span<uint8_t> codes, NarrowRounding rounding = {});

}  // namespace tercel
