// The `vpmaddubsw` path, for x86 without VNNI. It multiplies two lanes of bytes in five instructions where int16 takes
// eight. One factor is unsigned and the other signed, and the four products that meet in each 16-bit sum must fit it.
// With weights of any size, that limits the inputs.
//
// In most tensors nearly all inputs keep to the limit. So staging takes the few outliers out of each row, and lists
// them after it, and the kernel multiplies those one by one. The result is exact for any input.

#include "backends/cpu/kernels/products/integer_gemm.h"

namespace tercel::cpu::TERCEL_SET {
namespace {

// 4 x 2 sums, 4 weights, 2 inputs and 2 products fill the 16 registers.
constexpr int kTileRows = 4;

/// Two neighbouring lanes, whose matching halves share a 16-bit sum.
using Couples = VectorOf<uint64_t, kLanes / 2>;

template <bool HasSignedInput, int Height, int Vectors>
[[gnu::always_inline]] inline void multiply_couples(Ints (&sums)[Height][Vectors], const integers::PanelPass& pass,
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
            const auto factor = [&](bool is_signed, int lane) {
              return is_signed == HasSignedInput ? Ints{} + rows[row][k + step + lane]
                                                 : load_ints(weights + ((step + lane) * Vectors + vector) * kLanes);
            };
            sum = Count == 1
                      ? dot_quads_in_int16(sum, factor(false, 0), factor(true, 0))
                      : dot_quads_in_int16(sum, factor(false, 0), factor(true, 0), factor(false, 1), factor(true, 1));
          });
        }
        weights += Count * Vectors * kLanes;
      });
}

/// For inputs near 0, as after a ReLU, times signed weights. The four in a sum may add up to 256. From the other lanes
/// `split` takes the excess, and lists it after their row: a count, and then each excess's place and value.
struct SmallByteProduct {
  static constexpr int kRows = kTileRows;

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

