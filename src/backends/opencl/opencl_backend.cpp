#include "backends/opencl/opencl_backend.h"

#include <algorithm>
#include <functional>

#include "backends/opencl/command_list.h"
#include "backends/opencl/cost_model.h"
#include "backends/opencl/operations/operations.h"
#include "backends/opencl/operations/winograd.h"
#include "core/errors.h"
#include "graph/region.h"
#include "tercel/cl/workloads.h"

namespace tercel::opencl {
namespace {

/// Unlike a function of the library, it can be rolled back.
class ClCacheUpdateWorkload final : public BaseWorkload<QueueOf<CacheUpdateDescriptor>> {
 public:
  ClCacheUpdateWorkload(Queue queue, std::string_view method)
      : BaseWorkload(std::move(queue)), commands_(record_commands(data_.parameters, data_, method)) {}

  void execute(IScheduler& /*scheduler*/) override { commands_->run(); }
  void check() override { commands_->check(); }

  void roll_back() noexcept override {
    try {
      commands_->undo();
    } catch (...) {
      return;  // The device has failed, which the run's own error reports.
    }
  }

  void replace_input(size_t index, const ITensorHandle& handle) override {
    BaseWorkload::replace_input(index, handle);
    commands_->rebind(data_);
  }

  void replace_output(size_t index, ITensorHandle& handle) override {
    BaseWorkload::replace_output(index, handle);
    commands_->rebind(data_);
  }

 private:
  std::unique_ptr<CommandList> commands_;
};

std::unique_ptr<IWorkload> make_workload(const Descriptor& descriptor, QueueDescriptor handles,
                                         std::string_view method) {
  return std::unique_ptr<IWorkload>(descriptor.visit([&]<typename D>(const D& parameters) -> IWorkload* {
    auto queue = make_queue_descriptor(std::move(handles), parameters);
    if constexpr (std::is_same_v<D, TransposeDescriptor>) {
      return new ClTransposeWorkload(std::move(queue), method);
    } else if constexpr (std::is_same_v<D, CacheUpdateDescriptor>) {
      return new ClCacheUpdateWorkload(std::move(queue), method);
    } else {
      using Function = std::conditional_t<std::is_same_v<D, RoiPoolingDescriptor>, CLROIPoolingLayer, CLFunction<D>>;
      return new ClBaseWorkload(std::move(queue), std::in_place_type<Function>, method);
    }
  }));
}

/// A function plans again when it is configured. If a kernel has been turned down since the offer, it may now need
/// other scratch or packed weights than it is given.
std::unique_ptr<IWorkload> make_offered_workload(const KernelVerdicts& verdicts, size_t offered_revision,
                                                 const Descriptor& descriptor, QueueDescriptor handles, Method method) {
  std::unique_ptr<IWorkload> workload;
  try {
    workload = make_workload(descriptor, std::move(handles), method_name(method));
  } catch (const Error&) {
    verdicts.throw_if_revised_since(offered_revision);
    throw;
  }
  verdicts.throw_if_revised_since(offered_revision);
  return workload;
}

std::vector<const TensorInfo*> infos_of(const Graph& graph, const std::vector<ValueId>& values) {
  std::vector<const TensorInfo*> infos;
  infos.reserve(values.size());
  for (const ValueId value : values) {
    infos.push_back(value != kNoValue ? &graph.info(value) : nullptr);
  }
  return infos;
}

/// Scratch and packed weights cannot be split among buffers. Declining leaves the node to a method that needs less, or
/// to the next backend.
void require_one_buffer(const Device& device, size_t bytes, std::string_view purpose) {
  if (bytes > device.largest_buffer_bytes) {
    unsupported("it needs {} bytes for {}, and a buffer may have {}", bytes, purpose, device.largest_buffer_bytes);
  }
}

/// Leaves out what packing would copy, and allocate on the device, for nothing.
LaunchPlan only_packing(LaunchPlan plan) {
  std::erase_if(plan.launches, [](const Launch& launch) { return !launch.packing; });
  const auto reads_tables = [](const Launch& launch) {
    return std::ranges::count(launch.tensors, Operand::Kind::Tables, &Operand::kind) != 0;
  };
  if (std::ranges::none_of(plan.launches, reads_tables)) {
    plan.tables.clear();
  }
  return plan;
}

/// Lets a plan's programs be built, or loaded from the cache, side by side.
std::function<void()> program_starter(const std::shared_ptr<const CLRuntime>& runtime, const LaunchPlan& plan) {
  if (!Driver::of(*runtime).programs.builds_in_parallel()) {
    return {};
  }
  std::vector<ProgramName> programs = plan.programs_for_other_shapes;
  for (const Launch& launch : plan.launches) {
    programs.push_back((launch.where_aligned.empty() ? launch : launch.where_aligned.front()).program);
  }
  return [runtime, programs = std::move(programs), group_size = cost::cooperative_group_size(plan.device)] {
    for (const ProgramName& program : programs) {
      Driver::of(*runtime).programs.start(program, group_size);
    }
  };
}

Offer offer_of(const std::shared_ptr<const CLRuntime>& runtime, const Graph& graph, const Node& node,
               std::optional<Method> requested) {
  const KernelVerdicts& verdicts = Driver::of(*runtime).verdicts;
  const size_t revision = verdicts.revision();
  LaunchPlan plan = verdicts.plan(node.descriptor, dense_operands(Operand::Kind::Input, infos_of(graph, node.inputs)),
                                  dense_operands(Operand::Kind::Output, infos_of(graph, node.outputs)), requested);
  Offer offer{.method = std::string(method_name(plan.method)),
              .scratch_bytes = plan.scratch_bytes,
              .strided_inputs = plan.allows_row_strides ? InputSet::all() : InputSet(),
              .strided_outputs = plan.allows_row_strides,
              .in_place_inputs = plan.in_place_inputs,
              .region_role = region_role_of(node.descriptor, plan),
              .make_workload =
                  [runtime, revision, descriptor = node.descriptor, method = plan.method](QueueDescriptor handles) {
                    return make_offered_workload(Driver::of(*runtime).verdicts, revision, descriptor,
                                                 std::move(handles), method);
                  },
              .start_early = program_starter(runtime, plan)};
  const bool packs_once = !plan.packings.empty() && std::ranges::all_of(plan.packings, [&](const PackedInput& weights) {
    return graph.constant(node.inputs[weights.input]) != nullptr;
  });
  offer.scratch_bytes += packs_once ? 0 : plan.packed_bytes();
  require_one_buffer(plan.device, offer.scratch_bytes, "scratch");
  if (!packs_once) {
    return offer;
  }
  const auto kept = std::make_shared<const LaunchPlan>(only_packing(std::move(plan)));
  for (const PackedInput& input : kept->packings) {
    require_one_buffer(kept->device, input.bytes, "packed weights");
    const auto pack = [runtime, kept, index = offer.packings.size()](const ITensorHandle& weights,
                                                                     ITensorHandle& packed, IScheduler&) {
      CommandList::pack(*runtime, *kept, index, weights, packed);
    };
    offer.packings.push_back({input.input, input.layout, input.bytes, pack});
  }
  return offer;
}

/// Turns the `unsupported` error by which a launch plan declines into a refusal.
template <typename MakeOffer>
Answer offer_or_refusal(const MakeOffer& make_offer) {
  try {
    return make_offer();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Unsupported) {
      throw;
    }
    return Refusal{error.what()};
  }
}

}  // namespace

