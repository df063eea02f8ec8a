#include "runtime/planning/placer.h"

#include <algorithm>
#include <mutex>

#include "core/errors.h"
#include "graph/located_error.h"
#include "runtime/planning/fallback_text.h"

namespace tercel {
namespace {

std::string explain(const Node* node) {
  return text("{}: {}", to_string(node->origin), describe_fallbacks(node->placement));
}

}  // namespace

void Placer::place(const Graph& graph, Node& node, Whereabouts where) const {
  node.placement = {};
  for (const auto& backend : backends_) {
    if (where && *where != backend->device()) {
      continue;
    }
    Answer answer = blame(node.origin, [&] { return backend->offer(graph, node, {}); });
    if (auto* offer = std::get_if<Offer>(&answer)) {
      node.placement.backend = backend.get();
      node.placement.device = backend->device();
      node.placement.offer = std::move(*offer);
      return;
    }
    node.placement.fallbacks.push_back(
        {Fallback::Cause::Declined, backend.get(), std::get<Refusal>(std::move(answer)).reason});
  }
}

void Placer::review(const Graph& graph) const {
  // One node stands for all of its operation that ended up in the same place.
  std::vector<const Node*> stranded;
  std::vector<const Node*> fallen_back;
  for (const Node& node : graph.nodes()) {
    const IBackend* backend = node.placement.backend;
    const bool left_a_backend =
        node.placement.was_declined() || node.placement.fell_back(Fallback::Cause::NotWorthCopying);
    if (node.is_view || backend == backends_.front().get() || node.placement.transfer != Transfer::None ||
        (backend != nullptr && !left_a_backend)) {
      continue;
    }
    if (backend != nullptr) {
      const std::lock_guard lock(mutex_);
      if (logged_.emplace(node.descriptor.name(), backend).second) {
        fallen_back.push_back(&node);
      }
    } else if (std::ranges::none_of(stranded, [&](const Node* other) { return other->origin.op == node.origin.op; })) {
      stranded.push_back(&node);
    }
  }
  if (!stranded.empty()) {
    throw LocatedError(ErrorKind::Unsupported,
                       text("the chosen backends cannot run {}. Turn strict off, or add the backend 'reference'",
                            join(stranded, explain, "; nor ")));
  }
  for (const Node* node : fallen_back) {
    log_(text("{} falls back to {}, first at {}", node->descriptor.name(), node->placement.backend->name(),
              explain(node)));
  }
}

}  // namespace tercel
