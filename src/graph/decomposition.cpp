#include "graph/decomposition.h"

#include "core/errors.h"
#include "graph/composites/composite.h"

namespace tercel {

Decomposition::Decomposition(const Descriptor& composite, std::span<const TensorInfo* const> inputs,
                             DataType statistics_type) {
  Builder b(literals_, {}, /*fold_constants=*/false);
  CompositeInputs in{.values = {}, .statistics_type = statistics_type};
  for (const TensorInfo* info : inputs) {
    const Value input = b.input(info != nullptr ? *info : TensorInfo{});  // An absent one still takes up its position.
    const bool is_float16 = input.type() == DataType::Float16;
    in.values.push_back(info == nullptr ? Value() : is_float16 ? b.cast(input, DataType::Float32) : input);
  }
  std::vector<Value> outputs = composite.visit([&]<typename D>(const D& parameters) -> std::vector<Value> {
    if constexpr (Composite<D>) {
      return decompose(b, parameters, in);
    } else {
      fail(ErrorKind::Internal, "{} is not a composite operation", D::kName);
    }
  });
  const std::vector<TensorInfo> promised = infer_outputs(composite, inputs);
  for (size_t index = 0; index < outputs.size(); ++index) {
    outputs[index] = b.cast(outputs[index], promised[index].type);
  }
  Subgraph built = b.finish(outputs);
  graph_ = std::move(built.graph);
  input_positions_.assign(built.input_slots.begin(), built.input_slots.end());
}

}  // namespace tercel
