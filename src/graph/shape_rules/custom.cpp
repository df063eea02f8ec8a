#include "graph/shape_rules/operands.h"
#include "tercel/custom_operator.h"

namespace tercel {

template <>
Outputs infer(const CustomDescriptor& custom, const Operands& in) {
  if (!custom.kernel || !custom.kernel->compute || custom.kernel->outputs.empty()) {
    fail(ErrorKind::InvalidArgument, "a custom operator's kernel needs a compute function and at least one output");
  }
  for (size_t index = 0; index < custom.inputs.size(); ++index) {
    in.expect(index, "custom operator's input", custom.inputs[index]);
  }
  return custom.kernel->outputs;
}

}  // namespace tercel
