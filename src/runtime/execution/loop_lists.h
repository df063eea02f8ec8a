#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "runtime/execution/context.h"

namespace tercel {

/// What the loops of one run collect. Each list lies in the buffer of its slot, as a row of stacks. One of these is
/// reused from run to run, so that a loop no longer than before allocates nothing.
class LoopLists {
 public:
  /// After a piece with a loop edge has run, appends its items.
  void append(const Plan& plan, Context& context);

  /// At the end of the loop, gives each stack a slot. Returns the stacks of each list.
  std::span<const std::vector<TensorInfo>> finish(const LoopEdge& edge, Context& context) const;

 private:
  // By slot.
  std::vector<std::vector<TensorInfo>> stacks_;
  std::vector<size_t> bytes_;
};

}  // namespace tercel
