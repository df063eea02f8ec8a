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

#ifdef TERCEL_HAS_MADDUBS
/// The same on weights that stay bytes, and are widened in registers (`vpmovsxbw`). They take half the memory.
struct WideningProduct : integers::ByLanes<WideningProduct> {
  [[maybe_unused]] static constexpr bool kWidensWeights = true;
  [[maybe_unused]] static constexpr int kRows = kTiles.gemm_rows;
  [[maybe_unused]] static constexpr int kStepsInLane = 1;
  [[maybe_unused]] static constexpr auto sum_of_row = ShortProduct::sum_of_row;
  using Weights = VectorOf<int8_t, 2 * kLanes>;

  template <int Step, typename Run, typename Bytes>
  static Ints add(Ints sum, Run run, Bytes weights) {
    return dot_shorts<Step>(sum, run, widen_pairs(weights));
  }
};

template <typename Product>
constexpr ProductFunction widening_gemm() {
  if constexpr (kHasWideningProduct) {
    return {.int32 = integers::gemm<Product>};
  } else {
    return {};
  }
}

/// The `vpmaddubsw` path, for x86 without VNNI. It multiplies two lanes of bytes in five instructions where int16 takes
/// eight. But its 16-bit sums saturate unless the four inputs that meet in each add up to 256 or less. After a ReLU
/// nearly all do. From the other lanes `split` takes the excess, and lists it after their row: a count, and then each
/// excess's place and value. The kernel multiplies those one by one, so the result is exact for any input.
struct SmallByteProduct {
  // 4 x 2 sums, 4 weights, 2 inputs and 2 products fill the 16 registers.
  static constexpr int kRows = 4;

  /// The sums of the two bytes in each half of a lane.
  template <typename Lane>
  static Lane pair_sums(Lane lane) {
    return (lane & 0x00ff00ffU) + (lane >> 8 & 0x00ff00ffU);
  }

  template <typename Lane>
  static auto is_large(Lane sums) {
    return ((sums + 0x7eff7effU) & 0x80008000U) != 0;
  }

  /// If a lane is too large by itself, lists half of its value. Returns the rest.
  static uint32_t shed_excess(uint32_t lane, int64_t place, int32_t*& list) {
    const uint32_t half = is_large(pair_sums(lane)) ? lane >> 1 & 0x7f7f7f7fU : 0;
    append(half, place, list);
    return lane - half;
  }

  static void append(uint32_t excess, int64_t place, int32_t*& list) {
    if (excess != 0) {
      *list++ = static_cast<int32_t>(place);
      *list++ = static_cast<int32_t>(excess);
    }
  }

  /// The row, the count, and at worst three places and values for each two lanes.
  static int64_t row_stride(int64_t depth) { return 4 * depth + 1; }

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
          row[place] = static_cast<int32_t>(shed_excess(row[place], place, list));
          if (place + 1 < depth) {
            append(shed_excess(row[place + 1], place + 1, list), place + 1, list);
            row[place + 1] = 0;
          }
        }
      });
      row[depth] = static_cast<int32_t>(list - (row + depth + 1)) / 2;
    }
  }

  template <typename Visit>
  [[gnu::always_inline]] static void for_each_excess(const int32_t* row, int64_t depth, Visit visit) {
    const int32_t* list = row + depth + 1;
    for (int32_t left = row[depth]; left > 0; --left, list += 2) {
      visit(list[0], list + 1);
    }
  }

  static int32_t sum_of_row(const int32_t* row, int64_t depth) {
    auto sum = static_cast<uint32_t>(
        integers::sum_of_bytes(row, depth, [](Ints total, Ints a, Ints b) { return dot_quads_in_int16(total, a, b); }));
    for_each_excess(row, depth, [&](int32_t, const int32_t* excess) {
      const uint32_t pairs = pair_sums<uint32_t>(*excess);
      sum += (pairs & 0xffff) + (pairs >> 16);
    });
    return static_cast<int32_t>(sum);
  }

  template <int Height, int Vectors>
  [[gnu::always_inline]] static void accumulate(Ints (&sums)[Height][Vectors], const integers::PanelPass& pass,
                                                Rows<const int32_t> input, const int32_t*& ahead) {
    const int32_t* weights = pass.weights;
    const int32_t* rows[Height];
    integers::point_at(rows, input);
    integers::for_each_run<1, Vectors>(
        pass, ahead, [&]<int Count>(int64_t & k) __attribute__((always_inline)) {
          hide(k);
          hide(weights);
          TERCEL_UNROLL
          for (int step = 0; step < Count; step += 2) {
            for_each_sum(sums, [&](Ints& sum, int row, int vector) {
              const auto inputs = [&](int lane) { return Ints{} + rows[row][k + step + lane]; };
              const auto factors = [&](int lane) {
                return load_ints(weights + ((step + lane) * Vectors + vector) * kLanes);
              };
              sum = Count == 1 ? dot_quads_in_int16(sum, inputs(0), factors(0))
                               : dot_quads_in_int16(sum, inputs(0), factors(0), inputs(1), factors(1));
            });
          }
          weights += Count * Vectors * kLanes;
        });
    TERCEL_UNROLL
    for (int row = 0; row < Height; ++row) {
      for_each_excess(
          row_of(input, row), pass.depth, [&](int64_t place, const int32_t* excess) __attribute__((always_inline)) {
            TERCEL_UNROLL
            for (int vector = 0; vector < Vectors; ++vector) {
              sums[row][vector] = dot_quads_in_int16(sums[row][vector], Ints{} + *excess,
                                                     load_ints(pass.weights + (place * Vectors + vector) * kLanes));
            }
          });
    }
  }
};
#endif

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

#ifdef TERCEL_HAS_MADDUBS
constinit const ProductKernel kSmallByteProduct{
    .name = "small bytes",
    .input = kUInt8,
    .weights = kInt8,
    .sums = kInt32,
    .tile = integers::kTile,
    .staging = {.row_stride = SmallByteProduct::row_stride, .rewrite = SmallByteProduct::split},
    .packing = {.step = 4},
    // A layer of few channels may read an image, and with few columns the search for large inputs costs too much.
    .cost = {.time = 1.5, .least_channels = 32, .least_columns = 128, .needs_small_inputs = true},
    .multiply = {.int32 = integers::gemm<SmallByteProduct>},
};

constinit const ProductKernel kWideningProduct{
    .name = "int16 by int8",
    .input = kInt16,
    .weights = kInt8,
    .sums = kInt32,
    .tile = integers::kTile,
    .packing = {.step = 2},
    .cost = {.time = 1.1},
    .multiply = widening_gemm<WideningProduct>(),
};
#endif

constinit const IntegerLayerKernels kIntegerLayers{
    .copy = integers::stage<uint8_t>,
    .widen = integers::stage<uint16_t>,
    .find_depthwise = find_integer_depthwise,
};

}  // namespace tercel::cpu::TERCEL_SET
