#include "runtime/plan.h"

#include <algorithm>
#include <set>

#include "core/errors.h"
#include "graph/memory_places.h"
#include "runtime/arena_layout.h"

namespace tercel {
namespace {

using Home = Plan::Home;
using TensorIndex = Plan::TensorIndex;

TensorInfo raw_bytes(size_t count) {
  return {DataType::UInt8, {static_cast<int64_t>(count)}};
}

/// Packs an input that is not a constant, before each execution of the workload that asked for it.
class PackWorkload final : public IWorkload {
 public:
  PackWorkload(Packing packing, const QueueDescriptor& handles)
      : packing_(std::move(packing)), input_(handles.inputs[0]), output_(handles.outputs[0]) {}

  void execute(IScheduler& scheduler) override {
    packing_.pack(*input_, static_cast<std::byte*>(output_->map_for_writing()), scheduler);
  }

  void replace_input(size_t /*index*/, const ITensorHandle& handle) override { input_ = &handle; }
  void replace_output(size_t /*index*/, ITensorHandle& handle) override { output_ = &handle; }

 private:
  Packing packing_;
  const ITensorHandle* input_;
  ITensorHandle* output_;
};

/// Turns the nodes of a placed graph into steps, and gives every tensor that they touch a home.
class PlanWriter {
 public:
  PlanWriter(const Piece& piece, Plan& plan) : graph_(piece.graph), plan_(plan), memory_(graph_.value_count()) {
    for (size_t index = 0; index < graph_.inputs().size(); ++index) {
      add_port(graph_.inputs()[index], piece.input_slots[index]);
    }
    plan_.input_count = plan_.ports.size();
    for (size_t index = 0; index < graph_.outputs().size(); ++index) {
      add_port(graph_.outputs()[index], piece.key_slot ? piece.output_slots[index] : static_cast<uint32_t>(index));
    }
  }

  void add_steps(Node& node) {
    origin_ = node.origin;
    Offer& offer = node.placement.offer;
    Plan::Step step{.make_workload = std::move(offer.make_workload),
                    .origin = node.origin,
                    .op = operation_name(node.descriptor),
                    .backend = node.placement.backend->name(),
                    .method = std::move(offer.method),
                    .note = std::move(node.placement.note)};
    for (size_t index = 0; index < node.inputs.size(); ++index) {
      const ValueId input = node.inputs[index];
      const bool packed = std::ranges::count(offer.packings, index, &Packing::input) != 0;
      step.inputs.push_back(input == kNoValue                  ? Plan::kAbsent
                            : packed && graph_.constant(input) ? add_tensor({graph_.info(input), Home::Nowhere})
                                                               : tensor_of(input));
    }
    for (Packing& packing : offer.packings) {
      const ValueId input = node.inputs.at(packing.input);
      step.packed.push_back(add_packed(input, std::move(packing), step));
    }
    for (const ValueId output : node.outputs) {
      step.outputs.push_back(tensor_of(output));
    }
    if (offer.scratch_bytes != 0) {
      step.scratch = add_temporary(offer.scratch_bytes);
    }
    plan_.steps.push_back(std::move(step));
    ++time_;
  }

  void lay_out() {
    const ArenaLayout layout = lay_out_arena(lifetimes_);
    plan_.arena_bytes = layout.bytes;
    plan_.arena_floor_bytes = layout.floor_bytes;
    for (Plan::Tensor& tensor : plan_.tensors) {
      tensor.byte_offset += tensor.home == Home::Arena ? layout.offsets[tensor.index] : 0;
    }
  }

 private:
  struct Memory {
    Home home = Home::Nowhere;  // Of a value that owns its memory. In the arena, `index` is that of its lifetime.
    size_t index = 0;
    ValueId root = kNoValue;  // These two are set when a step first touches the value.
    TensorIndex tensor = Plan::kAbsent;
  };

  void add_port(ValueId value, uint32_t slot) {
    memory_[value] = {Home::Port, plan_.ports.size()};
    plan_.ports.push_back({graph_.info(value), slot});
  }

  TensorIndex add_tensor(const Plan::Tensor& tensor) {
    plan_.tensors.push_back(tensor);
    return static_cast<TensorIndex>(plan_.tensors.size() - 1);
  }

  size_t add_lifetime(size_t bytes) {
    lifetimes_.push_back({bytes, time_, time_});
    return lifetimes_.size() - 1;
  }

  size_t add_weight(const ConstantPtr& constant, std::optional<Packing> packing) {
    plan_.weights.push_back({constant, std::move(packing), origin_});
    return plan_.weights.size() - 1;
  }

