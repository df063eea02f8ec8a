#include "verification/watch.h"

#include <deque>

#include "backends/reference/reference_backend.h"
#include "core/strided_copy.h"

namespace tercel {
namespace {

Tensor dense_copy(const ITensorHandle& handle) {
  Tensor copy(handle.info().type, handle.shape());
  if (copy.byte_size() != 0) {
    const Strides dense = row_major_strides(handle.shape(), handle.info().channels());
    StridedCopy(handle.shape(), handle.strides(), dense, size_of(copy.type())).run(handle.map(), copy.mutable_data());
    handle.unmap();
  }
  return copy;
}

void overwrite(ITensorHandle& handle, const Tensor& values) {
  if (values.byte_size() != 0) {
    const Strides dense = row_major_strides(handle.shape(), handle.info().channels());
    StridedCopy(handle.shape(), dense, handle.strides(), size_of(values.type()))
        .run(values.data(), handle.map_for_writing());
    handle.unmap();
  }
}

struct WatchedNode {
  Fault place;
  Descriptor descriptor;
  std::vector<ConstantPtr> constants;  ///< By input. Packed weights are read from here, as they have no plain handle.
  const IDevice* device;
  bool rounds_inside;
  std::function<void(Execution)> observe;
};

bool rounds_inside(const Node& node) {
  const auto* product = node.as<CompressedMatMulDescriptor>();
  return (product != nullptr && product->rounding != InputRounding::None) ||
         node.descriptor.is<RoundRowsDescriptor>() ||
         (node.descriptor.is<LstmDescriptor>() && node.optional_input(LstmDescriptor::kWeightScalesInput) != kNoValue);
}

class WatchedWorkload final : public IWorkload {
 public:
  WatchedWorkload(WatchedNode node, QueueDescriptor handles, std::unique_ptr<IWorkload> workload)
      : node_(std::move(node)), handles_(std::move(handles)), workload_(std::move(workload)) {}

  void replace_input(size_t index, const ITensorHandle& handle) override {
    workload_->replace_input(index, handle);
    handles_.inputs[index] = &handle;
  }

  void replace_output(size_t index, ITensorHandle& handle) override {
    workload_->replace_output(index, handle);
    handles_.outputs[index] = &handle;
  }

  void execute(IScheduler& scheduler) override {
    Execution execution{.place = node_.place, .rounds_inside = node_.rounds_inside};
    wait();
    // The inputs are copied first, since the workload may run in place.
    for (size_t index = 0; index < handles_.inputs.size(); ++index) {
      const ConstantPtr& constant = node_.constants[index];
      const ITensorHandle* input = handles_.inputs[index];
      execution.inputs.push_back(constant           ? dense_copy(*constant->hold(nullptr, scheduler))
                                 : input != nullptr ? dense_copy(*input)
                                                    : std::optional<Tensor>());
    }
    workload_->execute(scheduler);
    wait();
    workload_->check();
    for (const ITensorHandle* output : handles_.outputs) {
      execution.actual.push_back(dense_copy(*output));
      execution.expected.emplace_back(output->info().type, output->shape());
    }
    evaluate(execution);
    for (size_t index = 0; index < handles_.outputs.size(); ++index) {
      overwrite(*handles_.outputs[index], execution.expected[index]);
    }
    node_.observe(std::move(execution));
  }

 private:
  void wait() const {
    if (node_.device != nullptr) {
      node_.device->wait();
    }
  }

  void evaluate(const Execution& execution) const {
    std::deque<PassthroughTensorHandle> handles;
    const auto handle_of = [&](const Tensor& tensor) {
      return &handles.emplace_back(TensorInfo{tensor.type(), tensor.shape()}, tensor.mutable_data());
    };
    QueueDescriptor queue;
    for (const std::optional<Tensor>& input : execution.inputs) {
      queue.inputs.push_back(input ? handle_of(*input) : nullptr);
    }
    for (const Tensor& output : execution.expected) {
      queue.outputs.push_back(handle_of(output));
    }
    reference::evaluate(node_.descriptor, std::move(queue));
  }

  WatchedNode node_;
  QueueDescriptor handles_;
  std::unique_ptr<IWorkload> workload_;
};

class WatchingMutator final : public IGraphMutator {
 public:
  explicit WatchingMutator(std::function<void(Execution)> observe) : observe_(std::move(observe)) {}

  std::string_view name() const override { return "WatchingMutator"; }
  MutatorStage stage() const override { return MutatorStage::Backend; }

  std::vector<Change> mutate(Graph& graph) const override {
    for (Node& node : graph.nodes()) {
      if (const auto* random = node.as<RandomDescriptor>(); random != nullptr && !random->repeatable) {
        throw Error(ErrorKind::Unsupported,
                    to_string(node.origin) + " draws new random numbers in each run, so no two runs can be compared");
      }
      if (!node.is_view && node.placement.backend != nullptr && node.placement.transfer == Transfer::None) {
        watch(graph, node);
      }
    }
    return {};
  }

 private:
  void watch(const Graph& graph, Node& node) const {
    Offer& offer = node.placement.offer;
    WatchedNode watched{.place = {.node = std::string(node.origin.name),
                                  .op = std::string(node.descriptor.name()),
                                  .backend = std::string(node.placement.backend->name()),
                                  .method = offer.method},
                        .descriptor = node.descriptor,
                        .device = node.placement.device,
                        .rounds_inside = rounds_inside(node),
                        .observe = observe_};
    for (const ValueId input : node.inputs) {
      watched.constants.push_back(input != kNoValue ? graph.constant(input) : nullptr);
    }
    offer.make_workload = [watched, make = std::move(offer.make_workload)](const QueueDescriptor& handles) {
      return std::make_unique<WatchedWorkload>(watched, handles, make(handles));
    };
  }

  std::function<void(Execution)> observe_;
};

}  // namespace

std::shared_ptr<const IGraphMutator> watch_workloads(std::function<void(Execution)> observe) {
  return std::make_shared<WatchingMutator>(std::move(observe));
}

}  // namespace tercel
