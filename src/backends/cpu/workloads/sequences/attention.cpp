// Flash attention: a task takes a panel of one head's queries, one to a lane, through the keys a block at a time, with
// an online softmax. The matrix of scores is never stored. kernels/reduction/attention.cpp has the arithmetic.

#include <limits>

#include "backends/cpu/workloads/offers.h"

namespace tercel::cpu {
namespace {

int64_t queries_in_panel(const Kernels& kernels) {
  return int64_t{kernels.tiles.lanes} * kernels.tiles.gemm_vectors;
}

/// The keys that matter: all but the last ones, which a causal or padding mask hides from every one of these queries.
int64_t keys_in_sight(Rows<const float> mask, int64_t queries, int64_t keys) {
  int64_t most = 0;
  for (int64_t query = mask.stride == 0 ? 1 : queries; query-- > 0 && most < keys;) {
    const float* row = rows_from(mask, query).data;
    int64_t end = keys;
    while (end > 0 && row[end - 1] <= AttentionDescriptor::kHidden) {
      --end;
    }
    most = end > 0 && row[end - 1] > AttentionDescriptor::kVisible ? std::max(most, end) : keys;
  }
  return most;
}

/// Each item of work is one panel of one head's queries.
class AttentionWorkload final : public BaseWorkload<QueueOf<AttentionDescriptor>> {
 public:
  AttentionWorkload(Queue queue, const Kernels* kernels, const ThreadScratch& scratch)
      : BaseWorkload(std::move(queue)),
        kernels_(*kernels),
        scratch_(scratch),
        output_layout_(data_.parameters.output_layout(data_.outputs.front()->row_stride())) {}

  void execute(IScheduler& scheduler) override {
    const AttentionDescriptor& attention = data_.parameters;
    const int64_t panels = ceil_div(attention.queries, queries_in_panel(kernels_));
    const int64_t elements_read = attention.keys * (attention.key_size + attention.value_size);
    for_each_range(scheduler, attention.batch * attention.heads * panels, elements_read,
                   [&](int64_t first, int64_t end, int thread) {
                     for (int64_t item = first; item < end; ++item) {
                       attend(item / panels, item % panels * queries_in_panel(kernels_), thread);
                     }
                   });
  }

 private:
  void attend(int64_t matrix, int64_t first_query, int thread) const {
    const AttentionDescriptor& attention = data_.parameters;
    const int64_t batch = matrix / attention.heads;
    const int64_t head = matrix % attention.heads;
    const auto rows_in = [&]<typename T>(T* data, const HeadLayout& layout, int64_t row) {
      return Rows<T>{data != nullptr ? data + layout.start(batch, head, row) : nullptr, layout.row_stride};
    };
    const auto input = [&](size_t index, int64_t row) {
      return rows_in(read_rows(data_.optional_input(index)).data, attention.layouts[index], row);
    };
    const int64_t queries = std::min(attention.queries - first_query, queries_in_panel(kernels_));
    const Rows<const float> mask = input(AttentionDescriptor::kMaskInput, first_query);
    kernels_.attend(
        {.queries = queries,
         .keys = attention.keys,
         .keys_in_sight = mask.data != nullptr ? keys_in_sight(mask, queries, attention.keys) : attention.keys,
         .key_size = attention.key_size,
         .value_size = attention.value_size,
         .query_rows = input(0, first_query),
         .key_rows = input(1, 0),
         .value_rows = input(2, 0),
         .mask = mask,
         .output = rows_in(write_rows(data_.outputs.front()).data, output_layout_, first_query),
         .scale = attention.scale,
         .least_visible = AttentionDescriptor::kVisible,
         .greatest_fill = attention.greatest_fill.value_or(std::numeric_limits<float>::quiet_NaN()),
         .zeroes_nan_weights = attention.zeroes_nan_weights,
         .scratch = scratch_.of<float>(data_, thread)});
  }

  const Kernels& kernels_;
  ThreadScratch scratch_;
  HeadLayout output_layout_;
};

}  // namespace

template <>
Answer offer(const Request& request, const AttentionDescriptor& attention) {
  if (request.input().type != DataType::Float32) {
    return request.refuse_type();
  }
  const int64_t floats =
      std::max(attention.keys + attention.key_size,
               (attention.key_size + attention.value_size + kKeysInPass) * queries_in_panel(request.kernels()));
  const ThreadScratch scratch(floats * int64_t{sizeof(float)});
  Offer offer = with_row_strides(offer_of<AttentionWorkload>("fused", attention, &request.kernels(), scratch), {});
  offer.scratch_bytes = scratch.total_bytes(request.target);
  return offer;
}

}  // namespace tercel::cpu
