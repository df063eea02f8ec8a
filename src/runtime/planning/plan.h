#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "core/memory_meter.h"
#include "graph/graph_break.h"
#include "runtime/planning/optimizer.h"

namespace tercel {

/// How to run one subgraph of a model on one set of shapes. It is immutable, and holds offsets and not pointers, so any
/// number of contexts can run it.
struct Plan {
  using TensorIndex = uint32_t;
  static constexpr TensorIndex kAbsent = ~TensorIndex{0};

  enum class Home : uint8_t {
    Arena,
    Weight,
    Port,
    Loan,
    Nowhere,  ///< Empty, or a constant that is used only in its packed form.
  };

  struct Tensor {
    TensorInfo info;
    Home home;
    size_t index = 0;  ///< Of the arena, the weight, the port or the loan.
    size_t byte_offset = 0;
    int64_t row_stride = info.channels();
  };

  /// A constant, in the form that a workload reads.
  struct Weight {
    ConstantPtr constant;
    std::optional<Packing> packing;
    Origin origin;  ///< The first node that reads it.
    const IDevice* device;
    std::string_view packer = {};  ///< The backend that `packing` is from.

    /// Weights with one key are the same memory.
    using Key = std::tuple<const Constant*, const IDevice*, std::string_view>;

    Key key() const { return {constant.get(), device, packing ? std::string_view(packing->layout) : ""}; }
    size_t bytes() const { return packing ? packing->bytes : constant->info().bytes(); }
  };

  /// An input or output: memory that each run supplies.
  struct Port {
    TensorInfo info;
    uint32_t slot;  ///< As in Subgraph. For the last subgraph's outputs, the position among the model's.
    const IDevice* device;

    // Of the last subgraph's outputs.

    std::optional<GrowingAxis> growing = {};       ///< If so, `info` is that at the capacity.
    std::optional<size_t> overwritable_slot = {};  ///< An input whose very memory it may have, at the same pitch.
  };

  /// The intermediate tensors and scratch of the host, or of one device.
  struct Arena {
    const IDevice* device;
    size_t part = 0;  ///< A device has several where one would pass its largest allocation.
    size_t bytes = 0;
    size_t floor_bytes = 0;
  };

  /// A buffer of the host's, which a device works on in place during consecutive steps of its own.
  struct Loan {
    TensorIndex tensor;
    const IDevice* device;
    size_t first_step;
    size_t end_step = first_step;
    bool is_written = false;
  };

  /// One workload, and the tensors that it is given.
  struct Step {
    std::function<std::unique_ptr<IWorkload>(QueueDescriptor)> make_workload;
    std::vector<TensorIndex> inputs;
    std::vector<TensorIndex> outputs;
    std::vector<TensorIndex> packed;
    TensorIndex scratch = kAbsent;
    Origin origin;
    std::string_view op;
    std::string_view backend;
    std::string method;
    std::string note;
    const IDevice* device = nullptr;  ///< Whose queue it goes into. A step on the host first waits for that queue.
    int64_t multiply_adds = 0;
    bool can_roll_back = false;  ///< It may write over its first input, and can then undo that.
  };

  /// About what the plan's own lists take, and as much again for each context's handles and workloads.
  size_t bookkeeping_bytes() const {
    return steps.size() * (sizeof(Step) + sizeof(Descriptor)) + tensors.size() * sizeof(Tensor);
  }

  bool is_last() const { return !graph_break; }
  std::span<const Port> inputs() const { return std::span(ports).first(input_count); }
  std::span<const Port> outputs() const { return std::span(ports).subspan(input_count); }

  std::vector<Tensor> tensors;
  std::vector<Weight> weights;
  std::vector<Port> ports;  ///< The inputs, then the outputs.
  size_t input_count = 0;
  std::vector<Step> steps;
  std::vector<std::function<void()>> early_starts;  ///< See Offer::start_early.
  std::vector<Loan> loans;
  std::vector<Arena> arenas;
  size_t arena_bytes = 0;  ///< Of them all.

  std::optional<GraphBreak> graph_break;
  bool is_in_loop = false;

  /// Its size in a cache of plans. A loop whose shapes change has a plan for each iteration, and would lose them all
  /// before its next run if small ones counted in full.
  static constexpr size_t kWholeShare = 64;
  size_t cache_share = kWholeShare;

  std::vector<Pass> passes;
  MemoryCharge own_memory;
};

using PlanPtr = std::shared_ptr<const Plan>;

/// How many whole plans these shares of a cache come to.
constexpr size_t whole_plans(size_t shares) {
  return (shares + Plan::kWholeShare - 1) / Plan::kWholeShare;
}

/// Optimises the subgraph, and plans its memory.
PlanPtr make_plan(Subgraph subgraph, Boundary boundary, const Optimizer& optimizer);

/// The bytes of the plans' weights, counting once those that they share.
size_t weight_bytes(std::span<const PlanPtr> plans);

}  // namespace tercel
