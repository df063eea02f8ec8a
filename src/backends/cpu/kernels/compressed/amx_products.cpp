// Compressed weights times rounded rows, in AMX tiles. Four tiles hold 32 x 32 sums, which reach their scales only
// through memory, so this pays where blocks are long.

#include "backends/cpu/kernels/compressed/byte_products.h"
#include "backends/cpu/kernels/products/amx_gemm.h"

namespace tercel::cpu::TERCEL_SET {
namespace {

using namespace compressed;

struct TileProduct : ByteOperands {
  static constexpr int kRun = sizeof(Ints);
  static constexpr double kStepTime = kAmxTime;

  static void add_segment(const PanelPass& pass, const DepthSegment& segment, const StagedSegment* rows, TileCursor& at,
                          Totals* totals) {
    constexpr int64_t kRowBytes = kVectors * sizeof(Ints);
    constexpr int kChunksInRun = kRun / kChunkDepth;
    AmxTiles tiles;
    tiles.zero<0>();
    tiles.zero<1>();
    tiles.zero<2>();
    tiles.zero<3>();
    for (int chunk = 0; chunk < segment.chunks; chunk += kChunksInRun) {
      tiles.load<4>(at.values, kRun);
      tiles.load<6>(at.weights, kRowBytes);
      tiles.multiply_signed_by_unsigned<0, 4, 6>();
      tiles.load<7>(at.weights + sizeof(Ints), kRowBytes);
      tiles.multiply_signed_by_unsigned<1, 4, 7>();
      tiles.load<5>(at.values + kAmxRows * kRun, kRun);
      tiles.multiply_signed_by_unsigned<2, 5, 6>();
      tiles.multiply_signed_by_unsigned<3, 5, 7>();
      at.values += kStripRows * kRun;
      at.weights += kAmxRows * kRowBytes;
      for (int count = 0; count < kChunksInRun; ++count) {
        at.prefetch_next_pass();
      }
    }
    Ints all_sums[kStripRows][kVectors];
    tiles.store<0>(&all_sums[0][0], kRowBytes);
    tiles.store<1>(&all_sums[0][1], kRowBytes);
    tiles.store<2>(&all_sums[kAmxRows][0], kRowBytes);
    tiles.store<3>(&all_sums[kAmxRows][1], kRowBytes);

    for (int first = 0; first < kStripRows; first += kFewRows) {
      Vec sums[kFewRows][kVectors];
      for_each_sum(sums, [&](Vec& sum, int row, int vector) {
        sum = to_floats(all_sums[first + row][vector] + rows[first + row].offset);
      });
      add_integer_sums(sums, pass, segment, rows + first, totals + first);
    }
  }
};

constexpr CompressedKernel in_tiles() {
  CompressedKernel kernel = record_of<TileProduct, kStripRows, Unpacking::Once>("amx");
  kernel.run = TileProduct::kRun;
  kernel.set_up = kAmxSetUp;
  kernel.cost.segment = 12;  // The tiles stand still while their sums are stored.
  return kernel;
}

}  // namespace

extern constinit const CompressedKernel kCompressedByteProducts[] = {in_tiles(), {}};

}  // namespace tercel::cpu::TERCEL_SET
