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

/// The same for workloads that do the same work.
std::string describe_workloads(const PlanReport& subgraph) {
  const auto list = [](const std::vector<Shape>& shapes) {
    return join(shapes, [](const Shape& shape) { return to_string(shape); });
  };
  return join(subgraph.workloads, [&](const WorkloadReport& workload) {
    return text("{} {} on {}: {} to {}", workload.node, workload.op, workload.backend, list(workload.inputs),
                list(workload.outputs));
  });
}

}  // namespace

PlanReport report(const PlanPtr& plan) {
  PlanReport report{.arena_bytes = plan->arena_bytes,
                    .weight_bytes = weight_bytes({&plan, 1}),
                    .cut_at = plan->is_last() ? "" : std::string(plan->graph_break->origin.name)};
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

void Profile::add(const PlanReport& subgraph, bool is_in_loop) {
  std::vector<WorkloadReport>& rows = whole_.workloads;
  size_t row =
      is_in_loop ? first_rows_.try_emplace(describe_workloads(subgraph), rows.size()).first->second : rows.size();
  for (const WorkloadReport& workload : subgraph.workloads) {
    if (row == rows.size()) {
      rows.push_back(workload);
    } else {
      rows[row].seconds += workload.seconds;
      rows[row].multiply_adds += workload.multiply_adds;
      rows[row].bytes += workload.bytes;
    }
    ++row;
  }
  whole_.arena_bytes = std::max(whole_.arena_bytes, subgraph.arena_bytes);
  whole_.arena_floor_bytes = std::max(whole_.arena_floor_bytes, subgraph.arena_floor_bytes);
  whole_.weight_bytes = std::max(whole_.weight_bytes, subgraph.weight_bytes);
}

}  // namespace tercel
