#pragma once

#include <cstddef>
#include <optional>
#include <string_view>
#include <vector>

#include "graph/constants/constant_store.h"
#include "operators/operator_cases.h"
#include "tercel/sdk/graph.h"

namespace tercel::operator_tests {

/// A case as a graph of one node.
class CaseGraph {
 public:
  /// With `constant_operands`, the inputs after the first are constants, as weights are.
  CaseGraph(const OperatorCase& test, bool constant_operands);

  Answer ask(const IBackend& backend, std::string_view method) const {
    return backend.offer(graph_, graph_.nodes().front(), method);
  }

  std::vector<TensorInfo> outputs() const;

 private:
  ConstantStore constants_;
  Graph graph_;
};

/// One of the ways in which a planner may use an Offer.
struct Arrangement {
  InputSet strided_inputs = {};
  bool strided_outputs = false;
  std::optional<size_t> in_place_input = {};

  /// Tasks run on this many threads, each from its last task to its first. With 0 they run in order, on the caller's.
  int reversed_threads = 0;

  /// Executes once, then again with other handles.
  bool replace_handles = false;

  /// Throws if the workload allocates as it executes on the caller's thread.
  bool is_quiet = false;
};

/// Whether the workload reads this input through a Packing.
bool is_packed(const Offer& offer, size_t input);

/// Builds and executes the workload, and returns its outputs. Each buffer ends at a page that cannot be touched, and is
/// filled with NaN wherever it holds no value. Throws `std::logic_error` if the workload writes where it should not.
/// On a device the buffers are copies of those, so only an emulator notices a read past their ends.
std::vector<Tensor> run_offer(const Offer& offer, const Inputs& inputs, const std::vector<TensorInfo>& outputs,
                              const Arrangement& arrangement, const IDevice* device = nullptr);

}  // namespace tercel::operator_tests
