#include "runtime/planning/importer.h"

#include <map>
#include <optional>
#include <utility>
#include <vector>

namespace tercel {

namespace {

/// One for each slot, with an empty Value for an input that is not fed.
std::vector<Value> add_inputs(Builder& builder, const Arguments& arguments) {
  std::vector<Value> inputs;
  for (const std::optional<TensorInfo>& input : arguments.input_infos()) {
    const Value value = builder.input(input ? arguments.growth().at_capacity(inputs.size(), *input) : TensorInfo{});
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
  while (inputs.size() < arguments.slots().count) {
    inputs.push_back(builder.input({DataType::Int64, {}}));
  }
  return inputs;
}

/// Takes the place of an output that the caller does not want, so that what led to it is dead code.
Value empty_output(Builder& builder) {
  return builder.literal({DataType::Float32, {0}}, nullptr);
}

/// Writes the positions of a padded output that count into the caller's memory, which has no room for the others.
Value crop(Builder& builder, const Value& padded, size_t axis, const Value& length, const Value& pitch) {
  using Update = CacheUpdateDescriptor;
  std::vector<Value> operands(Update::kOutputPitchInput + 1);
  operands[0] = padded;
  operands[Update::kCacheLengthInput] = length;
  operands[Update::kOutputLengthInput] = length;
  operands[Update::kOutputPitchInput] = pitch;
  return builder.apply(Update{.axis = axis, .extent = padded.shape()[axis]}, operands);
}

Subgraph import_for_range(const IModelSource& source, Builder& builder, const Arguments& arguments) {
  const InputSlots& slots = arguments.slots();
  const Growth& growth = arguments.growth();
  const std::vector<Value> slot_values = add_inputs(builder, arguments);
  const Value& length = slot_values[slots.length()];
  std::vector<GrowingValue> inputs;
  for (size_t slot = 0; slot < slots.imported_count; ++slot) {
    const std::optional<GrowingAxis> growing = growth.axis_of(slot);
    inputs.push_back({slot_values[slot], growing, growing ? slot_values[slots.input_pitch(slot)] : Value()});
  }

  std::vector<Value> outputs;
  std::vector<std::optional<GrowingAxis>> growing_outputs;
  std::map<int64_t, Value> lengths_by_offset{{0, length}};
  for (GrowingValue& output : source.import_growing(builder, std::move(inputs), *growth.range(), length)) {
    const size_t index = outputs.size();
    if (arguments.is_unwanted(index)) {
      output = {empty_output(builder)};
    }
    outputs.push_back(output.value);
    growing_outputs.push_back(output.growing);
    if (!output.growing) {
      continue;
    }
    if (index >= source.description().outputs.size()) {
      throw NeedsExactLength{"a variable follows the length"};
    }
    builder.within({source.description().outputs[index].name, "output"}, [&] {
      Value& extent = lengths_by_offset[output.growing->offset];
      if (!extent) {
        extent = builder.add(length, builder.literal({DataType::Int64, {}}, &output.growing->offset));
      }
      outputs.back() =
          crop(builder, output.value, output.growing->axis, extent, slot_values[slots.output_pitch(index)]);
    });
  }
  Subgraph last = builder.finish(outputs);
  last.growing_outputs = std::move(growing_outputs);
  return last;
}

}  // namespace

Subgraph Importer::import(const Arguments& arguments, const Builder::BreakHandler& on_break) const {
  bool is_at_break = false;
  const auto cross_break = [&](Subgraph subgraph) {
    is_at_break = true;
    BreakValue value = on_break(std::move(subgraph));
    is_at_break = false;
    return value;
  };
  Builder builder(constants_, cross_break, folds_constants_);
  if (!arguments.growth().range()) {
    std::vector<Value> inputs = add_inputs(builder, arguments);
    inputs.resize(arguments.slots().imported_count);
    std::vector<Value> outputs = source_.import(builder, std::move(inputs));
    for (const size_t index : arguments.unwanted_outputs()) {
      outputs[index] = empty_output(builder);
    }
    return builder.finish(outputs);
  }
  try {
    return import_for_range(source_, builder, arguments);
  } catch (const Error& error) {
    if (is_at_break || (error.kind() != ErrorKind::InvalidModel && error.kind() != ErrorKind::Unsupported)) {
      throw;
    }
    // The fault may be with the capacity alone. If not, an exact import reports it with the caller's own shapes.
    throw NeedsExactLength{error.what()};
  }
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
