// Flash attention (Dao et al., 2022), with an online softmax (Milakov and Gimelshein, 2018).
//
// Attention is softmax(scale * Q K^T + mask) V. The matrix of scores, queries by keys, outgrows the cache, so it is
// never stored whole. A panel of queries visits the keys in blocks, and each query keeps three running values:
//
//   new_max = max(old_max, the block's scores)
//   weights = exp(scores - new_max)
//   total   = total * exp(old_max - new_max) + sum(weights)
//   sums    = sums  * exp(old_max - new_max) + weights V
//
// and its output is sums / total. For example, a first block with the score 1 leaves total = 1. If the next has the
// score 3, the maximum rises by 2, and total becomes exp(-2) + 1, just as if 3 had been subtracted from the start.
//
// Everything is held transposed, with one query in each SIMD lane. Keys and values then need no packing, since their
// elements are broadcast from where they lie, and the softmax needs no horizontal reduction.
//
// Only the keys within some query's window are visited, and in the blocks at its edges a comparison hides the others.
//
// This form differs from the definition in three ways. It sums the values before it divides by the total, so it can
// overflow where the definition does not. It skips the trailing keys that a mask hides from the whole panel. And it
// multiplies the values in other queries' windows by 0. A query for which any of those may matter is computed again on
// its own, in the definition's order.

#include "backends/cpu/kernels/attention/scores.h"
#include "backends/cpu/kernels/products/product_tile.h"

