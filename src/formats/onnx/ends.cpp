#include "formats/onnx/ends.h"

#include <algorithm>

#include "core/errors.h"
#include "core/limits.h"
#include "formats/onnx/declared_types.h"
#include "formats/onnx/element_codes.h"
#include "graph/carriers.h"

namespace tercel::onnx {
namespace {

Sequence sequence_from(Builder& b, const Value& elements, const std::vector<Shape>& shapes) {
  if (shapes.empty()) {
    return Sequence({});
  }
  if (Shape stack = shapes[0]; stack.size() < kMaxRank && std::ranges::count(shapes, stack) == std::ssize(shapes)) {
    stack.insert(0, std::ssize(shapes));
    return Sequence::of_stacks(b, {b.reshape(elements, stack)});
  }
  if (std::ssize(shapes) > kMaxSequenceLength) {
    unsupported("it has {} tensors that differ in shape, but the limit is {}", shapes.size(), kMaxSequenceLength);
  }
  std::vector<int64_t> sizes(shapes.size());
  std::ranges::transform(shapes, sizes.begin(), [](const Shape& shape) { return element_count(shape); });
  std::vector<Value> items = b.split(elements, 0, sizes);
  for (size_t index = 0; index < items.size(); ++index) {
    items[index] = b.reshape(items[index], shapes[index]);
  }
  return Sequence(std::move(items));
}

Operand operand_from(Builder& b, const TensorSpec& spec, const Value& carrier, const Value& companion) {
  if (!carrier) {
    return {};
  }
  Operand operand = carrier;
  if (spec.container == Container::Sequence) {
    operand = Operand(sequence_from(b, widen(b, carrier), shapes_in(b.resolve_integers(companion))));
  } else if (spec.container == Container::Map) {
    operand.keys = std::make_shared<Operand>(Operand::of_type(companion, spec.key_type));
  }
  declare_type(operand, spec.type);
  return operand;
}

/// The carrier and the layout.
std::pair<Value, Value> carriers_of_sequence(Builder& b, const Operand& result, const ValueInfoProto& output) {
  const Sequence& sequence = *result.sequence;
  const bool is_stack = sequence.can_stack();
  std::vector<Value> parts = is_stack ? std::vector{sequence.stack(b)} : sequence.items(b);
  std::vector<Shape> shapes;
  for (Value& part : parts) {
    shapes.insert(shapes.end(), is_stack ? sequence.size() : 1,
                  Shape(std::span(part.shape()).subspan(is_stack ? 1 : 0)));
    Operand flat = b.reshape(part, {part.elements()});
    flat.declared_type = result.declared_type;
    part = as_declared(b, flat, output);
  }
  return {parts.empty() ? b.literal({carrier_of(output.spec.type), {0}}, nullptr) : b.concat(std::move(parts), 0),
          b.integers(layout_of(shapes))};
}

/// The carrier, and the companion if there is one.
std::pair<Value, Value> carriers_of(Builder& b, const Operand& result, const ValueInfoProto& output) {
  const TensorSpec& spec = output.spec;
  if (spec.is_optional && !result.tensor && !result.sequence) {
    return {b.literal({carrier_of(spec.type), {0}}, nullptr), b.integers({})};
  }
  const Container container = result.sequence             ? Container::Sequence
                              : !result.keys              ? Container::None
                              : result.tensor.rank() == 1 ? Container::Map
                                                          : Container::SequenceOfMaps;
  const DataType key_type = result.keys ? result.keys->type().value() : spec.key_type;
  if (container != spec.container || key_type != spec.key_type || (!result.tensor && !result.sequence)) {
    const TensorSpec found{.type = result.type().value_or(spec.type), .container = container, .key_type = key_type};
    invalid("output {} is declared {}, but the graph computes {}", quote(output.name),
            output.has_type ? to_string(spec) : "with no type",
            result.tensor || result.sequence ? to_string(found) : "an empty optional");
  }
  if (result.sequence) {
    return carriers_of_sequence(b, result, output);
  }
  return {as_declared(b, result, output), result.keys        ? result.keys->tensor
                                          : spec.is_optional ? b.integers(Shape{1})
                                                             : Value()};
}

}  // namespace

Operands input_operands(Builder& b, const ModelDescription& model, std::vector<Value> inputs) {
  Operands operands;
  auto next = inputs.begin();
  if (model.declared) {
    for (const std::vector<TensorSpec>* specs : {&model.declared->inputs, &model.declared->optional_inputs}) {
      auto carrier = std::exchange(next, next + std::ssize(*specs));
      for (const TensorSpec& spec : *specs) {
        const Value companion = has_companion(spec, false) ? std::move(*next++) : Value();
        const Value own = std::move(*carrier++);
        operands.push_back(b.within({spec.name, "input"}, [&] { return operand_from(b, spec, own, companion); }));
      }
    }
  }
  operands.insert(operands.end(), std::move_iterator(next), std::move_iterator(inputs.end()));
  return operands;
}

std::vector<Value> output_carriers(Builder& b, const std::vector<ValueInfoProto>& outputs, const Operands& results) {
  std::vector<Value> carriers(outputs.size());
  for (size_t index = 0; index < outputs.size(); ++index) {
    auto [carrier, companion] =
        b.within({outputs[index].name, "output"}, [&] { return carriers_of(b, results[index], outputs[index]); });
    carriers[index] = std::move(carrier);
    if (companion) {
      carriers.push_back(std::move(companion));
    }
  }
  return carriers;
}

Value as_declared(Builder& b, const Operand& result, const ValueInfoProto& output) {
  const Value& x = result.tensor;
  const DataType declared = output.has_type ? output.spec.type : x.type();
  const bool is_widened = is_half(declared) && x.type() == DataType::Float32;
  if ((x.type() != carrier_of(declared) && !is_widened) ||
      (declared == DataType::String) != (result.type() == DataType::String)) {
    invalid("output {} is declared {}, but the graph computes {}", quote(output.name),
            output.has_type ? to_string(declared) : "with no type", to_string(result.type().value()));
  }
  return is_widened ? b.within({output.name, "Cast"}, [&] { return b.cast(x, declared); }) : x;
}

}  // namespace tercel::onnx
