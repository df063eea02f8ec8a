// Attention for devices with no local memory of their own, such as Mali and CPUs. A work item keeps the scores of a
// block of queries and keys in registers, and there are no barriers. Its sums, of which a head may have any number,
// wait in `partials` between passes.

#include "attention.cl"

INLINE float4 add_weighted(float4 weights, const float4 quads[4], float4 sums) {
  sums = fma((float4)weights.y, quads[1], fma((float4)weights.x, quads[0], sums));
  return fma((float4)weights.w, quads[3], fma((float4)weights.z, quads[2], sums));
}

/// Of two quads of keys. Those past the slice are copies of its last.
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

/// Shrinks each query's sums, and adds the weighted values.
INLINE void weigh_block(const Attention* attention, const Head* head, int query, int key,
                        const float shrinks[kBlockQueries], float4 weights[kBlockQueries][2]) {
  for (int column = 0; column < attention->value_size; column += 4) {
    float4 values[kBlockKeys];
    UNROLLED(j, kBlockKeys) {
      values[j] = key + j < head->end_key ? load(head->v + (key + j) * attention->v.row_stride + column, 1,
                                                 attention->value_size - column, (Coding){0})
                                          : 0;
    }
    UNROLLED(i, kBlockQueries) {
      global float4* sums = partial_row(attention, head, query + i) + column / 4;
      const float4 earlier = key == head->first_key ? 0 : *sums * shrinks[i];
      *sums = add_weighted(weights[i][1], values + 4, add_weighted(weights[i][0], values, earlier));
    }
  }
}

kernel void attend_in_blocks(ATTENTION_ARGUMENTS, Divisor blocks_down, int items) {
  THIS_ITEM(item);
  int index = item;
  const int query = kBlockQueries * take_digit(&index, blocks_down);
  const int slice = take_digit(&index, attention.slices);
  HEAD(head, index, slice);

  float peaks[kBlockQueries];
  float totals[kBlockQueries];
  UNROLLED(i, kBlockQueries) {
    peaks[i] = -INFINITY;
    totals[i] = 0;
  }
  for (int key = head.first_key; key < head.end_key; key += kBlockKeys) {
    bool is_hidden = head.mask != 0;
    UNROLLED(n, 2 * kBlockQueries) {
      is_hidden =
          is_hidden && are_hidden(&attention, bias_of(&attention, &head, query + n / 2, key + n % 2 * 4), peaks[n / 2]);
    }
    if (is_hidden) {
      continue;
    }
    float4 scores[kBlockQueries][2] = {0};
    score_block(&attention, &head, query, key, scores);
    float shrinks[kBlockQueries];
    UNROLLED(i, kBlockQueries) {
      UNROLLED(quad, 2) {
        scores[i][quad] = score_of(&attention, scores[i][quad], bias_of(&attention, &head, query + i, key + 4 * quad));
      }
      shrinks[i] =
          to_weights(&attention, largest_of(fmax(scores[i][0], scores[i][1])), scores[i], &peaks[i], &totals[i]);
    }
    weigh_block(&attention, &head, query, key, shrinks, scores);
  }
  UNROLLED(i, kBlockQueries) {
    partial_row(&attention, &head, query + i)[attention.value_quads.value] = (float4)(peaks[i], totals[i], 0, 0);
  }
}