Answer OpenClBackend::offer(const Graph& graph, const Node& node, std::string_view method) const {
  const Device& device = Driver::of(*runtime_).device;
  // Winograd is chosen here and not in the launch plan, since it pays only if the weights are constant.
  const auto* convolution = node.as<ConvolutionDescriptor>();
  if (method.empty() && convolution != nullptr && !compact_weights_ && graph.constant(node.inputs[1]) &&
      is_winograd_faster(device, *convolution, graph.info(node.inputs[0]), graph.info(node.outputs[0]))) {
    if (Answer answer = offer_or_refusal([&] { return offer_of(runtime_, graph, node, Method::Winograd4); });
        std::holds_alternative<Offer>(answer)) {
      return answer;
    }
  }
  return offer_or_refusal([&] { return offer_of(runtime_, graph, node, parse_method(method)); });
}

void OpenClBackend::flush_cache() const {
  check_driver();
  Driver::of(*runtime_).cache.flush();
}

std::optional<ChainOffer> OpenClBackend::offer_chain(const Graph& graph, std::span<const Node* const> nodes) const {
  const size_t length = length_worth_fusing(Driver::of(*runtime_).device, graph, nodes);
  if (length == 0) {
    return std::nullopt;
  }
  std::optional<Offer> fused = offer_region(graph, region_of(graph, nodes.first(length)), nodes.first(length));
  return fused ? std::optional(ChainOffer{length, std::move(*fused)}) : std::nullopt;
}

std::optional<Offer> OpenClBackend::offer_region(const Graph& graph, const Node& region,
                                                 std::span<const Node* const> /*nodes*/) const {
  Answer answer = offer(graph, region, {});
  Offer* fused = std::get_if<Offer>(&answer);
  return fused != nullptr ? std::optional(std::move(*fused)) : std::nullopt;
}

}  // namespace tercel::opencl
