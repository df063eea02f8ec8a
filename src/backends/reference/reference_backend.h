#pragma once

#include <string_view>

#include "tercel/sdk/backend.h"

namespace tercel::reference {

/// Every operation on every type, plainly written, on dense tensors and one thread: the definition of right.
class ReferenceBackend final : public IBackend {
 public:
  std::string_view name() const override { return "reference"; }
  Answer offer(const Graph& graph, const Node& node, std::string_view method) const override;
};

/// Runs one operation immediately, outside any plan. Constant folding uses it.
void evaluate(const Descriptor& descriptor, QueueDescriptor handles);

}  // namespace tercel::reference