  static void split(const GatheredRows& block) {
    const int64_t depth = block.depth;
    for (int64_t index = 0; index < block.rows; ++index) {
      int32_t* row = row_of(block.lanes, index);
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
    multiply_couples<false>(sums, pass, input, ahead);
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

/// For inputs near their zero point, times unsigned weights. That is the rule where a tensor's own extremes set its
/// scale. The zero point is taken off, and of the four inputs in a sum, those of one sign may add up to 127 in size.
///
/// A lane that breaks the limit becomes 0, and is listed as its place and two words of int16: its even bytes, and its
/// odd ones. A block with many such lanes is "dense", and has all its lanes in that form. A staged row is
///
///   the gathered bytes    their centred sum, the count of outliers    the centred bytes    the outliers
///   the gathered bytes    their centred sum, kDense                   the even words       the odd words
struct CentredByteProduct {
  [[maybe_unused]] static constexpr int kRows = kTileRows;
  static constexpr int32_t kDense = -1;
  static constexpr int64_t kOutlierWords = 3;

  // An outlier takes about four times as long as a lane of bytes, and a dense lane nearly twice as long.
  static constexpr int64_t kLeastLanesPerOutlier = 8;

  using Shorts = VectorOf<int16_t, 2 * kLanes>;

  /// Places in a row. Each part is whole vectors.
  struct Layout {
    explicit Layout(int64_t depth) : part((depth + kLanes - 1) & -int64_t{kLanes}) {}

    int64_t sum() const { return part; }
    int64_t count() const { return part + 1; }
    int64_t first_part() const { return part + kLanes; }
    int64_t second_part() const { return 2 * part + kLanes; }

    int64_t part;
  };

  struct Words {
    Shorts even;
    Shorts odd;
  };

  static Words widened(Ints bytes, int16_t zero_point = 0) {
    const auto pairs = __builtin_bit_cast(VectorOf<uint16_t, 2 * kLanes>, bytes);
    return {__builtin_bit_cast(Shorts, pairs & 0xff) - zero_point, __builtin_bit_cast(Shorts, pairs >> 8) - zero_point};
  }

  static Ints as_ints(Shorts words) { return __builtin_bit_cast(Ints, words); }

  static Ints are_outliers(const Words& words) {
    const auto positive = [](Shorts x) { return x > 0 ? x : Shorts{}; };
    const Shorts pluses = positive(words.even) + positive(words.odd);
    const Shorts minuses = pluses - (words.even + words.odd);
    const auto exceed = [](Ints a, Ints b) { return ((a | b) & ~0x007f007f) != 0; };
    const Ints alone = exceed(as_ints(pluses), as_ints(minuses));
    // If only the two of a couple together are too large, the second one goes.
    const auto with_previous = [&](Shorts sizes) {
      const auto kept = __builtin_bit_cast(Couples, as_ints(sizes) & ~alone);
      return __builtin_bit_cast(Ints, kept + (kept << 32));
    };
    return alone | exceed(with_previous(pluses), with_previous(minuses));
  }

  static int64_t row_stride(int64_t depth) {
    const Layout layout(depth);
    return layout.second_part() + kOutlierWords * layout.part;
  }

  /// Calls `visit(place, bytes, words)` for each vector of a gathered row, and stores the sum of the words.
  template <typename Visit>
  static void centre_row(const GatheredRows& block, int32_t* row, Visit visit) {
    const Layout layout(block.depth);
    const auto zero_point = static_cast<int16_t>(block.zero_point);
    if (const int64_t padding = 4 * layout.part - block.values; padding > 0) {
      __builtin_memset(reinterpret_cast<uint8_t*>(row) + block.values, zero_point, padding);
    }
    Ints sums{};
    for (int64_t at = 0; at < layout.part; at += kLanes) {
      const Ints bytes = load_ints(row + at);
      const Words words = widened(bytes, zero_point);
      sums = wrapping_add(sums, sum_of_halves(as_ints(words.even + words.odd)));
      visit(at, bytes, words);
    }
    row[layout.sum()] = across_lanes(sums, wrapping_add)[0];
  }

  /// Returns false as soon as the block proves to be dense.
  static bool list_outliers(const GatheredRows& block) {
    using Bytes = VectorOf<uint8_t, 4 * kLanes>;
    const Layout layout(block.depth);
    const auto zero_point = static_cast<uint8_t>(block.zero_point);
    int64_t outliers = 0;
    for (int64_t index = 0; index < block.rows; ++index) {
      int32_t* row = row_of(block.lanes, index);
      int32_t* list = row + layout.second_part();
      centre_row(block, row, [&](int64_t at, Ints bytes, const Words& words) {
        const Ints is_outlier = are_outliers(words);
        const auto centred = __builtin_bit_cast(Ints, __builtin_bit_cast(Bytes, bytes) - zero_point);
        store_ints(row + layout.first_part() + at, centred & ~is_outlier);
        for (uint32_t lanes = true_lanes(is_outlier); lanes != 0; lanes &= lanes - 1) {
          const int lane = __builtin_ctz(lanes);
          *list++ = static_cast<int32_t>(at + lane);
          *list++ = as_ints(words.even)[lane];
          *list++ = as_ints(words.odd)[lane];
        }
      });
      row[layout.count()] = static_cast<int32_t>((list - (row + layout.second_part())) / kOutlierWords);
      outliers += row[layout.count()];
      if (outliers * kLeastLanesPerOutlier > block.rows * block.depth) {
        return false;
      }
    }
    return true;
  }

  [[gnu::flatten]] static void centre(const GatheredRows& gathered) {
    const GatheredRows block =
        gathered;  // The stores below could change the original, for all that the compiler knows.
    if (list_outliers(block)) {
      return;
    }
    const Layout layout(block.depth);
    for (int64_t index = 0; index < block.rows; ++index) {
      int32_t* row = row_of(block.lanes, index);
      centre_row(block, row, [&](int64_t at, Ints /*bytes*/, const Words& words) {
        store_ints(row + layout.first_part() + at, as_ints(words.even));
        store_ints(row + layout.second_part() + at, as_ints(words.odd));
      });
      row[layout.count()] = kDense;
    }
  }

  static int32_t sum_of_row(const int32_t* row, int64_t depth) { return row[Layout(depth).sum()]; }

  template <int Vectors>
  [[gnu::always_inline]] static void add_words(Ints (&sums)[Vectors], const int32_t* even, const int32_t* odd,
                                               const Words (&weights)[Vectors]) {
    TERCEL_UNROLL
    for (int vector = 0; vector < Vectors; ++vector) {
      sums[vector] = dot_shorts<0>(sums[vector], even, as_ints(weights[vector].even));
      sums[vector] = dot_shorts<0>(sums[vector], odd, as_ints(weights[vector].odd));
    }
  }

  template <int Vectors>
  [[gnu::always_inline]] static void load_words(const integers::PanelPass& pass, int64_t place, Words (&to)[Vectors]) {
    TERCEL_UNROLL
    for (int vector = 0; vector < Vectors; ++vector) {
      to[vector] = widened(load_ints(pass.weights + (place * Vectors + vector) * kLanes));
    }
  }

  template <int Height, int Vectors>
  [[gnu::always_inline]] static void multiply_dense(Ints (&sums)[Height][Vectors], const integers::PanelPass& pass,
                                                    Rows<const int32_t> even_words, const int32_t*& ahead) {
    const int64_t part = Layout(pass.depth).part;
    const int32_t* rows[Height];
    integers::point_at(rows, even_words);
    integers::for_each_run<1, Vectors>(
        pass, ahead, [&]<int Count>(int64_t k) __attribute__((always_inline)) {
          for (const int64_t end = k + Count; k < end; ++k) {
            hide(k);
            Words weights[Vectors];
            load_words(pass, k, weights);
            TERCEL_UNROLL
            for (int row = 0; row < Height; ++row) {
              add_words(sums[row], rows[row] + k, rows[row] + (k + part), weights);
            }
          }
        });
  }

  template <int Height, int Vectors>
  [[gnu::always_inline]] static void accumulate(Ints (&sums)[Height][Vectors], const integers::PanelPass& pass,
                                                Rows<const int32_t> input, const int32_t*& ahead) {
    const Layout layout(pass.depth);
    const Rows<const int32_t> first_parts{input.data + layout.first_part(), input.stride};
    if (input.data[layout.count()] == kDense) [[unlikely]] {
      return multiply_dense(sums, pass, first_parts, ahead);
    }
    multiply_couples<true>(sums, pass, first_parts, ahead);
    TERCEL_UNROLL
    for (int row = 0; row < Height; ++row) {
      const int32_t* outlier = row_of(input, row) + layout.second_part();
      for (int32_t left = row_of(input, row)[layout.count()]; left > 0; --left, outlier += kOutlierWords) {
        Words weights[Vectors];
        load_words(pass, outlier[0], weights);
        add_words(sums[row], outlier + 1, outlier + 2, weights);
      }
    }
  }
};

template <typename Product>
constexpr ProductFunction centred_gemm() {
  if constexpr (kHasCentredByteProduct) {
    return {.int32 = integers::gemm<Product>};
  } else {
    return {};
  }
}

}  // namespace

constinit const ProductKernel kSmallByteProduct{
    .name = "small bytes",
    .input = kUInt8,
    .weights = kInt8,
    .sums = kInt32,
    .tile = integers::kTile,
    .staging = {.row_stride = SmallByteProduct::row_stride, .rewrite = SmallByteProduct::split},
    .packing = {.step = 4},
    // A layer of few channels may read an image, and with few columns the search for large inputs costs too much.
    .cost = {.time = 1.5, .least_channels = 32, .least_columns = 128, .needs = InputSpread::NearZero},
    .multiply = {.int32 = integers::gemm<SmallByteProduct>},
};

constinit const ProductKernel kCentredByteProduct{
    .name = "centred bytes",
    .input = kUInt8,
    .weights = kUInt8,
    .sums = kInt32,
    .tile = {kTileRows, kLanes, kTiles.gemm_vectors},
    .staging = {.row_stride = CentredByteProduct::row_stride,
                .rewrite = CentredByteProduct::centre,
                .takes_off_zero_point = true},
    .packing = {.step = 4},
    .cost = {.time = 1.5, .least_channels = 16, .least_columns = 32, .needs = InputSpread::NearZeroPoint},
    .multiply = centred_gemm<CentredByteProduct>(),
};

}  // namespace tercel::cpu::TERCEL_SET
