#include "tercel/detail/reference_outputs.h"

#include <deque>

#include "backends/reference/reference_backend.h"

namespace tercel::detail {

std::vector<Tensor> reference_outputs(const Descriptor& descriptor, std::span<const std::optional<Tensor>> inputs) {
  std::deque<PassthroughTensorHandle> handles;
  const auto handle_of = [&](const Tensor& tensor) {
    return &handles.emplace_back(TensorInfo{tensor.type(), tensor.shape()}, tensor.mutable_data());
  };
  QueueDescriptor queue;
  std::vector<const TensorInfo*> infos;
  for (const std::optional<Tensor>& input : inputs) {
    queue.inputs.push_back(input ? handle_of(*input) : nullptr);
    infos.push_back(input ? &queue.inputs.back()->info() : nullptr);
  }
  std::vector<Tensor> outputs;
  for (const TensorInfo& info : infer_outputs(descriptor, infos)) {
    queue.outputs.push_back(handle_of(outputs.emplace_back(info.type, info.shape)));
  }
  reference::evaluate(descriptor, queue);
  return outputs;
}

}  // namespace tercel::detail
