// Flash attention with an online softmax, transposed: each lane is a query. Keys and values are then read where they
// lie, one number at a time, and the softmax needs no sum across lanes.
//
// That form sums the values before it divides by the total weight, so it can overflow where the definition does not,
// and it leaves out hidden keys. A query for which either may matter is done again in the definition's order.

#include "backends/cpu/kernels/entry_points.h"
#include "backends/cpu/kernels/products/product_tile.h"
#include "backends/cpu/kernels/vector_math.h"

namespace tercel::cpu::TERCEL_SET {
namespace {

/// A matrix that may be transposed.
struct StridedMatrix {
  const float* data;
  int64_t row_stride;
  int64_t column_stride;
};

/// output = join(left * right, output, vector), for some rows.
template <int Height, int Vectors, typename Join>
[[gnu::always_inline]] inline void multiply_tile(StridedMatrix left, int64_t depth, const Vec* right, const Join& join,
                                                 Vec* output) {
  Vec sums[Height][Vectors];
  for_each_sum(sums, [](Vec& sum, int, int) { sum = Vec{}; });
  for (const Vec* end = right + depth * Vectors; right != end; right += Vectors, left.data += left.column_stride) {
    for_each_sum(sums, [&](Vec& sum, int row, int vector) {
      sum = add_product(sum, splat(left.data[row * left.row_stride]), right[vector]);
    });
  }
  for_each_sum(sums, [&](Vec& sum, int row, int vector) {
    Vec& place = output[row * Vectors + vector];
    place = join(sum, place, vector);
  });
}

template <int Vectors, typename Join>
[[gnu::flatten, gnu::noinline]] void multiply(int64_t rows, StridedMatrix left, int64_t depth, const Vec* right,
                                              const Join& join, Vec* output) {
  const auto take = [&]<int Height>() __attribute__((always_inline)) {
    multiply_tile<Height, Vectors>(left, depth, right, join, output);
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

constexpr auto kOverwrite = [](Vec product, const Vec& /*earlier*/, int /*vector*/) { return product; };

Vec masked(Vec scores, Vec mask, float greatest_fill) {
  return mask <= greatest_fill ? mask : scores + mask;
}

/// The scale's two factors, for before and after the product. Shrinking early and growing late overflows last.
float early_scale(const AttentionArgs& args) {
  return __builtin_fabsf(args.scale) <= 1 ? args.scale : 1;
}

float late_scale(const AttentionArgs& args) {
  return __builtin_fabsf(args.scale) <= 1 ? 1 : args.scale;
}

/// Leaves the weights of the first `keys` in the scratch, and returns the highest score.
float weigh_keys(const AttentionArgs& args, int64_t query, int64_t keys) {
  float* weights = args.scratch;
  float* scaled_query = weights + args.keys;
  for_each_vector(args.key_size, [&](int64_t at, auto lanes) {
    store(scaled_query + at, load(row_of(args.query_rows, query) + at, lanes) * early_scale(args), lanes);
  });
  dot_rows({args.key_size, keys, scaled_query, args.key_rows, weights});
  for_each_vector(keys, [&](int64_t at, auto lanes) {
    const Vec scores = load(weights + at, lanes) * late_scale(args);
    store(weights + at,
          args.mask.data != nullptr ? masked(scores, load(row_of(args.mask, query) + at, lanes), args.greatest_fill)
                                    : scores,
          lanes);
  });
  float peak = 0;
  kReduce.max.floats({.rows = 1,
                      .channels = 1,
                      .input = {weights, 0},
                      .extents = {1, 1, keys},
                      .output = {&peak, 0},
                      .initial = -kInfinity,
                      .divisor = 1});
  kReduce.softmax({1, keys, {weights, 0}, {weights, 0}});
  return peak;
}

/// In the definition's order. Also for queries too few to fill a vector, as when a token is generated.
void attend_alone(const AttentionArgs& args, int64_t query) {
  int64_t keys = args.keys_in_sight;
  if (weigh_keys(args, query, keys) <= args.least_visible && keys < args.keys) {
    keys = args.keys;
    weigh_keys(args, query, keys);
  }
  float* weights = args.scratch;
  if (args.zeroes_nan_weights && __builtin_isnan(weights[0])) {
    __builtin_memset(weights, 0, keys * sizeof(float));
  }
  weigh_rows({keys, args.value_size, weights, args.value_rows, row_of(args.output, query)});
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
      queries_[at] *= early_scale(args_);
    }
    for (int vector = 0; vector < Vectors; ++vector) {
      peaks_[vector] = splat(-__FLT_MAX__);  // Finite, so that a pass of hidden keys gives zeros and not NaN.
      totals_[vector] = Vec{};
    }
    const int64_t all_keys = args_.keys_in_sight;
    const int64_t passes = (all_keys + kKeysInPass - 1) / kKeysInPass;
    const int64_t step =
        ((all_keys + passes - 1) / passes + kTiles.gemm_rows - 1) / kTiles.gemm_rows * kTiles.gemm_rows;
    static_assert(kKeysInPass % kTiles.gemm_rows == 0);
    for (int64_t first = 0; first < all_keys; first += step) {
      const int64_t keys = smaller(all_keys - first, step);
      score_keys(first, keys);
      Vec rescalings[Vectors];
      for (int vector = 0; vector < Vectors; ++vector) {
        rescalings[vector] = exponentiate(keys, vector);
      }
      const StridedMatrix values{row_of(args_.value_rows, first), 1, args_.value_rows.stride};
      const auto add_to_rescaled = [&](Vec product, Vec earlier, int vector) {
        return fma(earlier, rescalings[vector], product);
      };
      first == 0 ? multiply<Vectors>(args_.value_size, values, keys, scores_, kOverwrite, sums_)
                 : multiply<Vectors>(args_.value_size, values, keys, scores_, add_to_rescaled, sums_);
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

  void score_keys(int64_t first, int64_t keys) {
    const StridedMatrix key_rows{row_of(args_.key_rows, first), args_.key_rows.stride, 1};
    if (args_.mask.data == nullptr && late_scale(args_) == 1) {
      return multiply<Vectors>(keys, key_rows, args_.key_size, queries_, kOverwrite, scores_);
    }
    start_from_mask(first, keys);
    const auto scale_and_mask = [scale = late_scale(args_), fill = args_.greatest_fill](Vec product, Vec mask, int) {
      return masked(product * scale, mask, fill);
    };
    multiply<Vectors>(keys, key_rows, args_.key_size, queries_, scale_and_mask, scores_);
  }

  void start_from_mask(int64_t first, int64_t keys) {
    if (args_.mask.data != nullptr && args_.mask.stride != 0) {
      return transpose_into(scores_, keys, from(args_.mask, 0, first));
    }
    for (int64_t key = 0; key < keys; ++key) {
      TERCEL_UNROLL
      for (int vector = 0; vector < Vectors; ++vector) {
        scores_[key * Vectors + vector] = splat(args_.mask.data != nullptr ? args_.mask.data[first + key] : 0);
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
    Ints is_settled[Vectors];
    for (int vector = 0; vector < Vectors; ++vector) {
      // A total of 0 or NaN gives NaN, as a softmax does.
      const Vec share = 1.0F / totals_[vector];
      const Ints has_weights = totals_[vector] > 0.0F;
      const Ints is_kept = args_.zeroes_nan_weights ? has_weights : ~Ints{};
      Vec magnitude{};
      for (int64_t at = vector; at < args_.value_size * Vectors; at += Vectors) {
        magnitude += abs(sums_[at]);
        sums_[at] = is_kept ? sums_[at] * share : Vec{};
      }
      const Ints saw_all = args_.keys_in_sight == args_.keys ? ~Ints{} : ~(peaks_[vector] <= args_.least_visible);
      is_settled[vector] = saw_all & (~has_weights | (magnitude < kInfinity));
    }
    transpose(args_.queries, args_.value_size, {reinterpret_cast<const float*>(sums_), kWidth}, args_.output);
    for (int64_t query = 0; query < args_.queries; ++query) {
      if (is_settled[query / kLanes][query % kLanes] == 0) {
        attend_alone(args_, query);
      }
    }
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
