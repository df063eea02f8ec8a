// DynamicQuantize: one pass finds the range, and a second quantizes.

#include "backends/cpu/workloads/elementwise/dynamic_quantize.h"

#include "backends/cpu/kernels/quantized/quantized_kernels.h"
#include "backends/cpu/workloads/offers.h"

namespace tercel::cpu {
namespace {

void include_floats(const Kernels& kernels, int64_t count, const float* x, FloatBounds& bounds) {
  const Extremes extremes = kernels.quantized.find_extremes(count, x);
  bounds.include(extremes.low);
  bounds.include(extremes.high);
}

void quantize_in_range(const Kernels& kernels, const DynamicRange& range, int64_t count, const float* x,
                       void* integers) {
  const float divisor = range.divisor();
  kernels.quantized.uint8.quantize({1, count, {x, 0}, {integers, 0}, {&divisor, 0}, {&range.zero_point, 0}, false});
}

class DynamicQuantizeWorkload final : public BaseWorkload<QueueOf<DynamicQuantizeDescriptor>> {
 public:
  DynamicQuantizeWorkload(Queue queue, const Kernels* kernels, int threads)
      : BaseWorkload(std::move(queue)), kernels_(*kernels), threads_(threads) {}

  static ThreadScratch scratch() { return ThreadScratch(sizeof(FloatBounds)); }

  void execute(IScheduler& scheduler) override {
    const int64_t count = data_.inputs.front()->info().elements();
    const float* x = read_rows(data_.inputs.front()).data;
    const auto bounds_of = [&](int thread) -> FloatBounds& { return *scratch().of<FloatBounds>(data_, thread); };
    for (int thread = 0; thread < threads_; ++thread) {
      bounds_of(thread) = {};
    }
    for_each_range(scheduler, count, 1, [&](int64_t first, int64_t end, int thread) {
      include_floats(kernels_, end - first, x + first, bounds_of(thread));
    });
    for (int thread = 1; thread < threads_; ++thread) {
      bounds_of(0).include(bounds_of(thread).low);
      bounds_of(0).include(bounds_of(thread).high);
    }

    const DynamicRange range(bounds_of(0));
    uint8_t* integers = write_rows<uint8_t>(data_.outputs[0]).data;
    for_each_range(scheduler, count, 1, [&](int64_t first, int64_t end, int) {
      quantize_in_range(kernels_, range, end - first, x + first, integers + first);
    });
    *write_rows(data_.outputs[1]).data = range.scale;
    *write_rows<uint8_t>(data_.outputs[2]).data = static_cast<uint8_t>(range.zero_point);
  }

 private:
  const Kernels& kernels_;
  int threads_;
};

}  // namespace

DynamicRange quantize_dynamically(const Kernels& kernels, int64_t count, const float* x, uint8_t* integers) {
  FloatBounds bounds;
  include_floats(kernels, count, x, bounds);
  const DynamicRange range(bounds);
  quantize_in_range(kernels, range, count, x, integers);
  return range;
}

template <>
Answer offer(const Request& request, const DynamicQuantizeDescriptor& quantize) {
  Offer offer = offer_of<DynamicQuantizeWorkload>("vector", quantize, &request.kernels(), request.target.threads);
  offer.scratch_bytes = DynamicQuantizeWorkload::scratch().total_bytes(request.target);
  return offer;
}

}  // namespace tercel::cpu
