// Compressed weights times rounded rows, with a dot product of bytes: `vpdpbusd` (VNNI), `sdot` (Arm's dot product) or
// `smmla` (i8mm).

#include "backends/cpu/kernels/compressed/byte_products.h"

namespace tercel::cpu::TERCEL_SET {
namespace {

using namespace compressed;

struct LaneProduct : ByteOperands {
  static constexpr int kChains = 2;
  static constexpr double kStepTime = 1;

#ifdef __ARM_FEATURE_DOTPROD
  template <int Step, typename Run>
  static Ints add(Ints sum, Run run, Ints weights) {
    return dot_bytes<Step>(sum, run, weights);
  }
#else
  [[maybe_unused]] static constexpr bool kReadsPackedBytes = true;

  template <int Step>
  static Ints add(Ints sum, const int32_t* run, Ints weights) {
    return dot_quads(sum, weights, Ints{} + run[Step]);
  }
#endif
};

#ifdef __ARM_FEATURE_MATMUL_INT8
/// `smmla` multiplies two rows by two columns, eight deep. Staging puts such a pair of rows in one vector, and
/// unpacking does the same for the columns.
struct BlockProduct : ByteOperands {
  static constexpr int kRun = 8;
  static constexpr double kStepTime = 0.5;

  template <FieldType Fields>
  [[gnu::always_inline]] static Ints unpack(const uint8_t* chunk, int step, int vector, Vec) {
    const Ints first = ByteOperands::unpack<Fields>(chunk, step / 2 * 2, step % 2, Vec{});
    const Ints second = ByteOperands::unpack<Fields>(chunk, step / 2 * 2 + 1, step % 2, Vec{});
    return vector == 0 ? __builtin_shufflevector(first, second, 0, 4, 1, 5)
                       : __builtin_shufflevector(first, second, 2, 6, 3, 7);
  }

  static void add_segment(const PanelPass& pass, const DepthSegment& segment, const StagedSegment* rows, TileCursor& at,
                          Totals* totals) {
    constexpr int kRowPairs = kManyRows / 2;
    constexpr int kColumnPairs = kColumns / 2;
    Ints blocks[kRowPairs][kColumnPairs];
    for_each_sum(blocks, [&](Ints& block, int pair, int) {
      block = __builtin_shufflevector(start(rows + 2 * pair), start(rows + 2 * pair + 1), 0, 1, 4, 5);
    });
    for (int chunk = 0; chunk < segment.chunks; ++chunk) {
      at.prefetch_next_pass();
      TERCEL_UNROLL
      for (int run = 0; run < kChunkDepth / kRun; ++run) {
        for_each_sum(blocks, [&](Ints& block, int pair, int columns) {
          block = multiply_blocks(block, load_vector<Ints>(at.values, pair), load_vector<Ints>(at.weights, columns));
        });
        at.values += kRowPairs * sizeof(Ints);
        at.weights += kColumnPairs * sizeof(Ints);
      }
    }
    Vec sums[kManyRows][kVectors];
    for_each_sum(sums, [&](Vec& sum, int row, int vector) {
      const Ints left = blocks[row / 2][2 * vector];
      const Ints right = blocks[row / 2][2 * vector + 1];
      sum = to_floats(row % 2 == 0 ? __builtin_shufflevector(left, right, 0, 1, 4, 5)
                                   : __builtin_shufflevector(left, right, 2, 3, 6, 7));
    });
    add_integer_sums(sums, pass, segment, rows, totals);
  }
};

constexpr CompressedKernel for_many_rows() {
  CompressedKernel kernel = record_of<BlockProduct, kManyRows, Unpacking::Once>("byte_blocks");
  kernel.run = BlockProduct::kRun;
  return kernel;
}
#else
constexpr CompressedKernel for_many_rows() {
  return record_of<LaneProduct, kManyRows, Unpacking::Once>("byte_dot");
}
#endif

}  // namespace

extern constinit const CompressedKernel kCompressedByteProducts[] = {
    record_of<LaneProduct, 1, Unpacking::InRegisters>("byte_dot"),
    record_of<LaneProduct, kFewRows, Unpacking::InRegisters>("byte_dot"),
    for_many_rows(),
#ifdef __AVX512F__
    record_of<LaneProduct, 6, Unpacking::Once>("byte_dot"),  // The tallest that holds its totals.
#endif
    {},
};

}  // namespace tercel::cpu::TERCEL_SET
