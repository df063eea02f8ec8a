// What happens to the rows of a product with compressed weights before its kernel, and after: staging, with the
// rounding that docs/quantization.md defines, and the epilogue.

#include "backends/cpu/kernels/compressed/compressed_kernel.h"
#include "backends/cpu/kernels/entry_points.h"
#include "backends/cpu/kernels/integer_math.h"
#include "backends/cpu/kernels/vector_math.h"
#include "core/float_mode.h"

namespace tercel::cpu::TERCEL_SET {
namespace {

template <typename V>
V greater_of(V a, V b) {
  return a > b ? a : b;
}

template <typename V>
V lesser_of(V a, V b) {
  return a < b ? a : b;
}

/// Lane i of the result combines all the lanes of `vectors[i]`, which it overwrites. Each round of the butterfly halves
/// the number of vectors, so this takes far fewer steps than `across_lanes` on each.
template <int Distance = kLanes / 2, typename Combine>
Ints across_each(Ints (&vectors)[kLanes], Combine combine) {
  const Ints is_upper = (lane_numbers() & Distance) != 0;
  TERCEL_UNROLL
  for (int at = 0; at < Distance; ++at) {
    const Ints given = is_upper ? vectors[at] : vectors[at + Distance];
    Ints taken{};
    TERCEL_UNROLL
    for (int lane = 0; lane < kLanes; ++lane) {
      taken[lane] = given[lane ^ Distance];
    }
    vectors[at] = combine(is_upper ? vectors[at + Distance] : vectors[at], taken);
  }
  if constexpr (Distance > 1) {
    return across_each<Distance / 2>(vectors, combine);
  }
  return vectors[0];
}

/// The bits of the greatest absolute value that each lane meets. As integers, infinity and NaN are the largest.
Ints greatest_sizes(const float* values, int64_t count) {
  Ints sizes{};
  for_each_vector(count, [&](int64_t at, auto lanes) {
    sizes = greater_of(sizes, __builtin_bit_cast(Ints, abs(load(values + at, lanes))));
  });
  return sizes;
}

/// Rounds to signed bytes, with parameters for each lane. Bytes that have a zero point are moved down by 128, as it is.
struct ByteRounder {
  static ByteRounder with_scale(Vec scale, Vec greatest) {
    // An infinity makes NaN of all that share its scale.
    return {scale + greatest * 0.0F, scale == 0.0F ? splat(1) : scale, Ints{} - 127, Ints{}};
  }

  static ByteRounder symmetric(Ints greatest_size) {
    const Vec greatest = __builtin_bit_cast(Vec, greatest_size);
    return with_scale(greatest / 127.0F, greatest);
  }

  static ByteRounder of_row(const float* values, int64_t count, bool has_zero_point) {
    if (!has_zero_point) {
      return symmetric(across_lanes(greatest_sizes(values, count), greater_of<Ints>));
    }
    Ints greatest{};
    Vec low{};
    Vec high{};
    for_each_vector(count, [&](int64_t at, auto lanes) {
      const Vec x = load(values + at, lanes);
      low = min(low, x);
      high = max(high, x);
      greatest = greater_of(greatest, __builtin_bit_cast(Ints, abs(x)));
    });
    greatest = across_lanes(greatest, greater_of<Ints>);
    low = across_lanes(low, lesser_of<Vec>);
    high = across_lanes(high, greater_of<Vec>);
    ByteRounder round = with_scale(high / 255.0F - low / 255.0F, __builtin_bit_cast(Vec, greatest));
    round.zero_point = round.least = Ints{} - 128;
    round.zero_point = round(-low);
    return round;
  }

  ByteRounder of_lane(int lane) const { return {splat(scale[lane]), splat(divisor[lane]), least, zero_point}; }

  Ints operator()(Vec x) const {
    return lesser_of(greater_of(wrapping_add(round_to_ints(x / divisor), zero_point), least), Ints{} + 127);
  }

  Vec real_of(Ints rounded) const { return to_floats(rounded - zero_point) * scale; }

