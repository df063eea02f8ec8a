#include "runtime/reports.h"

#include <algorithm>

#include "core/errors.h"

namespace tercel {
namespace {

std::vector<Shape> shapes_of(const Plan& plan, const std::vector<Plan::TensorIndex>& tensors) {
  std::vector<Shape> shapes;
  for (const Plan::TensorIndex tensor : tensors) {
    if (tensor != Plan::kAbsent) {
      shapes.push_back(plan.tensors[tensor].info.shape);
    }
  }
  return shapes;
}

size_t bytes_touched(const Plan& plan, const Plan::Step& step) {
  size_t bytes = 0;
  for (const std::vector<Plan::TensorIndex>* tensors : {&step.inputs, &step.outputs, &step.packed}) {
    for (const Plan::TensorIndex tensor : *tensors) {
      const bool is_touched = tensor != Plan::kAbsent && plan.tensors[tensor].home != Plan::Home::Nowhere;
      bytes += is_touched ? plan.tensors[tensor].info.bytes() : 0;
    }
  }
  return bytes;
}

/// A loop's iterations on the same shapes add up.
void add_workloads(const std::vector<WorkloadReport>& piece, bool is_in_loop, std::vector<WorkloadReport>& whole) {
  const auto are_alike = [](const WorkloadReport& a, const WorkloadReport& b) {
    return a.node == b.node && a.op == b.op && a.backend == b.backend && a.inputs == b.inputs && a.outputs == b.outputs;
  };
  auto earlier = is_in_loop ? std::ranges::search(whole, piece, are_alike).begin() : whole.end();
  if (earlier == whole.end()) {
    whole.insert(whole.end(), piece.begin(), piece.end());
    return;
  }
  for (const WorkloadReport& workload : piece) {
    earlier->seconds += workload.seconds;
    earlier->multiply_adds += workload.multiply_adds;
    earlier->bytes += workload.bytes;
    ++earlier;
  }
}

}  // namespace

PlanReport report(const PlanPtr& plan) {
  PlanReport report{.arena_bytes = plan->arena_bytes,
                    .weight_bytes = weight_bytes({&plan, 1}),
                    .cut_at = plan->is_last() ? "" : std::string(plan->cut_at.name)};
  for (const Plan::Arena& arena : plan->arenas) {
    report.arena_floor_bytes += arena.floor_bytes;
  }
  for (const Plan::Step& step : plan->steps) {
    report.workloads.push_back({std::string(step.op), std::string(step.origin.name), std::string(step.backend),
                                step.method, step.note, shapes_of(*plan, step.inputs), shapes_of(*plan, step.outputs),
                                step.multiply_adds, bytes_touched(*plan, step)});
  }
  for (const Pass& pass : plan->passes) {
    PassReport& entry = report.passes.emplace_back(PassReport{std::string(pass.name), pass.enabled, {}});
    for (const Change& change : pass.changes) {
      entry.changes.push_back(text("{}: {}", to_string(change.origin), change.action));
    }
  }
  return report;
}

void add_piece(const PlanReport& piece, bool is_in_loop, PlanReport& whole) {
  add_workloads(piece.workloads, is_in_loop, whole.workloads);
  whole.arena_bytes = std::max(whole.arena_bytes, piece.arena_bytes);
  whole.arena_floor_bytes = std::max(whole.arena_floor_bytes, piece.arena_floor_bytes);
  whole.weight_bytes = std::max(whole.weight_bytes, piece.weight_bytes);
}

}  // namespace tercel
