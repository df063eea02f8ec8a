#include "graph/region.h"

#include "graph/shape_rules/operands.h"

namespace tercel {

template <>
Outputs infer(const RegionDescriptor& region, const Operands& in) {
  std::vector<const TensorInfo*> inputs;
  while (inputs.size() < in.size()) {
    inputs.push_back(in.optional(inputs.size()));
  }
  std::vector<TensorInfo> values;
  values.reserve(region.nodes.size());
  follow_region<const TensorInfo*>(region, inputs, [&](const Descriptor& operation, const auto& own) {
    return &values.emplace_back(infer_outputs(operation, own).front());
  });
  Outputs outputs;
  for (const size_t result : region.results) {
    outputs.push_back(values.at(result));
  }
  return outputs;
}

}  // namespace tercel
