// Compressed weights times rounded rows, on processors that have no dot product of four bytes. Each instruction here
// adds two products.

#include "backends/cpu/kernels/compressed/compressed_tiles.h"

namespace tercel::cpu::TERCEL_SET {
namespace {

using namespace compressed;

/// The vpmaddubsw path, for fields of at most 4 bits. A pair of products is at most 2 * 15 * 128 in size, so nothing
/// saturates, and the 16-bit halves of a lane can add up eight steps before they are widened.
struct BytePairProduct {
  using Sum = Ints;
  static constexpr NumberType kInput = kInt8;
  static constexpr int kFieldTypes = k2BitFields | k4BitFields;
  static constexpr int kMostSegmentDepth = 32;
  static constexpr int kSteps = 4;
  static constexpr int kChains = 1;
#ifdef TERCEL_HAS_MADDUBS
  static constexpr double kStepTime = 2;
#else
  static constexpr double kStepTime = 4;
#endif
  static constexpr double kUnpackTime = 1.5;

  template <FieldType Fields>
  [[gnu::always_inline]] static Ints unpack(const uint8_t* chunk, int step, int vector, Vec) {
    return load_quad<Fields>(chunk, step, vector);
  }

  static Ints start(const StagedSegment*) {
    return Ints{};
  }

  template <int Step, typename Run>
  static Ints add(Ints sum, Run run, Ints weights) {
    return add_byte_pairs(sum, weights, Ints{} + run[Step]);
  }

  static Vec total(Ints sum, const StagedSegment* segment) {
    return to_floats(sum_of_halves(sum) + segment->offset);
  }
};

/// The same, with int32 sums as well, so that a segment can be long. A tall tile has no registers for those, and so
/// gains only where blocks are long too.
struct LongBytePairProduct : BytePairProduct {
  static constexpr int kNarrowChunks = BytePairProduct::kMostSegmentDepth / kChunkDepth;
  static constexpr int kMostSegmentDepth = 512;
  static constexpr double kStepTime = BytePairProduct::kStepTime + 0.25;
  static constexpr auto start = IntegerSums::start;
  static constexpr auto total = IntegerSums::total;
};

#ifdef TERCEL_HAS_MADDUBS
/// vpmaddwd, for 8-bit fields. The even bytes of a word make one step and the odd ones the next, which is the order in
/// which rows of int16 are staged.
struct ShortPairProduct : IntegerSums {
  static constexpr NumberType kInput = kInt16;
  static constexpr int kFieldTypes = k8BitFields;
  static constexpr int kMostSegmentDepth = 256;
  static constexpr int kSteps = 8;
  static constexpr int kChains = 2;
  static constexpr double kStepTime = 2;
  static constexpr double kUnpackTime = 1;

  template <FieldType Fields>
  [[gnu::always_inline]] static Ints unpack(const uint8_t* chunk, int step, int vector, Vec) {
    using Shorts = VectorOf<uint16_t, 2 * kLanes>;
    const Shorts pairs = load_vector<Shorts>(chunk, step / 2 * kVectors + vector);
    return __builtin_bit_cast(Ints, step % 2 == 0 ? pairs & 0xff : pairs >> 8);
  }

  template <int Step, typename Run>
  static Ints add(Ints sum, Run run, Ints weights) {
    return dot_shorts<Step>(sum, run, weights);
  }
};
#endif

}  // namespace

constinit const CompressedKernel kCompressedPairProducts[] = {
    record_of<LongBytePairProduct, 1, Unpacking::InRegisters>("byte_pairs"),
#ifdef TERCEL_HAS_MADDUBS
    record_of<BytePairProduct, kFewRows, Unpacking::InRegisters>("byte_pairs"),
    record_of<BytePairProduct, kManyRows, Unpacking::Once>("byte_pairs"),
    record_of<LongBytePairProduct, kManyRows, Unpacking::Once>("byte_pairs"),
    record_of<ShortPairProduct, 1, Unpacking::InRegisters>("short_pairs"),
    record_of<ShortPairProduct, kFewRows, Unpacking::InRegisters>("short_pairs"),
    record_of<ShortPairProduct, kManyRows, Unpacking::Once>("short_pairs"),
#endif
    {},
};

}  // namespace tercel::cpu::TERCEL_SET
