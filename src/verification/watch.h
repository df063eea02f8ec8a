#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "tercel/sdk/mutator.h"
#include "tercel/verify.h"

namespace tercel {

/// The record of one execution of a workload, with dense copies of its tensors.
struct Execution {
  Fault place;  ///< Its node, operation, backend and method.
  std::vector<std::optional<Tensor>> inputs;
  std::vector<Tensor> actual;
  std::vector<Tensor> expected;  ///< The reference's, from the same inputs.

  /// It rounds floats to 8 bits inside, by a range that it finds, so a last bit of one can move it by a whole step.
  bool rounds_inside = false;
};

/// A mutator to run last, which wraps every workload. After each execution, the wrapper runs the reference kernel on
/// the same inputs, and passes both results to `observe`. It also overwrites the outputs with the reference's, so that
/// one node's error never reaches the next.
std::shared_ptr<const IGraphMutator> watch_workloads(std::function<void(Execution)> observe);

}  // namespace tercel
