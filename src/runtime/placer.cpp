#include "runtime/placer.h"

#include <algorithm>
#include <array>
#include <cstdio>

#include "backends/cpu/cpu_backend.h"
#include "backends/cpu/kernel_sets.h"
#include "backends/reference/reference_backend.h"
#include "core/errors.h"
#include "graph/located_error.h"

namespace tercel {
namespace {

struct BuiltInBackend {
  std::string_view name;
  std::unique_ptr<IBackend> (*make)(int threads);
};

// In the order that placement falls back on them.
constexpr std::array kBuiltInBackends{
    BuiltInBackend{"cpu",
                   [](int threads) -> std::unique_ptr<IBackend> {
                     return std::make_unique<cpu::CpuBackend>(cpu::select_kernels(), threads);
                   }},
    BuiltInBackend{"reference",
                   [](int) -> std::unique_ptr<IBackend> { return std::make_unique<reference::ReferenceBackend>(); }},
};

std::unique_ptr<IBackend> make_built_in(std::string_view name, int threads) {
  const auto known = std::ranges::find(kBuiltInBackends, name, &BuiltInBackend::name);
  if (known == kBuiltInBackends.end()) {
    fail(ErrorKind::InvalidArgument, "there is no backend {}; the backends are {}", quote(name),
         join(kBuiltInBackends, [](const BuiltInBackend& backend) { return backend.name; }));
  }
  return known->make(threads);
}

Backends make_backends(const SessionOptions& options, int threads, const Backends& loaded) {
  std::vector<std::string_view> names(options.backends.begin(), options.backends.end());
  if (names.empty()) {
    names.push_back(kBuiltInBackends.front().name);
  }
  for (size_t index = 0; index < kBuiltInBackends.size() && !options.strict; ++index) {
    names.push_back(kBuiltInBackends[index].name);
  }
  Backends backends;
  for (const std::string_view name : names) {
    if (std::ranges::find(backends, name, &IBackend::name) == backends.end()) {
      const auto found = std::ranges::find(loaded, name, &IBackend::name);
      backends.push_back(found != loaded.end() ? *found : make_built_in(name, threads));
    }
  }
  return backends;
}

void log_to_standard_error(std::string_view message) {
  std::fputs(text("tercel: {}\n", message).c_str(), stderr);
}

std::string explain(const Node* node) {
  return text("{}: {}", to_string(node->origin), node->placement.note);
}

}  // namespace

Placer::Placer(const SessionOptions& options, int threads, const Backends& loaded)
    : backends_(make_backends(options, threads, loaded)), log_(options.log ? options.log : log_to_standard_error) {}

void Placer::place(const Graph& graph, Node& node) const {
  node.placement = {};
  for (const auto& backend : backends_) {
    Answer answer = blame(node.origin, [&] { return backend->offer(graph, node, {}); });
    if (auto* offer = std::get_if<Offer>(&answer)) {
      node.placement.backend = backend.get();
      node.placement.offer = std::move(*offer);
      return;
    }
    node.placement.note += text("{}{} declines: {}", node.placement.note.empty() ? "" : "; ", backend->name(),
                                std::get<Refusal>(answer).reason);
  }
}

void Placer::review(const Graph& graph) const {
  // One node stands for all of its operation that ended up in the same place.
  std::vector<const Node*> stranded;
  std::vector<const Node*> fallen_back;
  for (const Node& node : graph.nodes()) {
    const IBackend* backend = node.placement.backend;
    if (node.is_view || backend == backends_.front().get()) {
      continue;
    }
    if (backend != nullptr) {
      const std::lock_guard lock(mutex_);
      if (logged_.emplace(operation_name(node.descriptor), backend).second) {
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
    log_(text("{} falls back to {}, first at {}", operation_name(node->descriptor), node->placement.backend->name(),
              explain(node)));
  }
}

}  // namespace tercel
