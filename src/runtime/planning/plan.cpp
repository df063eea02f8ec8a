// Lowers an optimised, placed graph to a Plan. Each node that is not a view becomes a step, and each tensor gets a
// home: an arena, a weight, a port (an input or output), or host memory that a device borrows in place of a copy. A
// view resolves to an offset in its root, the value that owns the memory. The first and last steps that touch a root
// are its lifetime, from which arena_layout.h assigns offsets. The host and each device have an arena each.

#include "runtime/planning/plan.h"

#include <algorithm>
#include <set>

#include "core/raw_bytes.h"
#include "graph/memory_places.h"
#include "graph/multiply_adds.h"
#include "runtime/planning/arena_layout.h"
#include "runtime/planning/cache_ports.h"
#include "runtime/planning/fallback_text.h"

namespace tercel {
namespace {

using Home = Plan::Home;
using TensorIndex = Plan::TensorIndex;

/// Packs an input that is not a constant, before each execution of the workload that asked for it.
class PackWorkload final : public IWorkload {
 public:
  PackWorkload(Packing packing, const QueueDescriptor& handles)
      : packing_(std::move(packing)), input_(handles.inputs[0]), output_(handles.outputs[0]) {}

  void execute(IScheduler& scheduler) override { packing_.pack(*input_, *output_, scheduler); }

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
  PlanWriter(const Subgraph& subgraph, const Boundary& boundary, Plan& plan) : graph_(subgraph.graph), plan_(plan) {
    plan_.ports.reserve(graph_.inputs().size() + graph_.outputs().size());
    plan_.steps.reserve(graph_.nodes().size());
    plan_.tensors.reserve(plan_.ports.capacity() + 2 * graph_.nodes().size());
    for (size_t index = 0; index < graph_.inputs().size(); ++index) {
      add_port(graph_.inputs()[index], subgraph.input_slots[index], boundary.inputs[index]);
    }
    plan_.input_count = plan_.ports.size();
    for (size_t index = 0; index < graph_.outputs().size(); ++index) {
      add_port(graph_.outputs()[index],
               subgraph.graph_break ? subgraph.output_slots[index] : static_cast<uint32_t>(index),
               *boundary.outputs[index]);
    }
    for (size_t index = 0; index < subgraph.growing_outputs.size(); ++index) {
      plan_.ports[plan_.input_count + index].growing = subgraph.growing_outputs[index];
    }
    for (const Node& node : graph_.nodes()) {
      if (node.is_view && node.placement.transfer != Transfer::None) {
        lent_roots_.insert(memory_place(graph_, node.inputs[0]).root);
      }
    }
  }

