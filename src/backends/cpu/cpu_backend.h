#pragma once

#include <string_view>

#include "backends/cpu/kernel_sets.h"
#include "backends/cpu/processor_features.h"
#include "tercel/sdk/backend.h"

namespace tercel::cpu {

/// What a workload is planned for.
struct Target {
  const Kernels& kernels;
  int threads;
  bool compact_weights = false;
  bool allows_bfloat16 = false;
  int64_t cache_bytes = second_level_cache_bytes();  ///< Sets the size of blocks, and so changes no result.
};

/// SIMD kernels on the host's cores.
class CpuBackend final : public IBackend {
 public:
  /// `threads` is the most that any scheduler given to its workloads will have.
  CpuBackend(const Kernels& kernels, int threads) : target_{kernels, threads} {}
  explicit CpuBackend(const Target& target) : target_(target) {}

  std::string_view name() const override { return "cpu"; }
  Answer offer(const Graph& graph, const Node& node, std::string_view method) const override;
  std::optional<ChainOffer> offer_chain(const Graph& graph, std::span<const Node* const> nodes) const override;
  std::optional<Offer> offer_region(const Graph& graph, const Node& region,
                                    std::span<const Node* const> nodes) const override;

 private:
  Target target_;
};

}  // namespace tercel::cpu
