#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "graph/model_source.h"
#include "runtime/execution/memory.h"
#include "runtime/execution/reused_buffer.h"
#include "runtime/planning/plan.h"
#include "tercel/session.h"

namespace tercel {

bool allows(const TensorSpec& spec, const Shape& shape);

/// A caller's tensors, checked against the model and put in its order. One is reused from run to run, so that tensors
/// that are right as they are cost no allocation.
class Arguments {
 public:
  explicit Arguments(const ModelDescription& model);

  /// An input is copied if it has another type that converts, is misaligned, shares memory with an output, or holds
  /// bools with bytes other than 0 and 1. One on a device must have the right type and memory of its own.
  void set_inputs(const TensorMap& inputs, const TensorMap& outputs);

  /// In place of `set_inputs`, for planning alone.
  void set_input_shapes(const ShapeMap& shapes);

  /// Finds memory for each output of the last subgraph: the caller's, or spare memory for one that it does not want.
  void set_outputs(const TensorMap& outputs, const Plan& plan);

  bool counts_runs() const { return model_.counts_runs; }
  void set_run_number(int64_t number);

  // The model's state, which is absent after `set_inputs` and `set_input_shapes`.

  void set_state_inputs(std::span<const Tensor> state);
  void set_state_shapes(const Plan& last_plan);  ///< For planning alone: as that plan leaves it.
  void set_state_outputs(std::span<const Tensor> state);

  /// Lets go of the copies of inputs, and keeps the room for the next run.
  void clear() { owned_.clear(); }

  /// Between runs, as `ReusedBuffer::trim`.
  void trim();

  void free_spare_outputs();

  /// The inputs, the optional inputs, any run number and the state; those not fed have no info.
  std::span<const std::optional<TensorInfo>> input_infos() const { return input_infos_; }
  std::span<const Memory> inputs() const { return inputs_; }
  std::span<const Memory> outputs() const { return outputs_; }

  /// Where the caller wants each output, as `set_inputs` was told. Null is the host.
  std::span<const IDevice* const> output_devices() const { return output_devices_; }

 private:
  size_t named_inputs() const { return model_.inputs.size() + model_.optional_inputs.size(); }
  const TensorSpec& input_spec(size_t index) const;
  size_t find_input(const std::string& name) const;
  void set_input_shape(size_t index, const Shape& shape);
  Memory canonical_bools(size_t index, const Tensor& input);
  void check_outputs(const TensorMap& outputs);

  /// An output that shares memory with `tensor`, or null. One that is `except` does not count.
  const NamedTensor* output_over(const Tensor& tensor, const TensorMap& outputs,
                                 const NamedTensor* except = nullptr) const;

  const ModelDescription& model_;
  std::unordered_map<std::string_view, size_t> input_indices_;
  std::unordered_set<std::string_view> output_names_;
  std::vector<const NamedTensor*> host_outputs_;  // By address, and none empty.
  std::vector<std::optional<TensorInfo>> input_infos_;
  std::vector<Memory> inputs_;
  std::vector<Memory> outputs_;
  std::vector<const IDevice*> output_devices_;
  std::vector<ReusedBuffer> spare_outputs_;
  std::vector<ReusedBuffer> canonical_bools_;  // By input.
  std::vector<Tensor> owned_;
  int64_t run_number_ = 0;
};

}  // namespace tercel
