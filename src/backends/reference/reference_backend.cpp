#include "backends/reference/reference_backend.h"

#include <algorithm>
#include <memory>
#include <utility>
#include <variant>

#include "backends/reference/composites.h"
#include "backends/reference/operations.h"
#include "core/errors.h"
#include "graph/custom_workload.h"
#include "graph/region.h"
#include "tercel/sdk/graph.h"

namespace tercel::reference {
namespace {

constexpr std::string_view kMethod = "reference";

bool writes_nothing(const QueueDescriptor& queue) {
  return std::ranges::all_of(queue.outputs, [](const ITensorHandle* output) { return output->info().elements() == 0; });
}

void compute(const QueueOf<RegionDescriptor>& queue) {
  std::vector<SharedHandle> values;
  follow_region<const ITensorHandle*>(
      queue.parameters, queue.inputs, [&](const Descriptor& operation, const auto& own) {
        return values.emplace_back(evaluate_into_new_tensors(operation, own).front()).get();
      });
  for (size_t index = 0; index < queue.outputs.size(); ++index) {
    evaluate(CopyDescriptor{}, {{values[queue.parameters.results[index]].get()}, {queue.outputs[index]}});
  }
}

void compute(const QueueOf<CustomDescriptor>& queue) {
  SerialScheduler scheduler;
  CustomWorkload(queue).execute(scheduler);
}

using reference::compute;

template <typename QD>
class ReferenceWorkload final : public BaseWorkload<QD> {
 public:
  using BaseWorkload<QD>::BaseWorkload;

  void execute(IScheduler& /*scheduler*/) override {
    if (writes_nothing(this->data_)) {
      return;
    }
    if constexpr (Composite<typename QD::Parameters>) {
      compute_composite(this->data_.parameters, this->data_);
    } else {
      compute(this->data_);
    }
  }
};

std::unique_ptr<IWorkload> make_workload(const Descriptor& descriptor, QueueDescriptor handles) {
  return descriptor.visit([&]<typename D>(const D& parameters) {
    // make_unique would instantiate a unique_ptr for each operation, and double this file's compile time.
    return std::unique_ptr<IWorkload>(
        new ReferenceWorkload<QueueOf<D>>(make_queue_descriptor(std::move(handles), parameters)));
  });
}

}  // namespace

Answer ReferenceBackend::offer(const Graph& /*graph*/, const Node& node, std::string_view method) const {
  if (!method.empty() && method != kMethod) {
    return Refusal{text("it has no method {}, only {}", quote(method), quote(kMethod))};
  }
  return Offer{.method = std::string(kMethod),
               .runs_decomposition = node.descriptor.is_composite(),
               .make_workload = [descriptor = node.descriptor](QueueDescriptor handles) {
                 return make_workload(descriptor, std::move(handles));
               }};
}

void evaluate(const Descriptor& descriptor, QueueDescriptor handles) {
  SerialScheduler scheduler;
  make_workload(descriptor, std::move(handles))->execute(scheduler);
}

}  // namespace tercel::reference
