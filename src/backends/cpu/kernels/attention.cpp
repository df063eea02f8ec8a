// Attention, transposed: each lane is a query. Keys and values are then read where they lie, one number at a time, and
// the softmax needs no sum across lanes.

#include "backends/cpu/kernels/entry_points.h"
#include "backends/cpu/kernels/product_tile.h"
#include "backends/cpu/kernels/vector_math.h"

namespace tercel::cpu::TERCEL_SET {
namespace {

/// A matrix that may be transposed.
struct StridedMatrix {
  const float* data;
  int64_t row_stride;
  int64_t column_stride;
};

/// output = left * right + kept * output, for some rows. Without `kept`, the output is only written.
template <int Height, int Vectors>
[[gnu::always_inline]] inline void multiply_tile(StridedMatrix left, int64_t depth, const Vec* right, const Vec* kept,
                                                 Vec* output) {
  Vec sums[Height][Vectors];
  for_each_sum(sums, [](Vec& sum, int, int) { sum = Vec{}; });
  for (const Vec* end = right + depth * Vectors; right != end; right += Vectors, left.data += left.column_stride) {
    for_each_sum(sums, [&](Vec& sum, int row, int vector) {
      sum = add_product(sum, splat(left.data[row * left.row_stride]), right[vector]);
    });
  }
  if (kept != nullptr) {
    for_each_sum(sums,
                 [&](Vec& sum, int row, int vector) { sum = fma(output[row * Vectors + vector], kept[vector], sum); });
  }
  for_each_sum(sums, [&](Vec& sum, int row, int vector) { output[row * Vectors + vector] = sum; });
}

template <int Vectors>
[[gnu::flatten, gnu::noinline]] void multiply(int64_t rows, StridedMatrix left, int64_t depth, const Vec* right,
                                              const Vec* kept, Vec* output) {
  const auto take = [&]<int Height>() __attribute__((always_inline)) {
    multiply_tile<Height, Vectors>(left, depth, right, kept, output);
    left.data += Height * left.row_stride;
    output += Height * Vectors;
  };
  // Two short tiles do better than a tall one and a rest that has too few sums to keep the multipliers busy.
  constexpr int kTall = kTiles.gemm_rows;
  constexpr int kShort = 4;
  for (; rows >= kTall + kShort || (rows >= kTall && rows < 2 * kShort); rows -= kTall) {
    take.template operator()<kTall>();
  }
  for (; rows >= kShort; rows -= kShort) {
    take.template operator()<kShort>();
  }
  for (; rows > 0; --rows) {
    take.template operator()<1>();
  }
}

/// Goes through the keys in passes. It keeps each query's highest score so far, and rescales the sums when that rises.
template <int Vectors>
class QueryPanel {
 public:
  explicit QueryPanel(const AttentionArgs& args)
      : args_(args),
        queries_(reinterpret_cast<Vec*>(args.scratch)),
        sums_(queries_ + args.key_size * Vectors),
        scores_(sums_ + args.value_size * Vectors) {}

  [[gnu::flatten, gnu::noinline]] void run() {
    transpose_into(queries_, args_.key_size, args_.query_rows);
    for (int64_t at = 0; at < args_.key_size * Vectors; ++at) {
      queries_[at] *= args_.scale;
    }
    Vec ones[Vectors];
    for (int vector = 0; vector < Vectors; ++vector) {
      ones[vector] = splat(1);
      peaks_[vector] = splat(-__FLT_MAX__);  // Finite, so that a pass of hidden keys gives zeros and not NaN.
      totals_[vector] = Vec{};
    }
    const int64_t passes = (args_.keys + kKeysInPass - 1) / kKeysInPass;
    const int64_t step =
        ((args_.keys + passes - 1) / passes + kTiles.gemm_rows - 1) / kTiles.gemm_rows * kTiles.gemm_rows;
    static_assert(kKeysInPass % kTiles.gemm_rows == 0);
    for (int64_t first = 0; first < args_.keys; first += step) {
      const int64_t keys = smaller(args_.keys - first, step);
      const bool is_masked = args_.mask.data != nullptr;
      if (is_masked) {
        start_from_mask(first, keys);
      }
      multiply<Vectors>(keys, {row_of(args_.key_rows, first), args_.key_rows.stride, 1}, args_.key_size, queries_,
                        is_masked ? ones : nullptr, scores_);
      Vec rescalings[Vectors];
      for (int vector = 0; vector < Vectors; ++vector) {
        rescalings[vector] = exponentiate(keys, vector);
      }
      multiply<Vectors>(args_.value_size, {row_of(args_.value_rows, first), 1, args_.value_rows.stride}, keys, scores_,
                        first != 0 ? rescalings : nullptr, sums_);
    }
    write_output();
  }

