#include "backends/cpu/kernels/products/integer_gemm.h"

namespace tercel::cpu::TERCEL_SET {
namespace {

struct QuadProduct : words::OfQuads, words::ByLanes<QuadProduct> {
  [[maybe_unused]] static constexpr int kStepsInWord = 1;

  template <int Step, typename Run>
  static Ints add(Ints sum, Run run, Ints weights) {
    return dot_bytes<Step>(sum, run, weights);
  }
};

/// A product whose instruction keeps the sums of two rows and two columns in a vector of four lanes. An odd last row is
/// paired with itself. It is a template so that other layers need not have the instruction.
template <typename Vector>
struct BlockProduct : words::OfQuads {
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
  [[gnu::always_inline]] static void accumulate(Vector (&sums)[Height][Vectors], const words::Pass& pass,
                                                Rows<const int32_t> input, const int32_t*& ahead) {
    constexpr int kPairs = (Height + 1) / 2;
    const auto second = [](int pair) { return smaller(2 * pair + 1, Height - 1); };
    Vector blocks[kPairs][2 * Vectors];
    for_each_sum(blocks, [&](Vector& block, int pair, int half) {
      block = exchange(sums[2 * pair][half / 2], sums[second(pair)][half / 2]).of[half % 2];
    });

    const int32_t* weights = pass.weights;
    words::for_each_run<2, Vectors>(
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
constexpr WordProduct product_of_bytes() {
  if constexpr (BytesInStep == 4) {
    return {words::gemm<QuadProduct>, BytesInStep, kSignedBytes, nullptr, find_byte_depthwise};
  } else {
    return {words::gemm<BlockProduct<VectorOf<int32_t, BytesInStep / 2>>>, BytesInStep, kSignedBytes, nullptr,
            find_byte_depthwise};
  }
}

}  // namespace

constinit const WordProduct kByteProduct = product_of_bytes<kTiles.bytes_in_step>();

}  // namespace tercel::cpu::TERCEL_SET
