#include "runtime/planning/optimizer.h"

#include <algorithm>

#include "core/errors.h"
#include "mutators/mutators.h"

namespace tercel {
namespace {

constexpr std::string_view kConstantFolding = "ConstantFolding";

/// An output goes into a buffer of its own, so one that is an input, a constant or another output is copied.
void copy_borrowed_outputs(Graph& graph) {
  std::vector<bool> seen(graph.value_count());
  for (size_t index = 0; index < graph.outputs().size(); ++index) {
    const ValueId output = graph.outputs()[index];
    if (graph.producer(output) == nullptr || seen[output]) {
      graph.set_output(index, graph.add(CopyDescriptor{}, {output}, {"output", "Copy"}));
    }
    seen[output] = true;
  }
}

}  // namespace

Optimizer::Optimizer(const SessionOptions& options, const Placer& placer)
    : placer_(placer),
      strict_(options.strict),
      mutators_(standard_mutators(placer.backends(), std::bind_front(&Placer::place, &placer), options)) {
  const std::vector<std::string> standard = names();
  for (const auto& mutator : options.custom_mutators) {
    if (!mutator) {
      fail(ErrorKind::InvalidArgument, "custom_mutators holds a null pointer");
    }
    (mutator->stage() == MutatorStage::Ir ? mutators_.ir : mutators_.memory).push_back(mutator);
  }
  const std::vector<std::string> known = names();
  for (const std::string& name : options.disabled_mutators) {
    if (name == "all") {
      std::ranges::copy_if(standard, std::inserter(disabled_, disabled_.end()), [](const std::string& known_name) {
        // These two decide what a model computes and where it can run; the others only optimise.
        return known_name != IntegerArithmeticMutator::kName && known_name != DecompositionMutator::kName;
      });
    } else if (std::ranges::count(known, name) != 0) {
      disabled_.insert(name);
    } else {
      fail(ErrorKind::InvalidArgument, "there is no mutator {}; name 'all', or some of {}", quote(name),
           join(known, std::identity()));
    }
  }
}

std::vector<std::string> Optimizer::names() const {
  std::vector<std::string> names{std::string(kConstantFolding)};
  for (const MutatorList* list : {&mutators_.ir, &mutators_.workloads, &mutators_.regions, &mutators_.memory}) {
    for (const auto& mutator : *list) {
      names.emplace_back(mutator->name());
    }
  }
  return names;
}

bool Optimizer::folds_constants() const {
  return !disabled_.contains(kConstantFolding);
}

void Optimizer::run(const MutatorList& mutators, Graph& graph, std::vector<Pass>& passes) const {
  for (const auto& mutator : mutators) {
    const bool enabled = !disabled_.contains(mutator->name());
    passes.push_back({mutator->name(), enabled, enabled ? mutator->mutate(graph) : std::vector<Change>()});
  }
}

std::vector<Pass> Optimizer::optimize(Graph& graph, Boundary& boundary, std::vector<Change> folds) const {
  std::vector<Pass> passes;
  passes.reserve(1 + mutators_.ir.size() + mutators_.workloads.size() + mutators_.regions.size() +
                 mutators_.memory.size());
  passes.push_back({kConstantFolding, folds_constants(), std::move(folds)});
  run(mutators_.ir, graph, passes);
  copy_borrowed_outputs(graph);
  for (Node& node : graph.nodes()) {
    placer_.place(graph, node);
  }
  if (!strict_) {
    remove_small_islands(graph, boundary, placer_);
  }
  run(mutators_.workloads, graph, passes);
  for (Node& node : graph.nodes()) {
    if (reads_dequantized(graph, node)) {
      node.placement.fallbacks.push_back({Fallback::Cause::NoIntegerArithmetic, node.placement.backend});
    }
  }
  run(mutators_.regions, graph, passes);
  add_transfers(graph, boundary, placer_.backends());
  run(mutators_.memory, graph, passes);
  placer_.review(graph);
  return passes;
}

std::vector<std::string> mutator_names() {
  const Placer placer({}, {});
  return Optimizer({}, placer).names();
}

}  // namespace tercel
