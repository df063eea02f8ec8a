#include "backends/cpu/cpu_backend.h"

#include <variant>

#include "backends/cpu/workloads/convolution/depth_first_tiling.h"
#include "backends/cpu/workloads/denormals.h"
#include "backends/cpu/workloads/elementwise/regions.h"
#include "backends/cpu/workloads/offers.h"
#include "core/errors.h"
#include "graph/custom_workload.h"

namespace tercel::cpu {
namespace {

/// These fall back to the reference. A region is claimed by `offer_chain` or `offer_region`.
using NoKernel = TypeList<BitCastDescriptor, RegionDescriptor>;

/// The composites that have a kernel. Any other is declined, and comes back as its parts.
using FusedComposites = TypeList<AttentionDescriptor, Col2ImDescriptor, CompressedGatherDescriptor,
                                 CompressedMatMulDescriptor, DynamicConvolutionDescriptor, DynamicMatMulDescriptor,
                                 DynamicQuantizeDescriptor, NormalizeDescriptor, RotaryEmbeddingDescriptor>;

template <typename D>
Answer offer_any(const Request& request, const D& descriptor) {
  if constexpr (Composite<D> ? !FusedComposites::kHas<D> : NoKernel::kHas<D>) {
    return Refusal{text("it has no {} kernel", D::kName)};
  } else if constexpr (requires { descriptor.quantized; }) {
    return descriptor.quantized ? offer_quantized(request, descriptor) : offer(request, descriptor);
  } else {
    return offer(request, descriptor);
  }
}

Answer offer_any(const Request& /*request*/, const CustomDescriptor& custom) {
  return offer_of<CustomWorkload>("custom", custom);
}

}  // namespace

Refusal Request::refuse_type() const {
  return {text("it has no kernel for this {} on {}", node.descriptor.name(), to_string(input().type))};
}

Answer CpuBackend::offer(const Graph& graph, const Node& node, std::string_view method) const {
  const Request request{graph, node, method_named(method), target_, method};
  Answer answer = node.descriptor.visit([&](const auto& descriptor) { return offer_any(request, descriptor); });
  if (const Offer* made = std::get_if<Offer>(&answer); made != nullptr && !method.empty() && made->method != method) {
    return Refusal{text("its method for this node is {}, not {}", quote(made->method), quote(method))};
  }
  if (Offer* made = std::get_if<Offer>(&answer); made != nullptr && sums_float_products(request)) {
    flush_denormals_in(*made);
  }
  return answer;
}

std::optional<ChainOffer> CpuBackend::offer_chain(const Graph& graph, std::span<const Node* const> nodes) const {
  return offer_depth_first(graph, nodes, target_);
}

std::optional<Offer> CpuBackend::offer_region(const Graph& graph, const Node& region,
                                              std::span<const Node* const> nodes) const {
  return offer_program({graph, region, Method::Any, target_}, nodes);
}

}  // namespace tercel::cpu
