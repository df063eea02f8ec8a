#pragma once

#include <algorithm>
#include <atomic>
#include <functional>
#include <memory>

#include "tercel/sdk/graph.h"

namespace tercel::testing {

/// Takes one operation, the float sum of x and a one-element second operand, which it asks to have packed. A test can
/// so count packings, and step into the middle of a run.
class ProbeBackend final : public IBackend {
 public:
  using Hook = std::function<void(const QueueOf<ElementwiseBinaryDescriptor>&)>;

  explicit ProbeBackend(Hook during_run = [](const auto&) {}) : during_run_(std::move(during_run)) {}

  std::string_view name() const override { return "probe"; }
  int pack_count() const { return pack_count_; }

  Answer offer(const Graph& graph, const Node& node, std::string_view /*method*/) const override {
    const auto* binary = node.as<ElementwiseBinaryDescriptor>();
    if (binary == nullptr || binary->operation != BinaryOperation::Add || graph.info(node.inputs[1]).elements() != 1 ||
        graph.info(node.inputs[1]).type != DataType::Float32) {
      return Refusal{"it only adds one number"};
    }
    const auto pack = [this](const ITensorHandle& input, ITensorHandle& packed, IScheduler&) {
      ++pack_count_;
      *static_cast<float*>(packed.map_for_writing()) = *input.data<float>();
    };
    return Offer{.method = "probe",
                 .packings = {{.input = 1, .layout = "probe", .bytes = sizeof(float), .pack = pack}},
                 .make_workload = [this, parameters = *binary](QueueDescriptor handles) {
                   return std::make_unique<Workload>(make_queue_descriptor(std::move(handles), parameters),
                                                     during_run_);
                 }};
  }

 private:
  class Workload final : public BaseWorkload<QueueOf<ElementwiseBinaryDescriptor>> {
   public:
    Workload(Queue queue, const Hook& hook) : BaseWorkload(std::move(queue)), hook_(hook) {}

    void execute(IScheduler& /*scheduler*/) override {
      hook_(data_);
      const float addend = *static_cast<const float*>(data_.packed[0]->map());
      const auto* x = data_.inputs[0]->data<float>();
      std::transform(x, x + data_.inputs[0]->info().elements(), data_.outputs[0]->mutable_data<float>(),
                     [&](float value) { return value + addend; });
    }

   private:
    const Hook& hook_;
  };

  Hook during_run_;
  mutable std::atomic<int> pack_count_ = 0;
};

}  // namespace tercel::testing