 private:
  static constexpr int kWidth = Vectors * kLanes;
  static constexpr int kChains = 4;

  void transpose_into(Vec* panel, int64_t length, Rows<const float> rows) const {
    for (int64_t at = 0; at < length && args_.queries < kWidth; ++at) {
      panel[at * Vectors + Vectors - 1] = Vec{};
    }
    transpose(length, args_.queries, rows, {reinterpret_cast<float*>(panel), kWidth});
  }

  void start_from_mask(int64_t first, int64_t keys) {
    if (args_.mask.stride != 0) {
      return transpose_into(scores_, keys, from(args_.mask, 0, first));
    }
    for (int64_t key = 0; key < keys; ++key) {
      TERCEL_UNROLL
      for (int vector = 0; vector < Vectors; ++vector) {
        scores_[key * Vectors + vector] = splat(args_.mask.data[first + key]);
      }
    }
  }

  /// Turns one vector's scores into weights, and returns what the earlier passes' sums must be multiplied by.
  Vec exponentiate(int64_t keys, int vector) {
    Vec* scores = scores_ + vector;
    const auto score = [&](int64_t key) -> Vec& { return scores[key * Vectors]; };
    const int64_t whole = keys / kChains * kChains;
    Vec peak = peaks_[vector];
    for (int64_t key = 0; key < whole; key += kChains) {
      peak = max(peak, max(max(score(key), score(key + 1)), max(score(key + 2), score(key + 3))));
    }
    for (int64_t key = whole; key < keys; ++key) {
      peak = max(peak, score(key));
    }

    const auto weight_of = [&](Vec x) { return exp_from(exp_parts(max(splat(-88), x - peak))); };
    const Vec rescaling = weight_of(peaks_[vector]);
    Vec total = totals_[vector] * rescaling;
    for (int64_t key = 0; key < whole; key += kChains) {
      Vec weights[kChains];
      TERCEL_UNROLL
      for (int chain = 0; chain < kChains; ++chain) {
        weights[chain] = weight_of(score(key + chain));
      }
      TERCEL_UNROLL
      for (int chain = 0; chain < kChains; ++chain) {
        score(key + chain) = weights[chain];
      }
      total += (weights[0] + weights[1]) + (weights[2] + weights[3]);
    }
    for (int64_t key = whole; key < keys; ++key) {
      total += score(key) = weight_of(score(key));
    }
    peaks_[vector] = peak;
    totals_[vector] = total;
    return rescaling;
  }

  void write_output() {
    for (int vector = 0; vector < Vectors; ++vector) {
      // A total of 0 or NaN gives NaN, as a softmax does.
      const Vec share = 1.0F / totals_[vector];
      const Ints is_kept = args_.zeroes_nan_weights ? totals_[vector] > 0.0F : ~Ints{};
      for (int64_t at = vector; at < args_.value_size * Vectors; at += Vectors) {
        sums_[at] = is_kept ? sums_[at] * share : Vec{};
      }
    }
    transpose(args_.queries, args_.value_size, {reinterpret_cast<const float*>(sums_), kWidth}, args_.output);
  }

  const AttentionArgs& args_;
  Vec* queries_;
  Vec* sums_;
  Vec* scores_;
  Vec peaks_[Vectors];
  Vec totals_[Vectors];
};

template <int Vectors = kTiles.gemm_vectors>
void attend_in_panel(const AttentionArgs& args) {
  if constexpr (Vectors > 1) {
    if (args.queries <= (Vectors - 1) * kLanes) {
      return attend_in_panel<Vectors - 1>(args);
    }
  }
  QueryPanel<Vectors>(args).run();
}

/// For queries too few to fill a vector, as when a token is generated.
void attend_alone(const AttentionArgs& args, int64_t query) {
  float* weights = args.scratch;
  dot_rows({args.key_size, args.keys, row_of(args.query_rows, query), args.key_rows, weights});
  for_each_vector(args.keys, [&](int64_t at, auto lanes) {
    const Vec scores = load(weights + at, lanes) * args.scale;
    store(weights + at, args.mask.data != nullptr ? scores + load(row_of(args.mask, query) + at, lanes) : scores,
          lanes);
  });
  kReduce.softmax({1, args.keys, {weights, 0}, {weights, 0}});
  if (args.zeroes_nan_weights && __builtin_isnan(weights[0])) {
    __builtin_memset(weights, 0, args.keys * sizeof(float));
  }
  weigh_rows({args.keys, args.value_size, weights, args.value_rows, row_of(args.output, query)});
}

}  // namespace

void attend(const AttentionArgs& args) {
  if (args.queries > kLanes / 4) {
    return attend_in_panel(args);
  }
  for (int64_t query = 0; query < args.queries; ++query) {
    attend_alone(args, query);
  }
}

}  // namespace tercel::cpu::TERCEL_SET