  Vec scale;
  Vec divisor;
  Ints least;
  Ints zero_point;
};

/// Returns the integers that it has stored, if `T` is for those.
template <typename T>
Ints stage_vector(T* to, Vec x, Ints is_valid, const ByteRounder& round, bool rounds) {
  if constexpr (sizeof(T) == sizeof(float)) {
    store(to, rounds ? round.real_of(round(x)) : x);
    return Ints{};
  } else {
    const Ints rounded = round(x) & is_valid;
    if constexpr (sizeof(T) == sizeof(int16_t)) {
      // In each four, the even ones go first: 0 2 1 3.
      const Ints order = (lane_numbers() & ~3) | (lane_numbers() & 1) << 1 | (lane_numbers() & 2) >> 1;
      store_ints(to, __builtin_bit_cast(Ints, permute(__builtin_bit_cast(Vec, rounded), order)));
    } else {
      store_ints(to, rounded);
    }
    return rounded;
  }
}

template <typename T>
[[gnu::flatten]] void stage_row(const StagingArgs args, int64_t row) {
  constexpr bool kOfIntegers = sizeof(T) < sizeof(float);
  const int64_t height = args.kernel->tile_rows;
  const int64_t run = args.kernel->run;
  const float* input = row_of(args.input, row);
  auto* staged_segment = reinterpret_cast<StagedSegment*>(args.output.tiles + args.output.segments_offset) + row;
  T* values = reinterpret_cast<T*>(args.output.tiles + args.output.values_offset) + row * run;

  const bool rounds = args.rounding != StagedRounding::None;
  const bool rounds_blocks = args.rounding == StagedRounding::SymmetricBlocks;
  ByteRounder rounders{};
  StagedRow staged_row{1, 0};
  if (rounds && !rounds_blocks) {
    rounders = ByteRounder::of_row(input, args.depth, args.rounding == StagedRounding::AsymmetricRows);
    staged_row = kOfIntegers ? StagedRow{rounders.scale[0], to_floats(rounders.zero_point)[0]} : staged_row;
  }
  reinterpret_cast<StagedRow*>(args.output.tiles)[row] = staged_row;

  // Segments are taken a vector's worth at a time, so that each has a lane for its scale and its sum.
  int64_t place = 0;
  Ints block_sizes{};
  Ints partial[kLanes] = {};
  for (int64_t first = 0; first < args.segment_count; first += kLanes) {
    const DepthSegment* segments = args.segments + first;
    const auto count = static_cast<int>(smaller(args.segment_count - first, kLanes));
    if (rounds_blocks) {
      for (int lane = 0; lane < count; ++lane) {
        if (const int64_t start = segments[lane].first; start == segments[lane].block * args.block) {
          block_sizes = greatest_sizes(input + start, smaller(args.block, args.depth - start));
        }
        partial[lane] = block_sizes;
      }
      rounders = ByteRounder::symmetric(across_each(partial, greater_of<Ints>));
    }
    for (int lane = 0; lane < count; ++lane) {
      const DepthSegment segment = segments[lane];
      const ByteRounder round = rounders.of_lane(lane);
      Ints sums{};
      const auto add = [&](Vec x, Ints is_valid) {
        sums += stage_vector(values + (place & -run) * height + (place & (run - 1)), x, is_valid, round, rounds);
        place += kLanes;
      };
      int at = 0;
      for (; at + kLanes <= segment.count; at += kLanes) {
        add(load(input + segment.first + at), ~Ints{});
      }
      for (; at < segment.chunks * kChunkDepth; at += kLanes) {
        const int rest = segment.count - at;
        add(rest > 0 ? load(input + segment.first + at, Part{rest}) : Vec{}, lane_numbers() < rest);
      }
      partial[lane] = sums;
    }
    if constexpr (kOfIntegers) {
      const Ints sums = across_each(partial, wrapping_add);
      for (int lane = 0; lane < count; ++lane, staged_segment += height) {
        *staged_segment = {-sums[lane] * args.zero_point, static_cast<float>(-sums[lane]), rounders.scale[lane]};
      }
    }
  }
}

void stage(const StagingArgs& args) {
  const int bits = args.kernel->input.bits;
  const auto stage_one = bits == 8 ? stage_row<int8_t> : bits == 16 ? stage_row<int16_t> : stage_row<float>;
  for (int64_t row = 0; row < args.rows; ++row) {
    stage_one(args, row);
  }
}

/// Whether any lies between 0 and 2^-63. If none does, no sum or product of two of them meets a denormal.
bool have_tiny_values(int64_t rows, int64_t columns, Rows<const float> a, Rows<const float> b) {
  // Doubling the bits drops the sign, and taking 1 off then makes a zero the largest.
  const auto rank = [](Vec x) { return (to_bits(x) << 1) - 1U; };
  Bits least = ~Bits{};
  for_each_vector(columns, [&](int64_t at, auto lanes) {
    for (int64_t row = 0; row < rows; ++row) {
      least =
          lesser_of(least, lesser_of(rank(load(row_of(a, row) + at, lanes)), rank(load(row_of(b, row) + at, lanes))));
    }
  });
  return across_lanes(least, lesser_of<Bits>)[0] < rank(splat(0x1p-63F))[0];
}

[[gnu::flatten]] void finish(const CompressedArgs& args, const StagedRow* staged, float* totals,
                             const OutputPart& part) {
  constexpr int kWidth = kCompressedPanelVectors * kLanes;
  const int64_t first_row = part.first_row;
  const int64_t rows = part.rows;
  const int64_t column = part.first_column;
  const int64_t columns = part.columns;
  const Activation& activation = args.epilogue.activation;
  const Rows<const float> residual = from(args.epilogue.residual, first_row, column);
  const Rows<float> output = from(args.epilogue.output, first_row, column);
  const bool only_clamps = activation.is_clamp && residual.data == nullptr;
  const Rows<float> sums{totals, kWidth};
  const Rows<float> target = only_clamps ? output : sums;
  const Vec low = splat(only_clamps ? activation.alpha : -kInfinity);
  const Vec high = splat(only_clamps ? activation.beta : kInfinity);
  // Absent tables are read as zeros, which keeps the tests out of the loop.
  alignas(Vec) static constexpr float kZeros[kMostFinishedPanels * kWidth] = {};
  const float* biases = args.epilogue.bias != nullptr ? args.epilogue.bias + column : kZeros;
  const float* column_sums = args.column_sums != nullptr ? args.column_sums + column : kZeros;
  const auto scale_rows = [&](int64_t width) {
    for (int64_t row = 0; row < rows; ++row) {
      const Vec zero_point = splat(-staged[row].zero_point);
      const Vec scale = splat(staged[row].scale);
      const auto scale_vector = [&](int64_t at, auto lanes) {
        const Vec sum = fma(zero_point, load(column_sums + at), load(row_of(sums, row) + at));
        store(row_of(target, row) + at, clamp(fma(sum, scale, load(biases + at, lanes)), low, high), lanes);
      };
      for_each_vector(width, scale_vector);
    }
  };
  columns == kWidth ? scale_rows(kWidth) : scale_rows(columns);
  if (only_clamps) {
    return;
  }

  const Rows<const float> values{totals, kWidth};
  const auto activate = [&](Rows<float> to) {
    activation.kernel({rows, columns, values, to, activation.alpha, activation.beta});
  };
  if (residual.data == nullptr) {
    return activate(output);
  }
  const bool activates = activation.kernel != kUnary.identity;
  const bool activates_last = activates && !args.is_gated && !activation.before_residual;
  if (activates && !activates_last) {
    activate(sums);
  }
  const auto join = [&] {
    (args.is_gated ? kBinary.mul
                   : kBinary.add)({rows, columns, values, residual, activates_last ? sums : output, Repeated::Neither});
    if (activates_last) {
      activate(output);
    }
  };
  // The residual or the gate is no part of the sum, and so keeps its denormals. To change the mode for every tile would
  // drain the pipeline.
  if (have_tiny_values(rows, columns, values, residual)) [[unlikely]] {
    const FloatModeScope unflushed(FloatMode::Ieee);
    return join();
  }
  join();
}

}  // namespace

constinit const CompressedSteps kCompressedSteps{stage, finish};

}  // namespace tercel::cpu::TERCEL_SET
