#pragma once

#include "backends/cpu/kernels/compressed/compressed_tiles.h"

namespace tercel::cpu::TERCEL_SET::compressed {

/// What the products of four or more bytes in one instruction share. On x86 the weights are the unsigned operand. Arm
/// wants both signed, which fields of fewer than 8 bits are already.
struct ByteOperands : IntegerSums {
  static constexpr NumberType kInput = kInt8;
  static constexpr int kFieldTypes = k2BitFields | k4BitFields | k8BitFields;
  static constexpr int kMostSegmentDepth = 512;  // Such a sum of bytes converts to a float exactly.
  static constexpr int kSteps = 4;
  static constexpr int kByteBias = kSignedBytes ? 128 : 0;
  static constexpr double kUnpackTime = 1.5;

  template <FieldType Fields>
  [[gnu::always_inline]] static Ints unpack(const uint8_t* chunk, int step, int vector, Vec) {
    constexpr auto kFlips = static_cast<int32_t>(Fields == k8BitFields ? kByteBias * 0x01010101U : 0);
    return load_quad<Fields>(chunk, step, vector) ^ kFlips;
  }
};

}  // namespace tercel::cpu::TERCEL_SET::compressed
