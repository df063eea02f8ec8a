#include "formats/onnx/import_block.h"

#include <algorithm>
#include <utility>

#include "core/errors.h"
#include "formats/onnx/custom_operators.h"
#include "formats/onnx/declared_types.h"
#include "formats/onnx/element_codes.h"
#include "formats/onnx/growing/counted.h"
#include "formats/onnx/growing/growth.h"
#include "formats/onnx/operators.h"

namespace tercel::onnx {
namespace {

Operands initial_slots(Builder& b, const Block& block, Operands& arguments) {
  Operands slots(block.slot_count);
  for (size_t index = 0; index < std::min(block.inputs.size(), arguments.size()); ++index) {
    if (block.inputs[index] != kNoSlot) {
      slots[block.inputs[index]] = std::move(arguments[index]);
    }
  }
  for (const Block::Capture& capture : block.captures) {
    slots[capture.slot] = std::move(arguments[capture.input]);
  }
  for (const Block::Initializer& initializer : block.initializers) {
    if (!slots[initializer.slot].tensor && !slots[initializer.slot].sequence) {
      slots[initializer.slot] = import_tensor(b, initializer.tensor);
    }
  }
  return slots;
}

void store_outputs(const LinkedNode& linked, std::span<Operand> results, Operands& slots) {
  for (size_t index = 0; index < linked.outputs.size(); ++index) {
    if (linked.outputs[index] == kNoSlot) {
      continue;
    }
    if (index >= results.size()) {
      invalid("it lists {} outputs, but gives {}", linked.outputs.size(), results.size());
    }
    slots[linked.outputs[index]] = std::move(results[index]);
  }
}

Operands import_node(Builder& b, const LinkedNode& linked, Operands& inputs) {
  if (std::optional<Operands> results = import_counted_node(b, linked, inputs)) {
    return std::move(*results);
  }
  const bool grows = std::ranges::any_of(inputs, [](const Operand& input) { return input.growth != nullptr; });
  return (grows ? import_growing_node : import_operator)(b, linked, inputs);
}

}  // namespace

Operands import_operator(Builder& b, const LinkedNode& linked, Operands& inputs) {
  const OnnxNode node(b, linked, inputs);
  if (linked.custom != nullptr) {
    return import_custom(b, linked, node);
  }
  if (linked.op == nullptr) {
    unsupported("this operator is not supported");
  }
  check_elements(node, inputs);
  // The results of a branch, a loop body or a function got their declared types from the nodes inside.
  const std::optional<DataType> type = linked.blocks.empty() ? result_type(node) : std::nullopt;
  Operands results =
      linked.op->import_one != nullptr ? Operands{linked.op->import_one(b, node)} : linked.op->import_many(b, node);
  for (Operand& result : results) {
    declare_type(result, type);
  }
  return results;
}

Operand import_tensor(Builder& b, const StoredTensor& tensor) {
  if (!tensor.constant) {
    unsupported("tensor {} holds {} values, which are not supported", quote(tensor.name),
                type_name(tensor.element_code));
  }
  return Operand::of_type(b.constant(tensor.constant), to_data_type(tensor.element_code));
}

Operands import_block(Builder& b, const Block& block, Operands arguments) {
  Operands slots = initial_slots(b, block, arguments);
  for (const LinkedNode& linked : block.nodes) {
    arguments.clear();
    for (const Read& read : linked.inputs) {
      // The last reader takes the value out of its slot, so that a later graph break does not keep it alive.
      if (read.is_last) {
        arguments.push_back(std::move(slots[read.slot]));
      } else {
        arguments.push_back(read.slot == kNoSlot ? Operand() : slots[read.slot]);
      }
    }
    b.within(linked.origin, [&] {
      Operands results = import_node(b, linked, arguments);
      store_outputs(linked, results, slots);
    });
  }

  arguments.clear();
  Operands outputs;
  for (const Slot slot : block.outputs) {
    settle_count(b, slots[slot]);
    outputs.push_back(slots[slot]);
  }
  return outputs;
}

}  // namespace tercel::onnx