namespace tercel::cpu::TERCEL_SET {
namespace {

/// A view of a matrix, which is transposed by swapping its strides.
struct StridedMatrix {
  const float* data;
  int64_t row_stride;
  int64_t column_stride;
};

/// The GEMM microkernel, for `Height` rows of `left` and a `right` that is [depth, Vectors]. Each vector of the output
/// becomes `join(its product, its old value, its index in the row)`.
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
  // Eight rows go as 4 + 4, not 6 + 1 + 1: a tile of one row has too few accumulators to hide the FMA's latency.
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

/// The flash attention loop, for up to `Vectors * kLanes` queries of one head.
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
      running_max_[vector] = splat(kLeastMaximum);
      running_total_[vector] = Vec{};
    }
    const int64_t start = larger(args_.first_key, 0);
    const int64_t end = smaller(args_.end_key + args_.queries - 1, args_.keys_in_sight);
    if (start >= end) {
      for (int64_t query = 0; query < args_.queries; ++query) {
        attend_one_query(args_, query);
      }
      return;
    }
    // Blocks of about equal size, in whole tiles.
    const int64_t blocks = (end - start + kKeysInPass - 1) / kKeysInPass;
    const int64_t block_keys =
        ((end - start + blocks - 1) / blocks + kTiles.gemm_rows - 1) / kTiles.gemm_rows * kTiles.gemm_rows;
    static_assert(kKeysInPass % kTiles.gemm_rows == 0);
    for (int64_t first = start; first < end; first += block_keys) {
      const int64_t keys = smaller(end - first, block_keys);
      score_keys(first, keys);
      hide_outside_windows(first, keys);
      Vec rescalings[Vectors];
      for (int vector = 0; vector < Vectors; ++vector) {
        rescalings[vector] = update_softmax(keys, vector);
      }
      const StridedMatrix values{row_of(args_.value_rows, first), 1, args_.value_rows.stride};
      const auto add_to_rescaled = [&](Vec product, Vec earlier, int vector) {
        return fma(earlier, rescalings[vector], product);
      };
      first == start ? multiply<Vectors>(args_.value_size, values, keys, scores_, kOverwrite, sums_)
                     : multiply<Vectors>(args_.value_size, values, keys, scores_, add_to_rescaled, sums_);
    }
    write_output();
  }

 private:
  static constexpr int kWidth = Vectors * kLanes;
  static constexpr int kChains = 4;  // Independent exponentials in flight, to hide their latency.

  /// From [queries, length] to [length, Vectors], with zeros in the lanes that have no query.
  void transpose_into(Vec* panel, int64_t length, Rows<const float> rows) const {
    for (int64_t at = 0; at < length && args_.queries < kWidth; ++at) {
      panel[at * Vectors + Vectors - 1] = Vec{};
    }
    transpose(length, args_.queries, rows, {reinterpret_cast<float*>(panel), kWidth});
  }

  /// scores_ = scale * K Q^T + mask, for one block of keys.
  void score_keys(int64_t first, int64_t keys) {
    const StridedMatrix key_rows{row_of(args_.key_rows, first), args_.key_rows.stride, 1};
    if (args_.soft_cap > 0) {
      multiply<Vectors>(keys, key_rows, args_.key_size, queries_, kOverwrite, scores_);
      return cap_and_mask(first, keys);
    }
    if (args_.mask.data == nullptr && late_scale(args_) == 1) {
      return multiply<Vectors>(keys, key_rows, args_.key_size, queries_, kOverwrite, scores_);
    }
    load_mask(scores_, first, keys);
    const auto scale_and_mask = [scale = late_scale(args_), fill = args_.greatest_fill](Vec product, Vec mask, int) {
      return masked(product * scale, mask, fill);
    };
    multiply<Vectors>(keys, key_rows, args_.key_size, queries_, scale_and_mask, scores_);
  }

  void cap_and_mask(int64_t first, int64_t keys) {
    Vec* mask = scores_ + kKeysInPass * Vectors;
    load_mask(mask, first, keys);
    for (int64_t at = 0; at < keys * Vectors; ++at) {
      scores_[at] = masked(soft_capped(scores_[at] * late_scale(args_), args_.soft_cap), mask[at], args_.greatest_fill);
    }
  }

  /// Fills `panel` with the block's mask, or zeros. A mask of stride 0 is the same for every query.
  void load_mask(Vec* panel, int64_t first, int64_t keys) const {
    if (args_.mask.data != nullptr && args_.mask.stride != 0) {
      return transpose_into(panel, keys, from(args_.mask, 0, first));
    }
    for (int64_t key = 0; key < keys; ++key) {
      TERCEL_UNROLL
      for (int vector = 0; vector < Vectors; ++vector) {
        panel[key * Vectors + vector] = splat(args_.mask.data != nullptr ? args_.mask.data[first + key] : 0);
      }
    }
  }

  void hide_outside_windows(int64_t first, int64_t keys) {
    for (int64_t key = first; key < first + keys; ++key) {
      const auto earliest = static_cast<int32_t>(larger(key - args_.end_key + 1, 0));  // Of the queries that see it.
      const auto latest = static_cast<int32_t>(smaller(key - args_.first_key, kWidth));
      if (earliest > 0 || latest < args_.queries - 1) {
        TERCEL_UNROLL
        for (int vector = 0; vector < Vectors; ++vector) {
          const Ints queries = lane_numbers() + vector * kLanes;
          Vec& score = scores_[(key - first) * Vectors + vector];
          score = ((queries >= earliest) & (queries <= latest)) ? score : splat(-kInfinity);
        }
      }
    }
  }

  /// The online softmax step, for one vector of queries: updates the running maximum and total, and turns the scores
  /// into weights in place. Returns exp(old_max - new_max), by which the earlier blocks' sums must be multiplied.
  Vec update_softmax(int64_t keys, int vector) {
    Vec* scores = scores_ + vector;
    const auto score = [&](int64_t key) -> Vec& { return scores[key * Vectors]; };
    const int64_t whole = keys / kChains * kChains;
    Vec highest = running_max_[vector];
    for (int64_t key = 0; key < whole; key += kChains) {
      highest = max(highest, max(max(score(key), score(key + 1)), max(score(key + 2), score(key + 3))));
    }
    for (int64_t key = whole; key < keys; ++key) {
      highest = max(highest, score(key));
    }

    const Vec rescaling = weight_of(running_max_[vector], highest);
    Vec total = running_total_[vector] * rescaling;
    for (int64_t key = 0; key < whole; key += kChains) {
      Vec weights[kChains];
      TERCEL_UNROLL
      for (int chain = 0; chain < kChains; ++chain) {
        weights[chain] = weight_of(score(key + chain), highest);
      }
      TERCEL_UNROLL
      for (int chain = 0; chain < kChains; ++chain) {
        score(key + chain) = weights[chain];
      }
      total += (weights[0] + weights[1]) + (weights[2] + weights[3]);
    }
    for (int64_t key = whole; key < keys; ++key) {
      total += score(key) = weight_of(score(key), highest);
    }
    running_max_[vector] = highest;
    running_total_[vector] = total;
    return rescaling;
  }

  /// Divides by the totals and transposes back. Then redoes queries whose sums are not finite, or that may need hidden
  /// keys or have none.
  void write_output() {
    Ints is_final[Vectors];
    for (int vector = 0; vector < Vectors; ++vector) {
      const Vec total = running_total_[vector];
      const Vec reciprocal = 1.0F / total_with_sink(args_, total, running_max_[vector]);
      const Ints has_weights = total > 0.0F;
      const Ints is_zeroed = args_.zeroes_nan_weights      ? ~has_weights
                             : args_.zeroes_hidden_queries ? total == 0.0F
                                                           : Ints{};
      Vec magnitude{};
      for (int64_t at = vector; at < args_.value_size * Vectors; at += Vectors) {
        magnitude += abs(sums_[at]);
        sums_[at] = is_zeroed ? Vec{} : sums_[at] * reciprocal;
      }
      const Ints saw_all = args_.keys_in_sight == args_.keys ? ~Ints{} : ~(running_max_[vector] <= args_.least_visible);
      is_final[vector] = saw_all & (is_zeroed | (has_weights & (magnitude < kInfinity)));
    }
    transpose(args_.queries, args_.value_size, {reinterpret_cast<const float*>(sums_), kWidth}, args_.output);
    for (int64_t query = 0; query < args_.queries; ++query) {
      if (is_final[query / kLanes][query % kLanes] == 0) {
        attend_one_query(args_, query);
      }
    }
  }

  const AttentionArgs& args_;
  Vec* queries_;  // [key_size, Vectors]
  Vec* sums_;     // [value_size, Vectors]: the weighted sums of the values, not yet divided by the totals.
  Vec* scores_;   // [keys of a block, Vectors]
  Vec running_max_[Vectors];
  Vec running_total_[Vectors];
};

/// Picks the narrowest panel that holds the queries.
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

constinit const AttentionKernels kAttention{attend_in_panel<>, attend_chunk, join_chunks, rotate};

}  // namespace tercel::cpu::TERCEL_SET
