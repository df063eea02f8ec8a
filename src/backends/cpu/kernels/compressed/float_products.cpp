// Compressed weights under float32 arithmetic. These kernels take every kind of weights, and rows that were rounded
// too, as the reals that those stand for.

#include "backends/cpu/kernels/compressed/compressed_tiles.h"

namespace tercel::cpu::TERCEL_SET {
namespace {

using namespace compressed;

struct FloatProduct {
  using Sum = Vec;
  static constexpr NumberType kInput = kFloat32;
  static constexpr int kFieldTypes = k2BitFields | k4BitFields | k8BitFields | kFloat16Fields | kBfloat16Fields;
  static constexpr int kMostSegmentDepth = 128;
  static constexpr int kSteps = kChunkDepth;
  static constexpr int kChains = kRegisters / 8;
  static constexpr double kStepTime = 1;
  static constexpr double kUnpackTime = 2;

  /// A field is converted where it lies, and the multiply-add that takes off the zero point also undoes its place:
  /// float(word & 0x0f00) / 256 - zero_point. Both halves of a word use the same few constants.
  template <FieldType Fields>
  [[gnu::always_inline]] static Vec unpack(const uint8_t* chunk, int step, int vector, Vec zero_point) {
    const uint16_t* halves = reinterpret_cast<const uint16_t*>(chunk) + step * kColumns + vector * kLanes;
    if constexpr (Fields == kFloat16Fields) {
      return from_halves(halves);
    } else if constexpr (Fields == kBfloat16Fields) {
      return from_bits(__builtin_bit_cast(Bits, widen(halves)) << 16);
    } else {
      constexpr int kQuadsInWord = 8 / Fields;
      const int quad = step / 4;
      const int place = step % 2 * 8 + quad % kQuadsInWord * Fields;
      const Bits half = load_vector<Bits>(chunk, quad / kQuadsInWord * kVectors + vector) >> step % 4 / 2 * 16;
      const Vec field = to_floats(__builtin_bit_cast(Ints, half & ((1U << Fields) - 1) << place));
      return place == 0 ? field - zero_point : fma(field, splat(1.0F / static_cast<float>(1 << place)), -zero_point);
    }
  }

  static Vec start(const StagedSegment*) { return Vec{}; }

  template <int Step, typename Run>
  static Vec add(Vec sum, Run run, Vec weights) {
    return fma<Step>(run, weights, sum);
  }

  static Vec total(Vec sum, const StagedSegment*) { return sum; }
};

}  // namespace

constinit const CompressedKernel kCompressedFloatProducts[] = {
    record_of<FloatProduct, 1, Unpacking::InRegisters>("float32"),
    record_of<FloatProduct, kFewRows, Unpacking::InRegisters>("float32"),
    record_of<FloatProduct, kManyRows, Unpacking::Once>("float32"),
    {},
};

}  // namespace tercel::cpu::TERCEL_SET
