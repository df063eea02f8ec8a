// Flash attention (see attention.cl) for devices with no local memory of their own, such as Mali and CPUs. A work item
// keeps the scores of 4 queries by 8 keys in registers, and there are no barriers. The weighted values, whose number is
// known only at run time, accumulate in `partials`, so `join_keys` always follows.

#include "attention.cl"

INLINE float4 add_weighted(float4 weights, const float4 quads[4], float4 sums) {
  sums = fast_fma((float4)weights.y, quads[1], fast_fma((float4)weights.x, quads[0], sums));
  return fast_fma((float4)weights.w, quads[3], fast_fma((float4)weights.z, quads[2], sums));
}

/// Adds Q K^T for two quads of keys. Keys past the split are copies of its last.
INLINE void score_block(const Attention* attention, const Head* head, int query, int key,
                        float4 scores[kBlockQueries][2]) {
  for (int depth = 0; depth < attention->key_size; depth += 4) {
    const int count = attention->key_size - depth;
    float4 queries[kBlockQueries];
    UNROLLED(i, kBlockQueries) {
      queries[i] = load(head->q + min(query + i, attention->queries - 1) * attention->q.row_stride + depth, 1, count,
                        (Coding){0}) *
                   attention->query_scale;
    }
    UNROLLED(quad, 2) {
      float4 keys[4];
      UNROLLED(j, 4) {
        keys[j] = load(head->k + min(key + 4 * quad + j, head->end_key - 1) * attention->k.row_stride + depth, 1, count,
                       (Coding){0});
      }
      float4 along[4];
      transpose_quads(keys, along);
      UNROLLED(i, kBlockQueries) {
        scores[i][quad] = add_weighted(queries[i], along, scores[i][quad]);
      }
    }
  }
}

/// Rescales each query's sums, and adds the block's weighted values.
INLINE void weigh_block(const Attention* attention, const Head* head, int query, int key,
                        const float rescales[kBlockQueries], float4 weights[kBlockQueries][2]) {
  for (int column = 0; column < attention->value_size; column += 4) {
    float4 values[kBlockKeys];
    UNROLLED(j, kBlockKeys) {
      values[j] = key + j < head->end_key ? load(head->v + (key + j) * attention->v.row_stride + column, 1,
                                                 attention->value_size - column, (Coding){0})
                                          : 0;
    }
    UNROLLED(i, kBlockQueries) {
      global float4* sums = partial_row(attention, head, query + i) + column / 4;
      const float4 earlier = key == head->first_key ? 0 : *sums * rescales[i];
      *sums = add_weighted(weights[i][1], values + 4, add_weighted(weights[i][0], values, earlier));
    }
  }
}

kernel void attend_in_blocks(ATTENTION_ARGUMENTS, Divisor blocks_down, int items) {
  THIS_ITEM(item);
  int index = item;
  const int query = kBlockQueries * divmod(&index, blocks_down);
  const int split = divmod(&index, attention.splits);
  HEAD(head, index, split, query, kBlockQueries);

  float row_maxes[kBlockQueries];
  float denominators[kBlockQueries];
  UNROLLED(i, kBlockQueries) {
    row_maxes[i] = -INFINITY;
    denominators[i] = 0;
  }
  for (int key = head.first_key; key < head.end_key; key += kBlockKeys) {
    bool is_hidden = head.mask != 0;
    UNROLLED(n, 2 * kBlockQueries) {
      is_hidden = is_hidden &&
                  are_hidden(&attention, bias_of(&attention, &head, query + n / 2, key + n % 2 * 4), row_maxes[n / 2]);
    }
    if (is_hidden) {
      continue;
    }
    float4 scores[kBlockQueries][2] = {0};
    score_block(&attention, &head, query, key, scores);
    float rescales[kBlockQueries];
    UNROLLED(i, kBlockQueries) {
      UNROLLED(quad, 2) {
        scores[i][quad] = score_of(&attention, scores[i][quad], bias_of(&attention, &head, query + i, key + 4 * quad));
      }
      rescales[i] = update_softmax(&attention, largest_of(fmax(scores[i][0], scores[i][1])), scores[i], &row_maxes[i],
                                   &denominators[i]);
    }
    weigh_block(&attention, &head, query, key, rescales, scores);
  }
  UNROLLED(i, kBlockQueries) {
    partial_row(&attention, &head, query + i)[attention.value_quads.value] =
        (float4)(row_maxes[i], denominators[i], 0, 0);
  }
}
