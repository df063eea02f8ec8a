// The integer products that need no extension of an instruction set.

#include "backends/cpu/kernels/products/integer_gemm.h"

namespace tercel::cpu::TERCEL_SET {
namespace {

/// `vpmaddwd` on x86, and `smlal` on Arm.
struct ShortProduct : integers::ByLanes<ShortProduct> {
  static constexpr int kRows = kTiles.gemm_rows;
  static constexpr int kStepsInLane = 2 / kShortsInStep;
  using Weights = VectorOf<int32_t, kLanes / kStepsInLane>;

  template <int Step, typename Run>
  static Ints add(Ints sum, Run run, Weights weights) {
    return dot_shorts<Step>(sum, run, weights);
  }

  /// Only for rows that were widened from unsigned bytes.
  static int32_t sum_of_row(const int32_t* row, int64_t count) {
    return integers::sum_of_bytes(row, count, [](Ints total, Ints pairs, Ints ones) {
      return wrapping_add(total, ((pairs & 0xffff) + (pairs >> 16)) & (ones != 0));
    });
  }
};

}  // namespace

constinit const ProductKernel kShortProduct{
    .name = "int16",
    .input = kInt16,
    .weights = kInt16,
    .sums = kInt32,
    .tile = integers::kTile,
    .packing = {.step = kShortsInStep},
    .multiply = {.int32 = integers::gemm<ShortProduct>},
};

constinit const IntegerLayerKernels kIntegerLayers{
    .copy = integers::stage<uint8_t>,
    .widen = integers::stage<uint16_t>,
    .find_depthwise = find_integer_depthwise,
};

}  // namespace tercel::cpu::TERCEL_SET
