#include "runtime/planning/importer.h"

#include <optional>
#include <utility>
#include <vector>

namespace tercel {

Subgraph Importer::import(const Arguments& arguments, Builder::BreakHandler on_break) const {
  Builder builder(constants_, std::move(on_break), folds_constants_);
  std::vector<Value> inputs;
  for (const std::optional<TensorInfo>& input : arguments.input_infos()) {
    const Value value = builder.input(input.value_or(TensorInfo{}));  // One that is not fed still has its slot.
    inputs.push_back(input ? value : Value());
  }
  // A caller may write any byte for true. The host's bools have been put right, and a cast does that for a device's.
  for (size_t index = 0; index < inputs.size(); ++index) {
    Value& input = inputs[index];
    if (input && input.type() == DataType::Bool && arguments.inputs()[index].device() != nullptr) {
      input = builder.within({"input", "Cast"},
                             [&] { return builder.apply(CastDescriptor{.type = DataType::Bool}, {input}); });
    }
  }
  return builder.finish(source_.import(builder, std::move(inputs)));
}

// `Builder::resolve` cannot return without a value, so at a graph break the import can only be abandoned.
Subgraph Importer::import_first(const Arguments& arguments) const {
  struct Abandoned {};
  std::optional<Subgraph> first;
  try {
    return import(arguments, [&](Subgraph subgraph) -> BreakValue {
      first = std::move(subgraph);
      throw Abandoned();
    });
  } catch (const Abandoned&) {
    return std::move(*first);
  }
}

}  // namespace tercel
