#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "tercel/model.h"
#include "tercel/shape.h"

namespace tercel {

struct WorkloadReport {
  std::string op;       ///< The core operation, such as "Conv", "Concat" or "Transpose".
  std::string node;     ///< The name of the model's node that it came from.
  std::string backend;  ///< Such as "cpu".
  std::string method;   ///< Such as "pointwise".
  std::string note;     ///< Why it is not on the first backend, the requested method or integers; or empty.
  std::vector<Shape> inputs;
  std::vector<Shape> outputs;
  int64_t multiply_adds = 0;  ///< Of its convolutions and matrix products, done directly.
  size_t bytes = 0;           ///< Of its inputs, weights and outputs.
  double seconds = 0;         ///< Set by `Session::profile`.
};

struct PassReport {
  std::string name;  ///< The mutator's name, as `SessionOptions::disabled_mutators` takes it.
  bool enabled = true;
  std::vector<std::string> changes;
};

/// What a session will do for one set of input shapes, and the memory that it will take.
struct PlanReport {
  std::vector<WorkloadReport> workloads;
  std::vector<PassReport> passes;
  size_t arena_bytes = 0;        ///< Intermediate tensors and scratch, for each concurrent run.
  size_t arena_floor_bytes = 0;  ///< The most of those bytes that are live at any one step.
  size_t weight_bytes = 0;       ///< Constants as the workloads hold them, shared by all runs.

  /// Empty if the plan reaches the model's outputs. Otherwise, the first graph break: the node whose shape or branch
  /// depends on run-time data; the report covers the model up to there, and the rest is planned during the run.
  std::string cut_at;

  /// If not 0, the plan serves every length of the model's cache from the least to the capacity. Its shapes are those
  /// at the capacity.
  int64_t least_length = 0;
  int64_t length_capacity = 0;
  std::string length_note = {};  ///< What in the model narrowed that range, or allows only one length; or empty.

  /// From `Session::plan`, if it has no graph break: the outputs, with the types and shapes that they will have.
  std::vector<TensorSpec> outputs = {};
};

}  // namespace tercel
