#include "values.h"

#include <string>
#include <utility>

#include "conversions.h"

namespace tercel::python {
namespace {

[[noreturn]] void refuse_value(nb::handle value, const TensorSpec& spec, const char* needed) {
  nb::raise_type_error("input '%s' must be %s, not %s", printable(spec.name).c_str(), needed,
                       nb::inst_name(value).c_str());
}

/// Takes whatever NumPy makes an array of, with str or bytes in it.
Tensor strings_from_python(nb::handle value, const TensorSpec& spec) {
  const nb::object array = nb::module_::import_("numpy").attr("asarray")(value, "object");
  Shape shape;
  for (const nb::handle extent : array.attr("shape")) {
    shape.push_back(nb::cast<int64_t>(extent));
  }
  std::vector<std::string> strings;
  for (const nb::handle element : array.attr("flat")) {
    if (nb::isinstance<nb::bytes>(element)) {
      strings.emplace_back(PyBytes_AsString(element.ptr()), PyBytes_Size(element.ptr()));
    } else if (nb::isinstance<nb::str>(element)) {
      strings.push_back(text_from_python(element, "inputs"));
    } else {
      refuse_value(element, spec, "made of str or bytes");
    }
  }
  return Tensor::of_strings(shape, std::move(strings));
}

Tensor tensor_from_python(nb::handle value, DataType type, const TensorSpec& spec, std::vector<Buffer>& memory) {
  if (type == DataType::String) {
    return strings_from_python(value, spec);
  }
  BorrowedTensor borrowed = borrow_input(value, spec.name);
  memory.push_back(std::move(borrowed.memory));
  return borrowed.tensor;
}

Tensor map_from_python(nb::handle value, const TensorSpec& spec, std::vector<Buffer>& memory) {
  const bool is_listed = nb::isinstance<nb::list>(value) && nb::len(value) == 1;  // As ONNX Runtime takes it too.
  const nb::object map = is_listed ? value[0] : nb::borrow(value);
  if (!nb::isinstance<nb::dict>(map)) {
    refuse_value(map, spec, "a dict");
  }
  const auto column = [&](const char* part, DataType type) {
    const nb::list items(map.attr(part)());
    const nb::object asarray = nb::module_::import_("numpy").attr("asarray");
    const nb::object array = type == DataType::String ? nb::object(items)
                             : is_float(type)         ? asarray(items, "float64")
                                                      : asarray(items);
    return tensor_from_python(array, type, spec, memory);
  };
  return Tensor::of_pairs(column("keys", spec.key_type), column("values", spec.type));
}

/// A vector's elements as Python's own objects.
nb::list elements_of(const Tensor& vector) {
  if (vector.type() == DataType::String) {
    return list_of(vector.strings(), to_python);
  }
  return vector.type() == DataType::Float32 ? list_of(vector.values<float>())
         : vector.type() == DataType::Int64 ? list_of(vector.values<int64_t>())
                                            : nb::list(to_numpy(vector).attr("tolist")());
}

nb::dict map_to_python(const nb::list& keys, const Tensor& map) {
  nb::dict dict;
  const nb::list values = elements_of(map.mapped());
  for (size_t index = 0; index < keys.size(); ++index) {
    dict[keys[index]] = values[index];
  }
  return dict;
}

}  // namespace

Tensor input_from_python(nb::handle value, const TensorSpec& spec, std::vector<Buffer>& memory) {
  if (spec.container == Container::None) {
    return tensor_from_python(value, spec.type, spec, memory);
  }
  if (spec.container == Container::Map) {
    return map_from_python(value, spec, memory);
  }
  if (!nb::isinstance<nb::list>(value) && !nb::isinstance<nb::tuple>(value)) {
    refuse_value(value, spec, "a list of arrays");
  }
  std::vector<Tensor> items;
  for (const nb::handle item : value) {
    items.push_back(tensor_from_python(item, spec.type, spec, memory));
  }
  return Tensor::of_items(std::move(items));
}

nb::object result_to_python(const Tensor& tensor) {
  if (tensor.type() == DataType::String) {
    const nb::object flat = nb::module_::import_("numpy").attr("array")(elements_of(tensor), "object");
    return flat.attr("reshape")(list_of(tensor.shape()));
  }
  if (tensor.type() == DataType::Map) {
    return map_to_python(elements_of(tensor.keys()), tensor);
  }
  if (tensor.type() != DataType::Sequence) {
    return to_numpy(tensor);
  }
  if (tensor.items().empty() || tensor.items()[0].type() != DataType::Map) {
    return list_of(tensor.items(), result_to_python);
  }
  const nb::list keys = elements_of(tensor.items()[0].keys());  // A model's maps all have the same.
  return list_of(tensor.items(), [&](const Tensor& map) { return map_to_python(keys, map); });
}

}  // namespace tercel::python