  void add_steps(Node& node) {
    origin_ = node.origin;
    Placement& placement = node.placement;
    Offer& offer = placement.offer;
    const Transfer transfer = placement.transfer;
    if (offer.start_early) {
      plan_.early_starts.push_back(std::move(offer.start_early));
    }
    Plan::Step step{.make_workload = std::move(offer.make_workload),
                    .origin = node.origin,
                    .op = transfer == Transfer::Upload     ? "Upload"
                          : transfer == Transfer::Download ? "Download"
                                                           : node.descriptor.name(),
                    .backend = placement.backend != nullptr ? placement.backend->name() : "",
                    .method = offer.method,
                    .note = describe_fallbacks(placement),
                    .device = placement.device,
                    .multiply_adds = multiply_adds(graph_, node),
                    .can_roll_back = node.as<CacheUpdateDescriptor>() != nullptr && offer.in_place_inputs.contains(0)};
    if (plan_.steps.empty() || plan_.steps.back().device != placement.device) {
      stretch_ = {plan_.steps.size(), time_, plan_.loans.size()};
    }
    step.inputs.reserve(node.inputs.size());
    for (size_t index = 0; index < node.inputs.size(); ++index) {
      // The host reads the pitch that a transfer may have.
      const bool is_on_host = transfer == Transfer::Upload || (transfer == Transfer::Download && index != 0);
      select_memory_space(is_on_host ? nullptr : placement.device);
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
    select_memory_space(transfer == Transfer::Download ? nullptr : placement.device);
    for (const ValueId output : node.outputs) {
      step.outputs.push_back(tensor_of(output));
    }
    if (offer.scratch_bytes != 0) {
      step.scratch = add_temporary(offer.scratch_bytes);
    }
    plan_.steps.push_back(std::move(step));
    extend_loans();
    ++time_;
  }

  void lay_out() {
    for (const MemorySpace& space : spaces_) {
      if (space.in_arena.empty()) {
        continue;
      }
      std::vector<std::pair<size_t, size_t>> places(space.lifetimes.size());  // Each one's arena and offset.
      const size_t most_bytes = space.device != nullptr ? space.device->largest_allocation() : SIZE_MAX;
      size_t number = 0;
      for (const auto& [lifetimes, layout] : lay_out_arena_in_parts(space.lifetimes, most_bytes)) {
        for (size_t position = 0; position < lifetimes.size(); ++position) {
          places[lifetimes[position]] = {plan_.arenas.size(), layout.offsets[position]};
        }
        plan_.arenas.push_back({space.device, number++, layout.bytes, layout.floor_bytes});
        plan_.arena_bytes += layout.bytes;
      }
      for (const TensorIndex index : space.in_arena) {
        Plan::Tensor& tensor = plan_.tensors[index];
        tensor.byte_offset += places[tensor.index].second;
        tensor.index = places[tensor.index].first;
      }
    }
  }

 private:
  struct Storage {
    Home home = Home::Nowhere;  // Of a value that owns its memory. In the arena, `index` is that of its lifetime.
    size_t index = 0;
    ValueId root = kNoValue;  // These two are set when a step first touches the value.
    TensorIndex tensor = Plan::kAbsent;
  };

  /// The host, or one device. A constant can be on several sides, and any other value is on one.
  struct MemorySpace {
    const IDevice* device;
    std::vector<Storage> values;
    std::vector<Lifetime> lifetimes = {};
    std::vector<TensorIndex> in_arena = {};
  };

  /// Where the latest run of steps on one space starts.
  struct Stretch {
    size_t step = 0;
    size_t time = 0;
    size_t loan = 0;
  };

  /// The tensors added from now on are on this space.
  void select_memory_space(const IDevice* device) {
    const auto known = std::ranges::find(spaces_, device, &MemorySpace::device);
    space_ = known != spaces_.end()
                 ? &*known
                 : &spaces_.emplace_back(MemorySpace{device, std::vector<Storage>(graph_.value_count())});
  }

  void add_port(ValueId value, uint32_t slot, const IDevice* device) {
    select_memory_space(device);
    space_->values[value] = {Home::Port, plan_.ports.size()};
    plan_.ports.push_back({graph_.info(value), slot, device});
  }

  TensorIndex add_tensor(const Plan::Tensor& tensor) {
    const auto index = static_cast<TensorIndex>(plan_.tensors.size());
    plan_.tensors.push_back(tensor);
    if (tensor.home == Home::Arena) {
      space_->in_arena.push_back(index);
    }
    return index;
  }

  size_t add_lifetime(size_t bytes) {
    space_->lifetimes.push_back({bytes, time_, time_});
    return space_->lifetimes.size() - 1;
  }

  size_t add_weight(const ConstantPtr& constant, std::optional<Packing> packing, std::string_view packer = {}) {
    plan_.weights.push_back({constant, std::move(packing), origin_, space_->device, packer});
    return plan_.weights.size() - 1;
  }

  TensorIndex add_temporary(size_t bytes) { return add_tensor({raw_bytes(bytes), Home::Arena, add_lifetime(bytes)}); }

  TensorIndex add_packed(ValueId input, Packing packing, const Plan::Step& reader) {
    const size_t bytes = packing.bytes;
    if (const ConstantPtr& constant = graph_.constant(input)) {
      return add_tensor({raw_bytes(bytes), Home::Weight, add_weight(constant, std::move(packing), reader.backend)});
    }
    const TensorIndex packed = add_temporary(bytes);
    plan_.steps.push_back(
        {.make_workload = [packing](const auto& handles) { return std::make_unique<PackWorkload>(packing, handles); },
         .inputs = {tensor_of(input)},
         .outputs = {packed},
         .origin = reader.origin,
         .op = "Pack",
         .backend = reader.backend,
         .method = reader.method,
         .device = reader.device});
    return packed;
  }

  /// A device's tensor that lies in the host's memory.
  TensorIndex add_borrowed(const TensorInfo& info, const MemoryPlace& place) {
    const IDevice* device = space_->device;
    select_memory_space(nullptr);
    const TensorIndex whole = tensor_of(place.root);
    select_memory_space(device);
    const auto loans = std::span(plan_.loans).subspan(stretch_.loan);
    const size_t index = stretch_.loan + (std::ranges::find(loans, whole, &Plan::Loan::tensor) - loans.begin());
    if (index == plan_.loans.size()) {
      plan_.loans.push_back({whole, device, stretch_.step});
    }
    return add_tensor(
        {info, Home::Loan, index, static_cast<size_t>(place.offset) * size_of(info.type), place.row_stride});
  }

  /// To the step just added. A loan lasts for its whole stretch, so nothing else may have its memory meanwhile.
  void extend_loans() {
    for (const TensorIndex output : plan_.steps.back().outputs) {
      if (plan_.tensors[output].home == Home::Loan) {
        plan_.loans[plan_.tensors[output].index].is_written = true;
      }
    }
    for (Plan::Loan& loan : std::span(plan_.loans).subspan(stretch_.loan)) {
      loan.end_step = plan_.steps.size();
      if (const Plan::Tensor& whole = plan_.tensors[loan.tensor]; whole.home == Home::Arena) {
        select_memory_space(nullptr);
        Lifetime& lifetime = space_->lifetimes[whole.index];
        lifetime.first = std::min(lifetime.first, stretch_.time);
        lifetime.last = time_;
      }
    }
  }

  /// Also notes that the value's memory is in use now.
  TensorIndex tensor_of(ValueId value) {
    if (space_->device != nullptr && graph_.info(value).elements() != 0) {
      const MemoryPlace place = memory_place(graph_, value);
      if (lent_roots_.contains(place.root) && !graph_.constant(place.root)) {
        return add_borrowed(graph_.info(value), place);
      }
    }
    Storage& memory = space_->values[value];
    const TensorInfo& info = graph_.info(value);
    if (memory.tensor == Plan::kAbsent) {
      const MemoryPlace place = memory_place(graph_, value);
      Storage& root = space_->values[place.root];
      if (root.home == Home::Nowhere && info.elements() != 0) {
        const ConstantPtr& constant = graph_.constant(place.root);
        root.home = constant ? Home::Weight : Home::Arena;
        root.index = constant ? add_weight(constant, {}) : add_lifetime(graph_.info(place.root).bytes());
      }
      memory.root = place.root;
      memory.tensor = add_tensor({info, info.elements() == 0 ? Home::Nowhere : root.home, root.index,
                                  static_cast<size_t>(place.offset) * size_of(info.type), place.row_stride});
    }
    if (space_->values[memory.root].home == Home::Arena) {
      space_->lifetimes[space_->values[memory.root].index].last = time_;
    }
    return memory.tensor;
  }

  const Graph& graph_;
  Plan& plan_;
  std::vector<MemorySpace> spaces_;
  MemorySpace* space_ = nullptr;
  std::set<ValueId> lent_roots_;
  Stretch stretch_;
  size_t time_ = 0;
  Origin origin_;
};

/// In proportion to the memory that it shares with no other plan. Packed weights seldom depend on the shapes.
size_t share_in_loop(const Plan& plan) {
  constexpr size_t kBytesPerShare = 8 << 10;
  size_t bytes = plan.bookkeeping_bytes();
  for (const Plan::Weight& weight : plan.weights) {
    bytes += weight.packing && !weight.constant->is_resized() ? 0 : weight.bytes();
  }
  return std::min(bytes / kBytesPerShare + 1, Plan::kWholeShare);
}

}  // namespace

PlanPtr make_plan(Subgraph subgraph, Boundary boundary, const Optimizer& optimizer) {
  auto plan = std::make_shared<Plan>();
  plan->passes = optimizer.optimize(subgraph.graph, boundary, std::move(subgraph.folds));
  subgraph.input_slots.resize(subgraph.graph.inputs().size(), boundary.scalars.slot);  // The transfers may add it.
  plan->graph_break = subgraph.graph_break;
  plan->is_in_loop = boundary.is_in_loop;
  PlanWriter writer(subgraph, boundary, *plan);
  for (Node& node : subgraph.graph.nodes()) {
    if (!node.is_view) {
      writer.add_steps(node);
    }
  }
  writer.lay_out();
  find_overwritable_inputs(*plan);
  plan->cache_share = plan->is_in_loop ? share_in_loop(*plan) : Plan::kWholeShare;
  plan->own_memory.add(plan->bookkeeping_bytes());
  return plan;
}

size_t weight_bytes(std::span<const PlanPtr> plans) {
  std::set<Plan::Weight::Key> counted;
  size_t bytes = 0;
  for (const PlanPtr& plan : plans) {
    for (const Plan::Weight& weight : plan->weights) {
      bytes += counted.insert(weight.key()).second ? weight.bytes() : 0;
    }
  }
  return bytes;
}

}  // namespace tercel
