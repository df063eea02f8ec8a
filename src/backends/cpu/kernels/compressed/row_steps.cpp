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

/// Rounds some values to signed bytes. Those that have a zero point are moved down by 128, as it is.
class ByteRounder {
 public:
  ByteRounder() = default;

  ByteRounder(const float* values, int64_t count, bool has_zero_point) {
    // Sizes are compared as integers, where infinity and NaN are the largest.
    Ints size{};
    for_each_vector(count, [&](int64_t at, auto lanes) {
      size = greater_of(size, __builtin_bit_cast(Ints, abs(load(values + at, lanes))));
    });
    const Vec greatest = __builtin_bit_cast(Vec, across_lanes(size, greater_of<Ints>));
    Vec low{};
    if (has_zero_point) {
      Vec high{};
      for_each_vector(count, [&](int64_t at, auto lanes) {
        const Vec x = load(values + at, lanes);
        low = min(low, x);
        high = max(high, x);
      });
      low = across_lanes(low, lesser_of<Vec>);
      scale_ = across_lanes(high, greater_of<Vec>) / 255.0F - low / 255.0F;
    } else {
      scale_ = greatest / 127.0F;
    }
    divisor_ = scale_ == 0.0F ? splat(1) : scale_;
    scale_ += greatest * 0.0F;  // An infinity makes NaN of all that share its scale.
    least_ = Ints{} - (has_zero_point ? 128 : 127);
    zero_point_ = has_zero_point ? steps(-low, least_) : Ints{};
  }

  Ints operator()(Vec x) const { return steps(x, zero_point_); }
  Vec real_of(Ints rounded) const { return to_floats(rounded - zero_point_) * scale_; }
  float scale() const { return scale_[0]; }
  float zero_point() const { return static_cast<float>(zero_point_[0]); }

 private:
  Ints steps(Vec x, Ints zero_point) const {
    return lesser_of(greater_of(wrapping_add(round_to_ints(x / divisor_), zero_point), least_), Ints{} + 127);
  }

  Vec scale_ = {};
  Vec divisor_ = {};
  Ints least_ = {};
  Ints zero_point_ = {};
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
  ByteRounder round;
  StagedRow staged_row{1, 0};
  if (rounds && !rounds_blocks) {
    round = ByteRounder(input, args.depth, args.rounding == StagedRounding::AsymmetricRows);
    staged_row = kOfIntegers ? StagedRow{round.scale(), round.zero_point()} : staged_row;
  }
  reinterpret_cast<StagedRow*>(args.output.tiles)[row] = staged_row;

  int64_t place = 0;
  for (int64_t index = 0; index < args.segment_count; ++index, staged_segment += height) {
    const DepthSegment segment = args.segments[index];
    const float* from = input + segment.first;
    if (rounds_blocks && segment.first == segment.block * args.block) {
      round = ByteRounder(from, smaller(args.block, args.depth - segment.first), false);
    }
    Ints sums{};
    const auto add = [&](Vec x, Ints is_valid) {
      sums += stage_vector(values + (place & -run) * height + (place & (run - 1)), x, is_valid, round, rounds);
      place += kLanes;
    };
    int at = 0;
    for (; at + kLanes <= segment.count; at += kLanes) {
      add(load(from + at), ~Ints{});
    }
    for (; at < segment.chunks * kChunkDepth; at += kLanes) {
      const int count = segment.count - at;
      add(count > 0 ? load(from + at, Part{count}) : Vec{}, lane_numbers() < count);
    }
    if constexpr (kOfIntegers) {
      const int32_t negated_sum = -across_lanes(sums, wrapping_add)[0];
      *staged_segment = {negated_sum * args.zero_point, static_cast<float>(negated_sum), round.scale()};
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

[[gnu::flatten]] void finish(const CompressedArgs& args, const StagedRow* staged, float* totals, int64_t first_row,
                             int64_t rows, int64_t column) {
  constexpr int kWidth = kCompressedPanelVectors * kLanes;
  const int64_t columns = smaller(args.columns - column, kWidth);
  const Activation& activation = args.epilogue.activation;
  const Rows<const float> residual = from(args.epilogue.residual, first_row, column);
  const Rows<float> output = from(args.epilogue.output, first_row, column);
  const bool only_clamps = activation.is_clamp && residual.data == nullptr;
  const Rows<float> sums{totals, kWidth};
  const Rows<float> target = only_clamps ? output : sums;
  const Vec low = splat(only_clamps ? activation.alpha : -kInfinity);
  const Vec high = splat(only_clamps ? activation.beta : kInfinity);
  for_each_vector(columns, [&](int64_t at, auto lanes) {
    const Vec bias = args.epilogue.bias != nullptr ? load(args.epilogue.bias + column + at, lanes) : Vec{};
    const Vec column_sums = args.column_sums != nullptr ? load(args.column_sums + column + at) : Vec{};
    for (int64_t row = 0; row < rows; ++row) {
      const Vec sum = fma(splat(-staged[row].zero_point), column_sums, load(row_of(sums, row) + at));
      store(row_of(target, row) + at, clamp(fma(sum, splat(staged[row].scale), bias), low, high), lanes);
    }
  });
  if (args.is_gated) {
    const Rows<const float> values{totals, kWidth};
    activation.kernel({rows, columns, values, sums, activation.alpha, activation.beta});
    const FloatModeScope unflushed(FloatMode::Ieee);  // The gate is no part of the sum.
    kBinary.mul({rows, columns, values, residual, output, Repeated::Neither});
  } else if (!only_clamps) {
    apply_epilogue(rows, columns, sums, {nullptr, residual, output, activation});
  }
}

}  // namespace

constinit const CompressedSteps kCompressedSteps{stage, finish};

}  // namespace tercel::cpu::TERCEL_SET
