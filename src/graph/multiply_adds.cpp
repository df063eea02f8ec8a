#include "graph/multiply_adds.h"

#include <algorithm>
#include <array>

#include "graph/chain.h"

namespace tercel {

double multiply_adds(const Descriptor& descriptor, std::span<const TensorInfo* const> inputs,
                     const TensorInfo& output) {
  const auto times_weights = [&](const TensorInfo& image) {
    const int64_t pixels = image.elements() / std::max<int64_t>(image.channels(), 1);
    return static_cast<double>(pixels) * static_cast<double>(inputs[1]->elements());
  };
  if (std::holds_alternative<ConvolutionDescriptor>(descriptor)) {
    return times_weights(output);
  }
  if (std::holds_alternative<TransposeConvolutionDescriptor>(descriptor)) {
    return times_weights(*inputs[0]);
  }
  if (std::holds_alternative<MatMulDescriptor>(descriptor)) {
    return static_cast<double>(output.elements()) * static_cast<double>(inputs[0]->channels());
  }
  if (const auto* attention = std::get_if<AttentionDescriptor>(&descriptor)) {
    return static_cast<double>(attention->batch * attention->heads * attention->queries * attention->keys) *
           static_cast<double>(attention->key_size + attention->value_size);
  }
  return 0;
}

int64_t multiply_adds(const Graph& graph, const Node& node) {
  const auto info_of = [&](ValueId value) { return value == kNoValue ? nullptr : &graph.info(value); };
  double total = 0;
  if (const auto* chain = node.as<ChainDescriptor>()) {
    std::vector<const TensorInfo*> inputs(node.inputs.size());
    std::ranges::transform(node.inputs, inputs.begin(), info_of);
    TensorInfo result;
    follow_chain<const TensorInfo*>(*chain, inputs, [&](const Descriptor& link, const auto& own) {
      const TensorInfo output = infer_outputs(link, own).front();
      total += multiply_adds(link, own, output);
      return &(result = output);
    });
  } else if (node.inputs.size() > 1 && node.inputs[0] != kNoValue) {
    const std::array inputs{info_of(node.inputs[0]), info_of(node.inputs[1])};
    total = multiply_adds(node.descriptor, inputs, graph.info(node.outputs[0]));
  }
  return static_cast<int64_t>(std::min(total, 0x1p62));
}

}  // namespace tercel
