#include "runtime/edges.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/errors.h"
#include "graph/carriers.h"
#include "runtime/execution/arguments.h"

namespace tercel {
namespace {

/// A declared input or output, with the name of its companion if it has one.
struct End {
  const TensorSpec& spec;
  const std::string* companion;
};

template <typename Visit>
void for_each_end(const std::vector<TensorSpec>& declared, const std::vector<TensorSpec>& carriers, bool is_output,
                  const Visit& visit) {
  size_t companions = declared.size();
  for (const TensorSpec& spec : declared) {
    visit(End{spec, has_companion(spec, is_output) ? &carriers[companions++].name : nullptr});
  }
}

[[noreturn]] void refuse_input(const TensorSpec& spec, std::string_view found) {
  fail(ErrorKind::InvalidArgument, "input {} {}, but the model takes {}", quote(spec.name), found, to_string(spec));
}

Tensor vector_of(std::span<const int64_t> values) {
  Tensor vector(DataType::Int64, {std::ssize(values)});
  std::ranges::copy(values, vector.mutable_values<int64_t>().begin());
  return vector;
}

/// A tensor of `type`, or of one that converts to it, as its carrier. A tensor with no elements may have any type.
Tensor carrier_of(const Tensor& given, DataType type, const TensorSpec& spec) {
  if (size_of(given.type()) == 0 && given.type() != DataType::String) {
    refuse_input(spec, text("is or holds a {}", to_string(given.type())));
  }
  if (element_count(given.shape()) == 0) {
    return {carrier_of(type), given.shape()};
  }
  if ((type == DataType::String) != (given.type() == DataType::String)) {
    refuse_input(spec, text("holds {} values", to_string(given.type())));
  }
  if (type == DataType::String) {
    Tensor numbers(DataType::Int64, given.shape());
    std::ranges::transform(given.strings(), numbers.mutable_values<int64_t>().begin(),
                           [&table = current_strings()](const std::string& string) { return table.intern(string); });
    return numbers;
  }
  const Tensor wide = is_narrow(given.type()) ? given.cast(widened_type(given.type())) : given;
  Tensor exact = converted(wide, {.name = spec.name, .type = widened_type(type), .shape = spec.shape});
  if (!is_narrow(type) || given.type() == type) {
    return exact;
  }
  Tensor rounded = exact.cast(type).cast(exact.type());
  if (is_integer(exact.type()) && std::memcmp(rounded.data(), exact.data(), exact.byte_size()) != 0) {
    refuse_input(spec, "holds an integer that is out of range");
  }
  return rounded;
}

/// The elements of all the items in one vector, and their layout.
std::pair<Tensor, Tensor> flatten_sequence(const Tensor& sequence, const TensorSpec& spec) {
  std::vector<Shape> shapes;
  int64_t count = 0;
  for (const Tensor& item : sequence.items()) {
    count += element_count(shapes.emplace_back(item.shape()));
  }
  const Tensor elements(carrier_of(spec.type), {count});
  auto* next = static_cast<std::byte*>(elements.mutable_data());
  for (const Tensor& item : sequence.items()) {
    const Tensor carrier = carrier_of(item, spec.type, spec);
    next = std::copy_n(static_cast<const std::byte*>(carrier.data()), carrier.byte_size(), next);
  }
  return {elements, vector_of(layout_of(shapes))};
}

void add_carriers_of(const End& end, const Tensor& given, TensorMap& carriers) {
  const TensorSpec& spec = end.spec;
  if (spec.container == Container::None) {
    return carriers.set(spec.name, is_edge_type(spec.type) ? carrier_of(given, spec.type, spec) : given);
  }
  if (given.type() != (spec.container == Container::Map ? DataType::Map : DataType::Sequence)) {
    refuse_input(spec, text("is {} {}", to_string(given.type()), to_string(given.shape())));
  }
  const auto [carrier, companion] =
      spec.container == Container::Map
          ? std::pair(carrier_of(given.mapped(), spec.type, spec), carrier_of(given.keys(), spec.key_type, spec))
          : flatten_sequence(given, spec);
  carriers.set(spec.name, carrier);
  carriers.set(*end.companion, companion);
}

Tensor declared_form(const Tensor& carrier, DataType type) {
  return type == DataType::String ? current_strings().strings_of(carrier)
         : is_narrow(type)        ? carrier.cast(type)
                                  : carrier;
}

/// Consecutive parts of a carrier, which share its memory.
std::vector<Tensor> parts_of(const Tensor& carrier, std::span<const Shape> shapes, DataType type) {
  const auto owner = std::make_shared<Tensor>(carrier);
  auto* next = static_cast<std::byte*>(carrier.mutable_data());
  std::vector<Tensor> parts;
  parts.reserve(shapes.size());
  for (const Shape& shape : shapes) {
    const Tensor part = Tensor::share(carrier.type(), shape, {owner, next});
    next += part.byte_size();
    parts.push_back(declared_form(part, type));
  }
  return parts;
}

Tensor result_of(const TensorSpec& spec, const Tensor& carrier, const Tensor* companion) {
  switch (spec.container) {
    case Container::None:
      return declared_form(carrier, spec.type);
    case Container::Sequence:
      return Tensor::of_items(parts_of(carrier, shapes_in(companion->values<int64_t>()), spec.type));
    case Container::Map:
      return Tensor::of_pairs(declared_form(*companion, spec.key_type), declared_form(carrier, spec.type));
    case Container::SequenceOfMaps:
      break;
  }
  const Tensor keys = declared_form(*companion, spec.key_type);
  std::vector<Tensor> maps = parts_of(carrier, std::vector(carrier.shape()[0], keys.shape()), spec.type);
  for (Tensor& map : maps) {
    map = Tensor::of_pairs(keys, map);
  }
  return Tensor::of_items(std::move(maps));
}

bool names_a_carried_end(const std::vector<TensorSpec>& specs, bool is_output, const std::string& name) {
  const auto spec = std::ranges::find(specs, name, &TensorSpec::name);
  return spec != specs.end() && is_carried(*spec, is_output);
}

}  // namespace

Edges::Edges(const ModelDescription& model, MeterPtr meter)
    : model_(model), declared_(model.declared.value()), strings_(declared_.strings.get(), std::move(meter)) {}

TensorMap Edges::carriers_of(const TensorMap& inputs) const {
  TensorMap carriers;
  size_t known = 0;
  const auto add = [&](const End& end) {
    if (const Tensor* given = inputs.find(end.spec.name)) {
      add_carriers_of(end, *given, carriers);
      ++known;
    }
  };
  for_each_end(declared_.inputs, model_.inputs, false, add);
  for_each_end(declared_.optional_inputs, model_.optional_inputs, false, add);
  for (size_t index = 0; known < inputs.size() && index < inputs.size(); ++index) {
    const std::string& name = inputs[index].name;
    if (std::ranges::count(declared_.inputs, name, &TensorSpec::name) == 0 &&
        std::ranges::count(declared_.optional_inputs, name, &TensorSpec::name) == 0) {
      refuse_unknown_input(name, declared_.inputs);
    }
  }
  for (const TensorSpec& spec : declared_.inputs) {
    if (const Tensor* given = inputs.find(spec.name); given == nullptr && is_carried(spec, false)) {
      fail(ErrorKind::InvalidArgument, "missing input {} ({})", quote(spec.name), to_string(spec));
    } else if (given != nullptr && spec.container == Container::None && !allows(spec, given->shape())) {
      refuse_input(spec, text("has the shape {}", to_string(given->shape())));
    }
  }
  return carriers;
}

std::vector<std::string> Edges::carriers_of(const std::vector<std::string>& outputs) const {
  for (const std::string& name : outputs) {
    if (std::ranges::count(declared_.outputs, name, &TensorSpec::name) == 0) {
      refuse_unknown_output(name, declared_.outputs);
    }
  }
  std::vector<std::string> names = outputs;
  for_each_end(declared_.outputs, model_.outputs, true, [&](const End& end) {
    if (end.companion != nullptr && std::ranges::count(outputs, end.spec.name) != 0) {
      names.push_back(*end.companion);
    }
  });
  return names;
}

TensorMap Edges::results_of(const TensorMap& carriers) const {
  TensorMap results;
  for_each_end(declared_.outputs, model_.outputs, true, [&](const End& end) {
    const Tensor* carrier = carriers.find(end.spec.name);
    const Tensor* companion = carrier != nullptr && end.companion != nullptr ? &carriers.at(*end.companion) : nullptr;
    if (carrier != nullptr && !(end.spec.is_optional && companion->byte_size() == 0)) {
      results.set(end.spec.name, result_of(end.spec, *carrier, companion));
    }
  });
  return results;
}

void Edges::check_writable(const TensorMap& outputs) const {
  for (const NamedTensor& output : outputs) {
    const auto spec = std::ranges::find(declared_.outputs, output.name, &TensorSpec::name);
    if (spec == declared_.outputs.end()) {
      refuse_unknown_output(output.name, declared_.outputs);
    }
    if (is_carried(*spec, true)) {
      fail(ErrorKind::InvalidArgument, "output {} is {}, which cannot be written into a buffer; get it from run",
           quote(output.name), to_string(*spec));
    }
  }
}

void check_carry_is_plain(const ModelDescription& model, const std::map<std::string, std::string>& carry) {
  for (const auto& [output, input] : carry) {
    if (model.declared && (names_a_carried_end(model.declared->outputs, true, output) ||
                           names_a_carried_end(model.declared->inputs, false, input) ||
                           names_a_carried_end(model.declared->optional_inputs, false, input))) {
      fail(ErrorKind::InvalidArgument, "output {} cannot be carried to input {}: both must be plain tensors of numbers",
           quote(output), quote(input));
    }
  }
}

void check_shapes_suffice(const ModelDescription& model) {
  for (const TensorSpec& spec : model.declared ? model.declared->inputs : model.inputs) {
    if (spec.container != Container::None) {
      unsupported("input {} is a {}, so the model is planned only when it runs", quote(spec.name), to_string(spec));
    }
  }
}

}  // namespace tercel
