#pragma once

#include <vector>

#include "backends/cpu/workloads/offers.h"

namespace tercel::cpu {

/// The kernels and constants of one kind of reduction.
struct Fold {
  Reducer values;
  Reducer totals;  ///< Combines what `values` made of parts of the input.
  float identity;
  bool averages = false;
};

Fold fold_of(const Kernels& kernels, ReduceOperation operation);

Shape reduced_shape(Shape shape, const AxisSet& axes);

/// Reduces floats over any axes, in passes that each take one run of them. A long run is first reduced in chunks, which
/// threads can share, and which keep the rounding error of a sum small.
class Reduction {
 public:
  Reduction(const Shape& shape, const AxisSet& axes);

  int64_t scratch_floats() const { return scratch_floats_; }

  /// Whether the rows of the input, and those of the output, may have gaps.
  bool reads_rows() const { return reads_rows_; }
  bool writes_rows() const { return writes_rows_; }

  void run(IScheduler& scheduler, const Fold& fold, Rows<const float> input, Rows<float> output, float* scratch) const;

 private:
  /// From [outer, extent, inner] to [outer, chunks, inner].
  struct Pass {
    int64_t outer;
    int64_t extent;
    int64_t inner;
    int64_t chunk;

    int64_t chunks() const { return std::max<int64_t>(ceil_div(extent, chunk), 1); }
    void run(IScheduler& scheduler, Reducer reducer, ReduceArgs whole) const;
  };

  std::vector<Pass> passes_;
  int64_t count_ = 1;
  int64_t scratch_floats_ = 0;
  bool reads_rows_;
  bool writes_rows_;
};

/// A Reduce, or a pooling whose window is the whole image.
template <typename QD>
class ReductionWorkload final : public BaseWorkload<QD> {
 public:
  ReductionWorkload(QD queue, Reduction reduction, const Fold& fold)
      : BaseWorkload<QD>(std::move(queue)), reduction_(std::move(reduction)), fold_(fold) {}

  void execute(IScheduler& scheduler) override {
    const QD& queue = this->data_;
    reduction_.run(scheduler, fold_, read_rows(queue.inputs.front()), write_rows(queue.outputs.front()),
                   queue.scratch != nullptr ? static_cast<float*>(queue.scratch->map_for_writing()) : nullptr);
  }

 private:
  Reduction reduction_;
  Fold fold_;
};

template <typename D>
Offer offer_reduction(const Request& request, const D& descriptor, ReduceOperation operation, const AxisSet& axes) {
  const Reduction reduction(request.input().shape, axes);
  Offer offer =
      offer_of<ReductionWorkload<QueueOf<D>>>("reduce", descriptor, reduction, fold_of(request.kernels(), operation));
  offer.scratch_bytes = reduction.scratch_floats() * sizeof(float);
  offer.strided_inputs = reduction.reads_rows() ? InputSet{0} : InputSet{};
  offer.strided_outputs = reduction.writes_rows();
  return offer;
}

}  // namespace tercel::cpu