  TensorIndex add_temporary(size_t bytes) { return add_tensor({raw_bytes(bytes), Home::Arena, add_lifetime(bytes)}); }

  TensorIndex add_packed(ValueId input, Packing packing, const Plan::Step& reader) {
    const size_t bytes = packing.bytes;
    if (const ConstantPtr& constant = graph_.constant(input)) {
      return add_tensor({raw_bytes(bytes), Home::Weight, add_weight(constant, std::move(packing))});
    }
    const TensorIndex packed = add_temporary(bytes);
    plan_.steps.push_back(
        {.make_workload = [packing](const auto& handles) { return std::make_unique<PackWorkload>(packing, handles); },
         .inputs = {tensor_of(input)},
         .outputs = {packed},
         .origin = reader.origin,
         .op = "Pack",
         .backend = reader.backend,
         .method = reader.method});
    return packed;
  }

  /// Also notes that the value's memory is in use now.
  TensorIndex tensor_of(ValueId value) {
    Memory& memory = memory_[value];
    const TensorInfo& info = graph_.info(value);
    if (memory.tensor == Plan::kAbsent) {
      const MemoryPlace place = memory_place(graph_, value);
      Memory& root = memory_[place.root];
      if (root.home == Home::Nowhere && info.elements() != 0) {
        const ConstantPtr& constant = graph_.constant(place.root);
        root.home = constant ? Home::Weight : Home::Arena;
        root.index = constant ? add_weight(constant, {}) : add_lifetime(graph_.info(place.root).bytes());
      }
      memory.root = place.root;
      memory.tensor = add_tensor({info, info.elements() == 0 ? Home::Nowhere : root.home, root.index,
                                  static_cast<size_t>(place.offset) * size_of(info.type), place.row_stride});
    }
    if (memory_[memory.root].home == Home::Arena) {
      lifetimes_[memory_[memory.root].index].last = time_;
    }
    return memory.tensor;
  }

  const Graph& graph_;
  Plan& plan_;
  std::vector<Memory> memory_;
  std::vector<Lifetime> lifetimes_;
  size_t time_ = 0;
  Origin origin_;
};

std::vector<Shape> shapes_of(const Plan& plan, const std::vector<TensorIndex>& tensors) {
  std::vector<Shape> shapes;
  for (const TensorIndex tensor : tensors) {
    if (tensor != Plan::kAbsent) {
      shapes.push_back(plan.tensors[tensor].info.shape);
    }
  }
  return shapes;
}

}  // namespace

PlanPtr make_plan(Piece piece, const Optimizer& optimizer) {
  auto plan = std::make_shared<Plan>();
  plan->passes = optimizer.optimize(piece.graph, std::move(piece.folds));
  plan->key_slot = piece.key_slot;
  plan->key_bytes = piece.key_bytes;
  plan->cut_at = piece.cut_at;
  PlanWriter writer(piece, *plan);
  for (Node& node : piece.graph.nodes()) {
    if (!node.is_view) {
      writer.add_steps(node);
    }
  }
  writer.lay_out();
  return plan;
}

size_t weight_bytes(std::span<const PlanPtr> plans) {
  std::set<std::pair<const Constant*, std::string_view>> counted;
  size_t bytes = 0;
  for (const PlanPtr& plan : plans) {
    for (const Plan::Weight& weight : plan->weights) {
      const std::string_view layout = weight.packing ? std::string_view(weight.packing->layout) : "";
      bytes += counted.emplace(weight.constant.get(), layout).second ? weight.bytes() : 0;
    }
  }
  return bytes;
}

PlanReport report(const PlanPtr& plan) {
  PlanReport report{.arena_bytes = plan->arena_bytes,
                    .arena_floor_bytes = plan->arena_floor_bytes,
                    .weight_bytes = weight_bytes({&plan, 1}),
                    .cut_at = plan->is_last() ? "" : std::string(plan->cut_at.name)};
  for (const Plan::Step& step : plan->steps) {
    report.workloads.push_back({std::string(step.op), std::string(step.origin.name), std::string(step.backend),
                                step.method, step.note, shapes_of(*plan, step.inputs), shapes_of(*plan, step.outputs)});
  }
  for (const Pass& pass : plan->passes) {
    PassReport& entry = report.passes.emplace_back(PassReport{std::string(pass.name), pass.enabled, {}});
    for (const Change& change : pass.changes) {
      entry.changes.push_back(text("{}: {}", to_string(change.origin), change.action));
    }
  }
  return report;
}

}  // namespace tercel
