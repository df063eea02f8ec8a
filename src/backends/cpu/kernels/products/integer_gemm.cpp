#include "backends/cpu/kernels/products/integer_gemm.h"

namespace tercel::cpu::TERCEL_SET {
namespace {

struct ShortProduct : words::ByLanes<ShortProduct> {
  static constexpr bool kOfBytes = false;
  static constexpr int kRows = kTiles.gemm_rows;
  static constexpr int kStepsInWord = 2 / kShortsInStep;
  using Weights = VectorOf<int32_t, kLanes / kStepsInWord>;

  template <int Step, typename Run>
  static Ints add(Ints sum, Run run, Weights weights) {
    return dot_shorts<Step>(sum, run, weights);
  }
};

#ifdef TERCEL_HAS_SMALL_QUADS
/// Multiplies two words of bytes in five instructions where shorts take eight, but the four inputs that meet in each
/// half of a lane must not add up to more than 256. After a ReLU few do. Such words are lightened, and what is taken
/// from them goes into a list after their row: a count, and then each piece's place and value.
struct SmallByteProduct {
  static constexpr bool kOfBytes = true;

  // 4 x 2 sums, 4 weights, 2 inputs and 2 products fill the 16 registers.
  static constexpr int kRows = 4;

  /// The sums of the two bytes in each half of a word.
  template <typename Word>
  static Word pair_sums(Word word) {
    return (word & 0x00ff00ffU) + (word >> 8 & 0x00ff00ffU);
  }

  template <typename Word>
  static auto is_large(Word sums) {
    return ((sums + 0x7eff7effU) & 0x80008000U) != 0;
  }

  /// Lists half of a word that is large by itself, and returns the rest.
  static uint32_t lighten(uint32_t word, int64_t place, int32_t*& list) {
    const uint32_t half = is_large(pair_sums(word)) ? word >> 1 & 0x7f7f7f7fU : 0;
    append(half, place, list);
    return word - half;
  }

  static void append(uint32_t piece, int64_t place, int32_t*& list) {
    if (piece != 0) {
      *list++ = static_cast<int32_t>(place);
      *list++ = static_cast<int32_t>(piece);
    }
  }

  static void split(int64_t rows, int64_t depth, Rows<int32_t> input) {
    using Couples = VectorOf<uint64_t, kLanes / 2>;
    for (int64_t index = 0; index < rows; ++index) {
      int32_t* row = row_of(input, index);
      int32_t* list = row + depth + 1;
      for_each_vector(depth, [&](int64_t at, auto lanes) {
        const Bits sums = pair_sums(__builtin_bit_cast(Bits, load_ints(row + at, lanes)));
        const Bits next = __builtin_bit_cast(Bits, __builtin_bit_cast(Couples, sums) >> 32);
        for (uint32_t large = true_lanes(is_large(sums + next)) & 0x55555555U; large != 0; large &= large - 1) {
          const int64_t place = at + __builtin_ctz(large);
          row[place] = static_cast<int32_t>(lighten(row[place], place, list));
          if (place + 1 < depth) {
            append(lighten(row[place + 1], place + 1, list), place + 1, list);
            row[place + 1] = 0;
          }
        }
      });
      row[depth] = static_cast<int32_t>(list - (row + depth + 1)) / 2;
    }
  }

  template <typename Visit>
  [[gnu::always_inline]] static void for_each_piece(const int32_t* row, int64_t depth, Visit visit) {
    const int32_t* list = row + depth + 1;
    for (int32_t left = row[depth]; left > 0; --left, list += 2) {
      visit(list[0], list + 1);
    }
  }

  static int32_t sum_of_row(const int32_t* row, int64_t depth) {
    auto sum = static_cast<uint32_t>(
        words::sum_of_bytes(row, depth, [](Ints total, Ints a, Ints b) { return dot_small_quads(total, a, b); }));
    for_each_piece(row, depth, [&](int32_t, const int32_t* piece) {
      const uint32_t pairs = pair_sums<uint32_t>(*piece);
      sum += (pairs & 0xffff) + (pairs >> 16);
    });
    return static_cast<int32_t>(sum);
  }

  template <int Height, int Vectors>
  [[gnu::always_inline]] static void accumulate(Ints (&sums)[Height][Vectors], const words::Pass& pass,
                                                Rows<const int32_t> input, const int32_t*& ahead) {
    const int32_t* weights = pass.weights;
    const int32_t* rows[Height];
    words::point_at(rows, input);
    words::for_each_run<1, Vectors>(
        pass, ahead, [&]<int Count>(int64_t & k) __attribute__((always_inline)) {
          hide(k);
          hide(weights);
          TERCEL_UNROLL
          for (int step = 0; step < Count; step += 2) {
            for_each_sum(sums, [&](Ints& sum, int row, int vector) {
              const auto inputs = [&](int word) { return Ints{} + rows[row][k + step + word]; };
              const auto factors = [&](int word) {
                return load_ints(weights + ((step + word) * Vectors + vector) * kLanes);
              };
              sum = Count == 1 ? dot_small_quads(sum, inputs(0), factors(0))
                               : dot_small_quads(sum, inputs(0), factors(0), inputs(1), factors(1));
            });
          }
          weights += Count * Vectors * kLanes;
        });
    TERCEL_UNROLL
    for (int row = 0; row < Height; ++row) {
      for_each_piece(
          row_of(input, row), pass.depth, [&](int64_t place, const int32_t* piece) __attribute__((always_inline)) {
            TERCEL_UNROLL
            for (int vector = 0; vector < Vectors; ++vector) {
              sums[row][vector] = dot_small_quads(sums[row][vector], Ints{} + *piece,
                                                  load_ints(pass.weights + (place * Vectors + vector) * kLanes));
            }
          });
    }
  }
};

constexpr WordProduct kSmallByteProduct{words::gemm<SmallByteProduct>, 4, false, SmallByteProduct::split};
#else
constexpr WordProduct kSmallByteProduct{};
#endif

}  // namespace

constinit const IntegerLayerKernels kIntegerLayers{
    .copy = words::stage<uint8_t>,
    .widen = words::stage<uint16_t>,
    .short_product = {words::gemm<ShortProduct>, kShortsInStep},
    .small_byte_product = kSmallByteProduct,
    .find_depthwise = find_integer_depthwise,
};

}  // namespace tercel::cpu::TERCEL_SET
