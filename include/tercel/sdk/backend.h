#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "tercel/sdk/device.h"
#include "tercel/sdk/workload.h"

namespace tercel {

class Graph;
struct Node;

/// Asks for a dense input in a layout of the backend's own. A constant is packed once for the model; anything else is
/// packed into the arena before each execution. Both tensors are in the backend's memory.
struct Packing {
  size_t input = 0;
  std::string layout;  ///< Names all that the packed bytes depend on, other than the input itself.
  size_t bytes = 0;
  std::function<void(const ITensorHandle& input, ITensorHandle& packed, IScheduler& scheduler)> pack;

  /// Whether `pack` writes only in its scheduler's tasks, each of which fills a small part of the output. A session
  /// with no memory for both the input and the output can then page the output out to disk as it is written.
  bool writes_in_tasks = false;
};

/// The part that a node can play in a region that `offer_region` is asked about.
enum class RegionRole : uint8_t {
  None,
  Producer,     ///< It may come first, as a convolution does before its epilogue.
  Elementwise,  ///< It reads each input at the position that it writes, after broadcasting.
  Reduction,    ///< It may come last.
};

/// How a backend will run a node.
struct Offer {
  std::string method;
  size_t scratch_bytes = 0;
  std::vector<Packing> packings = {};

  InputSet strided_inputs = {};  ///< Their row stride may be more than a row's length.
  bool strided_outputs = false;  ///< So may the outputs', and the workload writes nothing between rows.

  /// The first output may have the very memory of one of these, if their types and shapes are the same.
  InputSet in_place_inputs = {};

  /// The node is a composite, and the workload only runs its parts one by one, so another backend may as well do that.
  bool runs_decomposition = false;

  /// For a convolution, the output channels that it computes at once, however few the layer has. 0 if unknown.
  int64_t vector_channels = 0;

  RegionRole region_role = RegionRole::None;

  /// Called once for each context. It must not refer to the graph, which is gone by then.
  std::function<std::unique_ptr<IWorkload>(QueueDescriptor)> make_workload = {};

  /// Called for each step of a plan before its weights are loaded, so that slow work which the packings or the
  /// workload will need, such as compiling, can start on other threads.
  std::function<void()> start_early = {};
};

/// Why a backend will not run a node.
struct Refusal {
  std::string reason;
};

/// What an offer's packing or workload throws if the backend has since learned that it cannot keep the offer, as when a
/// driver turns a kernel down. It must answer differently from then on. The session logs the reason, and plans again.
class TERCEL_API StaleOffer : public Error {
 public:
  explicit StaleOffer(const std::string& reason) : Error(ErrorKind::Device, reason) {}
};

using Answer = std::variant<Offer, Refusal>;

/// Takes the first `length` nodes of a chain as one workload, with the tensors that RegionDescriptor lists.
struct ChainOffer {
  size_t length;
  Offer offer;
};

class TERCEL_API IBackend {
 public:
  virtual ~IBackend() = default;

  virtual std::string_view name() const = 0;

  /// Null if its workloads run on the host's memory.
  virtual const IDevice* device() const { return nullptr; }

  /// With an empty `method` it chooses; otherwise it uses that method or refuses. It is
  /// never asked about a node whose outputs are all empty, though an input may be. Called from many threads.
  virtual Answer offer(const Graph& graph, const Node& node, std::string_view method) const = 0;

  /// Asked after placement, about two or more of its nodes, where nothing reads a node's output but the next, as its
  /// first input. The values inside a chain that it takes get no memory in the arena.
  virtual std::optional<ChainOffer> offer_chain(const Graph& /*graph*/, std::span<const Node* const> /*nodes*/) const {
    return std::nullopt;
  }

  /// Asked next, about a connected set of its elementwise `nodes` that have one shape, perhaps after a producer or
  /// before a reduction. `region` would stand for them all, and has a RegionDescriptor.
  virtual std::optional<Offer> offer_region(const Graph& /*graph*/, const Node& /*region*/,
                                            std::span<const Node* const> /*nodes*/) const {
    return std::nullopt;
  }

  /// For `Session::save_prepared`: stores what it could not store in its cache earlier, or throws ErrorKind::File.
  virtual void flush_cache() const {}
};

}  // namespace tercel
