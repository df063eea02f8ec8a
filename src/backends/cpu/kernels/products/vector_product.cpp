// With few vectors, each value of the matrix is used so seldom that packing it would cost more than the product. A part
// of the matrix meets all the vectors while it is in the cache.

#include "backends/cpu/kernels/entry_points.h"
#include "backends/cpu/kernels/integer_math.h"
#include "backends/cpu/kernels/vector_math.h"

namespace tercel::cpu::TERCEL_SET {
namespace {

// Independent sums, to hide the latency of multiplying.
constexpr int kChains = 4;

template <int Height>
void dot_some_rows(const VectorProductArgs& args, int64_t index, int64_t first) {
  Vec sums[Height] = {};
  for_each_vector(args.depth, [&](int64_t at, auto lanes) {
    const Vec factors = load(args.vectors + index * args.depth + at, lanes);
    TERCEL_UNROLL
    for (int row = 0; row < Height; ++row) {
      sums[row] = fma(factors, load(row_of(args.matrix, first + row) + at, lanes), sums[row]);
    }
  });
  TERCEL_UNROLL
  for (int row = 0; row < Height; ++row) {
    row_of(args.output, index)[first + row] = across_lanes(sums[row], [](Vec a, Vec b) { return a + b; })[0];
  }
}

template <int Vectors, typename Lanes>
void weigh_some_columns(const VectorProductArgs& args, int64_t index, int64_t first, Lanes lanes) {
  Vec sums[Vectors] = {};
  for (int64_t row = 0; row < args.depth; ++row) {
    const float* values = row_of(args.matrix, row) + first;
    TERCEL_UNROLL
    for (int vector = 0; vector < Vectors; ++vector) {
      sums[vector] =
          fma(splat(args.vectors[index * args.depth + row]), load(values + vector * kLanes, lanes), sums[vector]);
    }
  }
  TERCEL_UNROLL
  for (int vector = 0; vector < Vectors; ++vector) {
    store(row_of(args.output, index) + first + vector * kLanes, sums[vector], lanes);
  }
}

template <typename Lanes>
void store_outputs(const IntegerEpilogue& epilogue, int64_t column, Ints products, Lanes lanes) {
  const Ints sums = wrapping_add(products, load_ints(epilogue.offsets + column));
  if (epilogue.multipliers == nullptr) {
    return store_ints(reinterpret_cast<int32_t*>(epilogue.output.data) + column, sums, lanes);
  }
  const Vec reals = to_floats(sums) * load(epilogue.multipliers + column);
  if (epilogue.bias != nullptr) {
    store(reinterpret_cast<float*>(epilogue.output.data) + column, reals + load(epilogue.bias + column), lanes);
  } else {
    store_ints(epilogue.output.data + column, OutputRounder(epilogue.range)(reals), lanes);
  }
}

template <typename Weight, int Vectors, typename Lanes>
void weigh_some_bytes(const ByteVectorProductArgs& args, int64_t first, Lanes lanes) {
  Bits sums[Vectors] = {};
  uint32_t vector_sum = 0;
  for (int64_t row = 0; row < args.depth; ++row) {
    const auto* weights = reinterpret_cast<const Weight*>(row_of(args.matrix, row)) + first;
    const int32_t factor = (args.vector[row] ^ args.flip) - args.zero_point;
    vector_sum += factor;
    TERCEL_UNROLL
    for (int vector = 0; vector < Vectors; ++vector) {
      sums[vector] += __builtin_bit_cast(Bits, load_ints(weights + vector * kLanes, lanes) * factor);
    }
  }
  TERCEL_UNROLL
  for (int vector = 0; vector < Vectors; ++vector) {
    const int64_t column = first + vector * kLanes;
    const Bits excess = __builtin_bit_cast(Bits, load_ints(args.matrix_zero_points + column)) * vector_sum;
    store_outputs(args.epilogue, column, __builtin_bit_cast(Ints, sums[vector] - excess), lanes);
  }
}

template <typename Weight>
[[gnu::flatten]] void weigh_bytes_of(const ByteVectorProductArgs& args) {
  constexpr int kVectors = 2 * kChains;
  int64_t column = 0;
  for (; column + kVectors * kLanes <= args.count; column += kVectors * kLanes) {
    weigh_some_bytes<Weight, kVectors>(args, column, Whole{});
  }
  for_each_vector(args.count - column,
                  [&](int64_t at, auto lanes) { weigh_some_bytes<Weight, 1>(args, column + at, lanes); });
}

}  // namespace

void weigh_byte_rows(const ByteVectorProductArgs& args) {
  args.is_signed ? weigh_bytes_of<int8_t>(args) : weigh_bytes_of<uint8_t>(args);
}

[[gnu::flatten]] void dot_rows(const VectorProductArgs& args) {
  int64_t row = 0;
  for (; row + kChains <= args.count; row += kChains) {
    for (int64_t index = 0; index < args.vector_count; ++index) {
      dot_some_rows<kChains>(args, index, row);
    }
  }
  for (; row < args.count; ++row) {
    for (int64_t index = 0; index < args.vector_count; ++index) {
      dot_some_rows<1>(args, index, row);
    }
  }
}

[[gnu::flatten]] void weigh_rows(const VectorProductArgs& args) {
  int64_t column = 0;
  for (; column + kChains * kLanes <= args.count; column += kChains * kLanes) {
    for (int64_t index = 0; index < args.vector_count; ++index) {
      weigh_some_columns<kChains>(args, index, column, Whole{});
    }
  }
  for_each_vector(args.count - column, [&](int64_t at, auto lanes) {
    for (int64_t index = 0; index < args.vector_count; ++index) {
      weigh_some_columns<1>(args, index, column + at, lanes);
    }
  });
}

}  // namespace tercel::cpu::TERCEL_SET
