#include "runtime/execution/workspace.h"

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <mutex>

#include "tercel/error.h"

namespace tercel {
namespace {

// Memory that none of this many calls has needed is given back. Taking it again costs about one pass over it, so shapes
// that alternate, at whatever period, lose little.
constexpr size_t kCallsPerTrim = 16;

}  // namespace

// Member by member, so that each keeps its capacity.
void Workspace::clear_guard() {
  guard_.inputs.clear();
  guard_.devices.clear();
  guard_.unwanted_outputs.clear();
  guard_.range.reset();
  guard_.growing.clear();
  guard_.value.bytes.clear();
  LoopHead& head = guard_.value.head;
  head.goes_on = false;
  head.carried.clear();
  head.layout.clear();
  head.stacks.clear();
}

const Guard& Workspace::start_guard() {
  clear_guard();
  guard_.inputs.assign(arguments.input_infos().begin(), arguments.input_infos().end());
  const Growth& growth = arguments.growth();
  guard_.unwanted_outputs = arguments.unwanted_outputs();
  guard_.range = growth.range();
  guard_.growing = growth.axes();
  for (size_t input = 0; input < guard_.growing.size(); ++input) {
    if (guard_.growing[input]) {
      guard_.inputs[input] = growth.at_capacity(input, *guard_.inputs[input]);
    }
  }
  std::ranges::transform(arguments.inputs(), std::back_inserter(guard_.devices), &Memory::device);
  std::ranges::copy(arguments.output_devices(), std::back_inserter(guard_.devices));
  return guard_;
}

const Guard& Workspace::guard_after(const Plan& plan) {
  clear_guard();
  const GraphBreak& graph_break = *plan.graph_break;
  const auto read = [&](const void* value) {
    const auto* first = static_cast<const std::byte*>(value);
    guard_.value.bytes.assign(first, first + graph_break.bytes);
  };
  if (graph_break.loop_edge) {
    cross_loop_edge(plan);
  } else if (const Memory& value = context.slot(graph_break.slot); value.on_device != nullptr) {
    read(ScopedTensorHandle(*value.on_device).map());  // An input, or a tensor from an earlier subgraph.
  } else {
    read(value.host);
  }
  return guard_;
}

void Workspace::roll_back() noexcept {
  context.roll_back();
  arguments.restore_bound_inputs();
}

void Workspace::cross_loop_edge(const Plan& plan) {
  const LoopEdge& edge = *plan.graph_break->loop_edge;
  LoopHead& head = guard_.value.head;
  head.goes_on = *static_cast<const uint8_t*>(context.slot(plan.graph_break->slot).host) != 0;
  head.carried = edge.carried;
  head.layout = edge.layout;
  lists_.append(plan, context);
  for (const auto& [output, slot] : edge.moves) {
    context.move_slot(plan.outputs()[output].slot, slot);
  }
  if (!head.goes_on) {
    lists_.finish(edge, context, head.stacks);
  }
  for (uint32_t slot = edge.first_carried; slot < edge.first_stack; ++slot) {
    guard_.devices.push_back(context.slot(slot).device());
  }
}

WorkspacePool::Checkout::Checkout(WorkspacePool& pool) : pool_(pool) {
  const std::lock_guard lock(pool.mutex_);
  if (pool.idle_.empty()) {
    held_.emplace_back(pool.model_, pool.state_links_, pool.budget_, pool.weights_, pool.plan_capacity_);
  } else {
    held_.splice(held_.begin(), pool.idle_, pool.idle_.begin());
  }
}

WorkspacePool::Checkout::~Checkout() {
  workspace().arguments.clear();
  workspace().context.finish_run();
  const std::lock_guard lock(pool_.mutex_);
  pool_.idle_.splice(pool_.idle_.begin(), held_);
  if (++pool_.calls_ % kCallsPerTrim == 0) {
    for (Workspace& idle : pool_.idle_) {
      idle.arguments.trim();
      idle.context.trim();
    }
  }
}

void WorkspacePool::Checkout::prepare(const PlanPtr& plan, size_t depth, IScheduler& scheduler) {
  try {
    workspace().context.prepare(plan, depth, scheduler);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::MemoryLimit || !pool_.drop_idle()) {
      throw;
    }
    workspace().context.prepare(plan, depth, scheduler);
  }
}

bool WorkspacePool::drop_idle() {
  std::list<Workspace> dropped;
  {
    const std::lock_guard lock(mutex_);
    dropped.swap(idle_);
  }
  for (const Workspace& workspace : dropped) {
    budget_.release(&workspace.context);
  }
  return !dropped.empty();
}

}  // namespace tercel
