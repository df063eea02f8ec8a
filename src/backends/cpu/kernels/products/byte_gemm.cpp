// The product of bytes, on processors with an instruction for it: `vpdpbusd` (VNNI), `sdot` (Arm's dot product) or
// `smmla` (i8mm).

#include "backends/cpu/kernels/products/integer_gemm.h"

namespace tercel::cpu::TERCEL_SET {
namespace {

struct LaneProduct : integers::ByteDotProducts, integers::ByLanes<LaneProduct> {
  [[maybe_unused]] static constexpr int kStepsInLane = 1;

  template <int Step, typename Run>
  static Ints add(Ints sum, Run run, Ints weights) {
    return dot_bytes<Step>(sum, run, weights);
  }
};

/// `smmla` keeps the sums of two rows and two columns in a vector of four lanes. An odd last row is paired with itself.
/// This is a template so that other instruction sets need not compile it.
template <typename Vector>
struct BlockProduct : integers::ByteDotProducts {
  struct Halves {
    Vector of[2];
  };

  /// The first halves of both vectors, and then the second ones. Doing it again undoes it.
  static Halves exchange(Vector a, Vector b) {
    using Wide = VectorOf<int64_t, sizeof(Vector) / sizeof(int64_t)>;
    const auto x = __builtin_bit_cast(Wide, a);
    const auto y = __builtin_bit_cast(Wide, b);
    return {__builtin_bit_cast(Vector, __builtin_shufflevector(x, y, 0, 2)),
            __builtin_bit_cast(Vector, __builtin_shufflevector(x, y, 1, 3))};
  }

  template <int Step>
  static Vector add(Vector sum, const Halves& run, Vector weights) {
    return multiply_blocks(sum, run.of[Step], weights);
  }

  template <int Height, int Vectors>
  [[gnu::always_inline]] static void accumulate(Vector (&sums)[Height][Vectors], const integers::PanelPass& pass,
                                                Rows<const int32_t> input, const int32_t*& ahead) {
    constexpr int kPairs = (Height + 1) / 2;
    const auto second = [](int pair) { return smaller(2 * pair + 1, Height - 1); };
    Vector blocks[kPairs][2 * Vectors];
    for_each_sum(blocks, [&](Vector& block, int pair, int half) {
      block = exchange(sums[2 * pair][half / 2], sums[second(pair)][half / 2]).of[half % 2];
    });

    const int32_t* weights = pass.weights;
    integers::for_each_run<2, Vectors>(
        pass, ahead, [&]<int Count>(int64_t k) __attribute__((always_inline)) {
          const auto read = [&](int64_t row) { return load_run<Count>(row_of(input, row) + k); };
          Halves runs[kPairs];
          TERCEL_UNROLL
          for (int pair = 0; pair < kPairs; ++pair) {
            runs[pair] = exchange(read(2 * pair), read(second(pair)));
          }
          multiply_runs<BlockProduct, Count / 2>(blocks, runs, weights);
        });

    for_each_sum(sums, [&](Vector& sum, int row, int vector) {
      sum = exchange(blocks[row / 2][2 * vector], blocks[row / 2][2 * vector + 1]).of[row % 2];
    });
  }
};

template <int BytesInStep>
constexpr auto gemm_of_bytes() {
  if constexpr (BytesInStep == 4) {
    return integers::gemm<LaneProduct>;
  } else {
    return integers::gemm<BlockProduct<VectorOf<int32_t, BytesInStep / 2>>>;
  }
}

}  // namespace

extern constinit const ProductKernel kByteProduct{
    .name = "byte dot product",
    .input = kSignedBytes ? kInt8 : kUInt8,
    .weights = kInt8,
    .sums = kInt32,
    .tile = integers::kTile,
    .packing = {.step = kTiles.bytes_in_step},
    .multiply = {.int32 = gemm_of_bytes<kTiles.bytes_in_step>()},
    .find_depthwise = find_byte_depthwise,
};

}  // namespace tercel::cpu::TERCEL_SET
