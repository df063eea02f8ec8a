#include "graph/multiply_adds.h"

#include <algorithm>
#include <array>

#include "graph/region.h"

namespace tercel {

int64_t multiply_adds(const Graph& graph, const Node& node) {
  const auto info_of = [&](ValueId value) { return value == kNoValue ? nullptr : &graph.info(value); };
  double total = 0;
  if (const auto* region = node.as<RegionDescriptor>()) {
    std::vector<const TensorInfo*> inputs(node.inputs.size());
    std::ranges::transform(node.inputs, inputs.begin(), info_of);
    std::vector<TensorInfo> outputs;
    outputs.reserve(region->nodes.size());
    follow_region<const TensorInfo*>(*region, inputs, [&](const Descriptor& operation, const auto& own) {
      total += operation.multiply_adds(own, outputs.emplace_back(infer_outputs(operation, own).front()));
      return &outputs.back();
    });
  } else if (node.inputs.size() > 1 && node.inputs[0] != kNoValue) {
    const std::array inputs{info_of(node.inputs[0]), info_of(node.inputs[1])};
    total = node.descriptor.multiply_adds(inputs, graph.info(node.outputs[0]));
  }
  return static_cast<int64_t>(std::min(total, 0x1p62));
}

}  // namespace tercel
