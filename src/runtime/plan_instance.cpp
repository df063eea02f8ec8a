#include "runtime/plan_instance.h"

#include "core/flush_denormals.h"

namespace tercel {

PlanInstance::PlanInstance(PlanPtr plan, IScheduler& scheduler)
    : plan_(std::move(plan)),
      arena_({DataType::UInt8, {static_cast<int64_t>(plan_->arena_bytes)}}, nullptr),
      port_uses_(plan_->ports.size()) {
  for (const Plan::Port& port : plan_->ports) {
    ports_.emplace_back(port.info, nullptr);
  }
  for (const Plan::Weight& weight : plan_->weights) {
    weights_.push_back(blame(weight.origin, [&] {
      return weight.packing ? weight.constant->pack(*weight.packing, scheduler) : weight.constant->read();
    }));
  }
  for (const Plan::Tensor& tensor : plan_->tensors) {
    handles_.push_back(make_handle(tensor));
  }
  for (const Plan::Step& step : plan_->steps) {
    blame(step.origin, [&] { add_workload(step); });
  }
}

std::unique_ptr<ITensorHandle> PlanInstance::make_handle(const Plan::Tensor& tensor) {
  const auto part_of = [&](const ITensorHandle& parent) {
    return std::make_unique<SubTensorHandle>(tensor.info, parent, tensor.byte_offset, tensor.row_stride);
  };
  switch (tensor.home) {
    case Plan::Home::Arena:
      return part_of(arena_);
    case Plan::Home::Port:
      return part_of(ports_[tensor.index]);
    case Plan::Home::Weight:
      return part_of(*weights_[tensor.index]);
    case Plan::Home::Nowhere:
      break;
  }
  return std::make_unique<PassthroughTensorHandle>(tensor.info, nullptr);
}

void PlanInstance::add_workload(const Plan::Step& step) {
  const auto handle = [&](Plan::TensorIndex tensor) {
    return tensor == Plan::kAbsent ? nullptr : handles_[tensor].get();
  };
  const auto bind = [&](const std::vector<Plan::TensorIndex>& tensors, auto& handles, bool is_output) {
    for (const Plan::TensorIndex tensor : tensors) {
      if (tensor != Plan::kAbsent && plan_->tensors[tensor].home == Plan::Home::Port) {
        port_uses_[plan_->tensors[tensor].index].push_back({workloads_.size(), handles.size(), tensor, is_output});
      }
      handles.push_back(handle(tensor));
    }
  };
  QueueDescriptor queue{.scratch = handle(step.scratch)};
  bind(step.inputs, queue.inputs, false);
  bind(step.outputs, queue.outputs, true);
  bind(step.packed, queue.packed, false);
  workloads_.push_back(step.make_workload(std::move(queue)));
}

void PlanInstance::execute(std::byte* arena, std::span<void* const> ports, Team& team) {
  arena_.reset(arena);
  for (size_t port = 0; port < ports.size(); ++port) {
    if (ports_[port].map() == ports[port]) {
      continue;
    }
    ports_[port].reset(ports[port]);
    for (const PortUse& use : port_uses_[port]) {
      if (use.is_output) {
        workloads_[use.step]->replace_output(use.index, *handles_[use.tensor]);
      } else {
        workloads_[use.step]->replace_input(use.index, *handles_[use.tensor]);
      }
    }
  }
  const FlushDenormals flush;
  for (size_t step = 0; step < workloads_.size(); ++step) {
    team.throw_if_cancelled();
    blame(plan_->steps[step].origin, [&] { workloads_[step]->execute(team); });
  }
}

}  // namespace tercel
