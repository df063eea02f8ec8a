#include "backends/cpu/cpu_backend.h"

#include <algorithm>
#include <variant>

#include "backends/cpu/workloads/offers.h"
#include "core/errors.h"

namespace tercel::cpu {
namespace {

template <typename D>
Answer offer_any(const Request& request, const D& descriptor) {
  if constexpr (requires { offer(request, descriptor); }) {
    return offer(request, descriptor);
  } else {
    return Refusal{text("it has no {} kernel", D::kName)};
  }
}

bool has_empty_input(const Graph& graph, const Node& node) {
  return std::any_of(node.inputs.begin(), node.inputs.end(),
                     [&](ValueId input) { return input != kNoValue && graph.info(input).elements() == 0; });
}

}  // namespace

Refusal Request::refuse_type() const {
  return {text("it has no kernel for this {} on {}", operation_name(node.descriptor), to_string(input().type))};
}

Answer CpuBackend::offer(const Graph& graph, const Node& node, std::string_view method) const {
  // Elsewhere an empty input makes the result a constant, which no kernel need know about.
  if (node.as<ConcatDescriptor>() == nullptr && node.as<PadDescriptor>() == nullptr && has_empty_input(graph, node)) {
    return Refusal{"an input is empty"};
  }
  const Request request{graph, node, method, target_};
  Answer answer = std::visit([&](const auto& descriptor) { return offer_any(request, descriptor); }, node.descriptor);
  if (const Offer* made = std::get_if<Offer>(&answer); made != nullptr && !method.empty() && made->method != method) {
    return Refusal{text("its method for this node is {}, not {}", quote(made->method), quote(method))};
  }
  return answer;
}

}  // namespace tercel::cpu
