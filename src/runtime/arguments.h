#pragma once

#include <optional>
#include <span>
#include <vector>

#include "graph/model_source.h"
#include "runtime/plan.h"
#include "tercel/session.h"

namespace tercel {

/// A caller's tensors, checked against the model and put in its order. One is reused from run to run, so that tensors
/// that are right as they are cost no allocation.
class Arguments {
 public:
  explicit Arguments(const ModelDescription& model);

  /// An input is copied if it has another type that converts, is misaligned, or shares memory with an output.
  void set_inputs(const TensorMap& inputs, const TensorMap& outputs);

  /// In place of `set_inputs`, for planning alone.
  void set_input_shapes(const ShapeMap& shapes);

  /// Finds memory for each output of the last piece: the caller's, or spare memory for one that it does not want.
  void set_outputs(const TensorMap& outputs, const Plan& plan);

  /// Lets go of the copies of inputs, and keeps the room for the next run.
  void clear() { owned_.clear(); }

  /// The inputs and then the optional inputs; those not fed have no info.
  std::span<const std::optional<TensorInfo>> input_infos() const { return input_infos_; }
  std::span<void* const> inputs() const { return inputs_; }
  std::span<void* const> outputs() const { return outputs_; }

 private:
  const TensorSpec& input_spec(size_t index) const;
  size_t find_input(const std::string& name) const;
  void set_input_shape(size_t index, const Shape& shape);

  const ModelDescription& model_;
  std::vector<std::optional<TensorInfo>> input_infos_;
  std::vector<void*> inputs_;
  std::vector<void*> outputs_;
  std::vector<Tensor> spare_outputs_;
  std::vector<Tensor> owned_;
};

}  // namespace tercel
