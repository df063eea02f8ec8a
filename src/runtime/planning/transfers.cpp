#include <algorithm>
#include <map>

#include "runtime/planning/borders.h"

namespace tercel {
namespace {

class TransferWorkload final : public BaseWorkload<QueueOf<CopyDescriptor>> {
 public:
  using BaseWorkload::BaseWorkload;

  void execute(IScheduler& /*scheduler*/) override {
    const ITensorHandle& source = *data_.inputs[0];
    ITensorHandle& target = *data_.outputs[0];
    if (target.device() != nullptr) {
      target.device()->upload(source.map(), target);
    } else {
      source.device()->download(source, target.map_for_writing());
    }
  }
};

std::unique_ptr<IWorkload> make_transfer(QueueDescriptor handles) {
  return std::make_unique<TransferWorkload>(make_queue_descriptor(std::move(handles), CopyDescriptor()));
}

/// Knows where each value is, and makes one copy of it for each other memory that needs it.
class Courier {
 public:
  Courier(Graph& graph, const Boundary& boundary, const Backends& backends)
      : graph_(graph), backends_(backends), homes_(graph.value_count()) {
    for (size_t index = 0; index < boundary.inputs.size(); ++index) {
      homes_[graph.inputs()[index]] = boundary.inputs[index];
    }
    for (const Node& node : graph.nodes()) {
      for (const ValueId output : node.outputs) {
        homes_[output] = node.placement.device;
      }
    }
  }

  const IDevice* home(ValueId value) const { return homes_[value]; }

  /// Constants are not copied in a run: the plan holds them wherever they are read.
  ValueId deliver(ValueId value, const IDevice* to, const Origin& origin) {
    if (value == kNoValue || home(value) == to || graph_.constant(value) || graph_.info(value).elements() == 0) {
      return value;
    }
    const auto [known, is_new] = copies_.try_emplace({value, to});
    if (is_new) {
      const bool uploads = to != nullptr;
      known->second = graph_.add(CopyDescriptor{}, {uploads ? deliver(value, nullptr, origin) : value}, origin);
      const IDevice* device = uploads ? to : home(value);
      const auto owner = std::ranges::find(backends_, device, &IBackend::device);  // None, for a caller's own device.
      graph_.nodes().back().placement = {.backend = owner != backends_.end() ? owner->get() : nullptr,
                                         .offer = {.method = "transfer", .make_workload = make_transfer},
                                         .transfer = uploads ? Transfer::Upload : Transfer::Download,
                                         .device = device};
    }
    return known->second;
  }

 private:
  Graph& graph_;
  const Backends& backends_;
  std::vector<const IDevice*> homes_;
  std::map<std::pair<ValueId, const IDevice*>, ValueId> copies_;
};

}  // namespace

void add_transfers(Graph& graph, Boundary& boundary, const Backends& backends) {
  Courier courier(graph, boundary, backends);
  const auto is_device = [](Whereabouts where) { return where.value_or(nullptr) != nullptr; };
  if (std::ranges::any_of(boundary.inputs, is_device) ||
      std::ranges::any_of(graph.nodes(), [&](const Node& node) { return is_device(node.placement.device); })) {
    graph.rewrite([&](Node& node) -> Graph::Replacement {
      for (ValueId& input : node.inputs) {
        input = courier.deliver(input, node.placement.device, node.origin);
      }
      return {};
    });
  }
  for (size_t index = 0; index < boundary.outputs.size(); ++index) {
    const ValueId output = graph.outputs()[index];
    Whereabouts& where = boundary.outputs[index];
    where = where.value_or(courier.home(output));
    const Node* producer = graph.producer(output);
    graph.set_output(index, courier.deliver(output, *where, producer != nullptr ? Origin(producer->origin) : Origin()));
  }
}

}  // namespace tercel
