#include "backends/cpu/workloads/offers.h"
#include "graph/definitions/random_numbers.h"

namespace tercel::cpu {
namespace {

class RandomWorkload final : public BaseWorkload<QueueOf<RandomDescriptor>> {
 public:
  using BaseWorkload::BaseWorkload;

  void execute(IScheduler& scheduler) override {
    constexpr int64_t kElementsPerNumber = 8;
    const RandomNumbers numbers(data_.parameters, *data_.inputs[0]->data<int64_t>());
    auto* output = data_.outputs[0]->mutable_data<float>();
    for_each_range(scheduler, data_.outputs[0]->info().elements(), kElementsPerNumber,
                   [&](int64_t first, int64_t end, int) {
                     numbers.fill(first, {output + first, output + end});
                   });
  }
};

}  // namespace

template <>
Answer offer(const Request& /*request*/, const RandomDescriptor& random) {
  return offer_of<RandomWorkload>("scalar", random);
}

}  // namespace tercel::cpu
