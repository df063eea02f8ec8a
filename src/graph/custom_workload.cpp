#include "graph/custom_workload.h"

#include "core/element_types.h"
#include "tercel/custom_operator.h"

namespace tercel {

CustomWorkload::CustomWorkload(QueueOf<CustomDescriptor> queue)
    : BaseWorkload(std::move(queue)), inputs_(data_.parameters.inputs.size()), outputs_(data_.outputs.size()) {}

void CustomWorkload::execute(IScheduler& /*scheduler*/) {
  for (size_t index = 0; index < inputs_.size(); ++index) {
    const ITensorHandle& input = *data_.inputs[index];
    inputs_[index] = Tensor::borrow(input.info().type, input.shape(), input.map());
  }
  for (size_t index = 0; index < outputs_.size(); ++index) {
    ITensorHandle& output = *data_.outputs[index];
    outputs_[index] = Tensor::borrow(output.info().type, output.shape(), output.map_for_writing());
  }
  data_.parameters.kernel->compute(inputs_, outputs_);
  for (const Tensor& output : outputs_) {
    if (output.type() == DataType::Bool) {  // The application's kernel may have written any nonzero byte for true.
      convert_elements(output.type(), output.data(), output.type(), output.mutable_data(),
                       element_count(output.shape()));
    }
  }
}

}  // namespace tercel
