#pragma once

#include <cstddef>
#include <vector>

#include "runtime/execution/context.h"

namespace tercel {

/// What the loops of one run collect. Each list lies in the buffer of its slot, as a row of stacks (LoopHead::Stack).
/// One of these is reused from run to run, so that a loop no longer than before allocates nothing.
class LoopLists {
 public:
  /// After a subgraph with a loop edge has run, appends its items.
  void append(const Plan& plan, Context& context);

  /// At the end of the loop, gives each stack a slot. Adds them to `stacks`, in that order.
  void finish(const LoopEdge& edge, Context& context, std::vector<LoopHead::Stack>& stacks) const;

 private:
  // By slot.
  std::vector<std::vector<TensorInfo>> stacks_;
  std::vector<size_t> bytes_;
};

}  // namespace tercel
