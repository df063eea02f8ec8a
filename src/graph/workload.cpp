#include "tercel/sdk/workload.h"

#include "core/errors.h"

namespace tercel {

void QueueDescriptor::validate(const Descriptor& descriptor) const {
  std::vector<const TensorInfo*> input_infos;
  input_infos.reserve(inputs.size());
  for (const ITensorHandle* input : inputs) {
    input_infos.push_back(input == nullptr ? nullptr : &input->info());
  }
  const std::vector<TensorInfo> expected = infer_outputs(descriptor, input_infos);
  if (outputs.size() != expected.size()) {
    fail(ErrorKind::InvalidArgument, "{} gives {} outputs, but was handed {}", descriptor.name(), expected.size(),
         outputs.size());
  }
  for (size_t index = 0; index < outputs.size(); ++index) {
    if (outputs[index] == nullptr || outputs[index]->info() != expected[index]) {
      fail(ErrorKind::InvalidArgument, "output {} of {} must be {}, but was handed {}", index, descriptor.name(),
           to_string(expected[index]), outputs[index] == nullptr ? "nothing" : to_string(outputs[index]->info()));
    }
  }
}

void detail::check_replacement(const ITensorHandle* current, const ITensorHandle& replacement) {
  if (current == nullptr || current->info() != replacement.info() ||
      current->row_stride() != replacement.row_stride()) {
    fail(ErrorKind::InvalidArgument, "{} cannot replace {}: the type, shape and strides must be the same",
         to_string(replacement.info()), current == nullptr ? "an absent input" : to_string(current->info()));
  }
}

}  // namespace tercel
