// What the two forms of attention share. Both take the keys in passes, and keep for each query the largest score so
// far, its `peak`, and the sums of weights and of weighted values relative to that. So no score is stored.

#include "numbers.cl"

#define ATTENTION_ARGUMENTS TENSORS(y, q, k, v, mask, partials), Attention attention

/// The matrices of one head, and a slice of its keys.
typedef struct {
  global Stored* y;
  global const Stored* q;
  global const Stored* k;
  global const Stored* v;
  global const Stored* mask;
  global float4* partials;
  int first_key;
  int end_key;
} Head;

INLINE int start_of(const Attention* attention, Heads layout, int index) {
  const int head = take_digit(&index, attention->heads);
  return layout.offset + index * layout.batch_stride + divide(head, layout.sharing) * layout.head_stride;
}

/// A slice leaves a row for each query: the quads of its sums, and then one with its peak and its total weight.
INLINE int partial_size(const Attention* attention) {
  return attention->value_quads.value + 1;
}

INLINE global float4* partial_row(const Attention* attention, const Head* head, int query) {
  return head->partials + query * attention->slices.value * partial_size(attention);
}

#define MATRIX_OF(name, index) ((global Stored*)DATA(name) + start_of(&attention, attention.name, index))

#define HEAD(head, index, slice)                                                                                \
  const Head head = {                                                                                           \
      MATRIX_OF(y, index),                                                                                      \
      MATRIX_OF(q, index),                                                                                      \
      MATRIX_OF(k, index),                                                                                      \
      MATRIX_OF(v, index),                                                                                      \
      IS_PRESENT(mask) ? MATRIX_OF(mask, index) : (global Stored*)0,                                            \
      (global float4*)DATA(partials) +                                                                          \
          ((index)*attention.partial_rows.value * attention.slices.value + (slice)) * partial_size(&attention), \
      (slice)*attention.slice_keys,                                                                             \
      min(((slice) + 1) * attention.slice_keys, attention.keys)}

/// What is added to the scores of four keys. For those past the slice it is -infinity.
INLINE float4 bias_of(const Attention* attention, const Head* head, int query, int key) {
  const int count = head->end_key - key;
  const int row = min(query, attention->queries - 1) * attention->mask.row_stride;
  const float4 bias = head->mask != 0 && count > 0 ? load(head->mask + row + key, 1, count, (Coding){0}) : 0;
  return select((float4)-INFINITY, bias, (int4)(0, 1, 2, 3) < count);
}

INLINE float4 score_of(const Attention* attention, float4 product, float4 bias) {
  return select(product * attention->score_scale + bias, bias, bias <= attention->greatest_fill);
}

/// Whether keys with this bias can be left out, for a query with this peak.
INLINE bool are_hidden(const Attention* attention, float4 bias, float peak) {
  return peak > attention->visible && all(bias <= attention->hidden);
}

INLINE float largest_of(float4 x) {
  return fmax(fmax(x.x, x.y), fmax(x.z, x.w));
}

INLINE float sum_of(float4 x) {
  return (x.x + x.y) + (x.z + x.w);
}

/// What scores are measured from. A peak ignores NaN, which reaches the total through its weight.
INLINE float origin_of(float peak) {
  return peak == -INFINITY ? 0 : peak;
}

/// Turns two quads of a query's scores into weights, and brings its peak and total up to date. `largest` is of the
/// whole pass. Returns the factor by which its earlier sums shrink.
INLINE float to_weights(const Attention* attention, float largest, float4 scores[2], float* peak, float* total) {
  const float earlier = *peak;
  *peak = fmax(earlier, largest);
  UNROLLED(quad, 2) {
    scores[quad] = exp(scores[quad] - origin_of(*peak)) * attention->headroom;
  }
  const float shrink = exp(earlier - origin_of(*peak));
  *total = fma(*total, shrink, sum_of(scores[0] + scores[1]));
  return shrink;
}

INLINE void transpose_quads(const float4 from[4], float4 to[4]) {
  to[0] = (float4)(from[0].x, from[1].x, from[2].x, from[3].x);
  to[1] = (float4)(from[0].y, from[1].y, from[2].y, from[3].y);
  to[2] = (float4)(from[0].z, from[1].z, from[2].z, from[3].z);
  to[3] = (float4)(from[0].w, from[1].w, from[2].w, from[3].w);
}

/// Writes those of four results that exist.
INLINE void write_results(const Attention* attention, const Head* head, int query, int column, float4 sums,
                          float total) {
  if (query < attention->queries && column < attention->value_size) {
    const float4 results = total > 0 || !attention->zeroes_nan_weights ? sums * (1 / total) : 0;
    store(results, head->y + query * attention->y.row_stride + column, 1, attention->value_size - column);
  }
}

/// A work item has four results of one query.
kernel void join_keys(ATTENTION_ARGUMENTS, int items) {
  THIS_ITEM(item);
  int index = item;
  const int quad = take_digit(&index, attention.value_quads);
  const int query = take_digit(&index, attention.partial_rows);
  if (query >= attention.queries) {
    return;
  }
  HEAD(head, index, 0);
  const int size = partial_size(&attention);
  global const float4* first = partial_row(&attention, &head, query);
  float peak = -INFINITY;
  for (int slice = 0; slice < attention.slices.value; ++slice) {
    peak = fmax(peak, first[slice * size + size - 1].x);
  }
  float4 sums = 0;
  float total = 0;
  for (int slice = 0; slice < attention.slices.value; ++slice) {
    const float4 summary = first[slice * size + size - 1];
    const float share = exp(summary.x - origin_of(peak));
    total = fma(summary.y, share, total);
    sums = fma(first[slice * size + quad], (float4)share, sums);
  }
  write_results(&attention, &head, query, 4 * quad, sums, total);
}
