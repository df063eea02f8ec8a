#include "backends/cpu/cpu_backend.h"

#include <variant>

#include "backends/cpu/workloads/bands.h"
#include "backends/cpu/workloads/bfloat16_layer.h"
#include "backends/cpu/workloads/denormals.h"
#include "backends/cpu/workloads/offers.h"
#include "core/errors.h"
#include "graph/custom_workload.h"

namespace tercel::cpu {
namespace {

template <typename D>
Answer offer_any(const Request& request, const D& descriptor) {
  if (integer_arithmetic(request.node.descriptor) != nullptr) {
    if constexpr (requires { offer_quantized(request, descriptor); }) {
      return offer_quantized(request, descriptor);
    } else {
      return Refusal{text("it has no quantized {} kernel", D::kName)};
    }
  }
  if constexpr (requires { offer(request, descriptor); }) {
    return offer(request, descriptor);
  } else {
    return Refusal{text("it has no {} kernel", D::kName)};
  }
}

Answer offer_any(const Request& /*request*/, const CustomDescriptor& custom) {
  return offer_of<CustomWorkload>("custom", custom);
}

}  // namespace

Refusal Request::refuse_type() const {
  return {text("it has no kernel for this {} on {}", operation_name(node.descriptor), to_string(input().type))};
}

Answer CpuBackend::offer(const Graph& graph, const Node& node, std::string_view method) const {
  const Request request{graph, node, method, target_};
  Answer answer = std::visit([&](const auto& descriptor) { return offer_any(request, descriptor); }, node.descriptor);
  if (const Offer* made = std::get_if<Offer>(&answer); made != nullptr && !method.empty() && made->method != method) {
    return Refusal{text("its method for this node is {}, not {}", quote(made->method), quote(method))};
  }
  if (target_.allows_bfloat16 && method.empty() && std::holds_alternative<Offer>(answer)) {
    answer = in_bfloat16(request, std::get<Offer>(std::move(answer)));
  }
  if (Offer* made = std::get_if<Offer>(&answer); made != nullptr && sums_float_products(request)) {
    flush_denormals_in(*made);
  }
  return answer;
}

std::optional<ChainOffer> CpuBackend::offer_chain(const Graph& graph, std::span<const Node* const> nodes) const {
  return offer_bands(graph, nodes, target_);
}

}  // namespace tercel::cpu
