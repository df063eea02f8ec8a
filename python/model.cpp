#include <functional>
#include <vector>

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>

#include "arrays.h"
#include "bindings.h"
#include "conversions.h"
#include "gil.h"
#include "tercel/tflite.h"
#include "values.h"

namespace tercel::python {
namespace {

nb::object declared_shape(const TensorSpec& spec) {
  if (!spec.shape) {
    return nb::none();
  }
  return nb::tuple(
      list_of(*spec.shape, [](int64_t extent) { return extent == kFreeAxis ? nb::none() : nb::cast(extent); }));
}

nb::object container_name(const TensorSpec& spec) {
  constexpr std::string_view kNames[] = {"", "sequence", "map", "sequence of maps"};
  return spec.container == Container::None ? nb::none() : to_python(kNames[static_cast<size_t>(spec.container)]);
}

/// A property that copies one of the model's lists.
template <typename T>
auto listed(const std::vector<T>& (Model::*items)() const) {
  return [items](const Model& model) { return list_of((model.*items)(), [](T item) { return item; }); };
}

nb::dict describe_subgraph(const TfliteSubgraph& subgraph) {
  nb::dict dict;
  dict["tensors"] = list_of(subgraph.tensors, [](const TfliteTensor& tensor) {
    return nb::make_tuple(TensorSpec(tensor.spec), nb::tuple(list_of(tensor.shape)));
  });
  dict["inputs"] = list_of(subgraph.inputs);
  dict["outputs"] = list_of(subgraph.outputs);
  return dict;
}

nb::dict describe_signature(const TfliteSignature& signature) {
  nb::dict dict;
  dict["key"] = to_python(signature.key);
  dict["subgraph"] = signature.subgraph;
  dict["inputs"] = dict_of(signature.inputs, std::identity());
  dict["outputs"] = dict_of(signature.outputs, std::identity());
  return dict;
}

nb::tuple describe_tflite(const Model& model) {
  const TfliteTables tables = tflite_tables(model);
  return nb::make_tuple(list_of(tables.subgraphs, describe_subgraph), list_of(tables.signatures, describe_signature));
}

}  // namespace

Model load_model(nb::handle source) {
  if (nb::isinstance<Model>(source)) {
    return nb::cast<Model>(source);
  }
  if (PyObject_CheckBuffer(source.ptr()) != 0) {
    const Buffer bytes = contiguous_buffer(source);
    const WithoutGil unlocked;
    return Model::from_bytes({static_cast<const std::byte*>(bytes->buf), static_cast<size_t>(bytes->len)});
  }
  if (!is_path(source)) {
    nb::raise_type_error("model must be a path or bytes, not %s", nb::inst_name(source).c_str());
  }
  const std::string path = path_from_python(source, "model");
  const WithoutGil unlocked;
  return Model::load(path);
}

void bind_model(nb::module_& module) {
  nb::class_<Quantization>(module, "Quantization",
                           "real = scale * (integer - zero_point), for a tensor or along an axis.")
      .def_prop_ro("scales", [](const Quantization& self) { return list_of(self.scales); })
      .def_prop_ro("zero_points", [](const Quantization& self) { return list_of(self.zero_points); })
      .def_ro("axis", &Quantization::axis);

  nb::class_<TensorSpec>(module, "TensorSpec", "An input or output as the file declares it.")
      .def_prop_ro("name", [](const TensorSpec& spec) { return to_python(spec.name); })
      .def_prop_ro(
          "dtype", [](const TensorSpec& spec) { return to_string(spec.type); }, "NumPy's name for the element type.")
      .def_prop_ro("shape", declared_shape, "With None for each free axis. None if the file gives no rank.")
      .def_prop_ro("axis_names", [](const TensorSpec& spec) { return list_of(spec.axis_names, to_python); })
      .def_ro("quantization", &TensorSpec::quantization, "None unless its integers stand for reals.")
      .def_prop_ro("container", container_name, "None for a tensor, or what holds the tensors or values.")
      .def_prop_ro(
          "key_dtype", [](const TensorSpec& spec) { return to_string(spec.key_type); }, "That of a map's keys.")
      .def_ro("is_optional", &TensorSpec::is_optional, "Whether it may be None.")
      .def("__repr__", [](const TensorSpec& spec) {
        return to_python("<TensorSpec " + printable(spec.name + ": " + to_string(spec)) + ">");
      });

  nb::class_<OperatorUse>(module, "OperatorUse", "One kind of operator in a model, counted over all its branches.")
      .def_prop_ro("name", [](const OperatorUse& use) { return to_python(use.name); })
      .def_ro("count", &OperatorUse::count)
      .def_ro("supported", &OperatorUse::supported)
      .def("__repr__", [](const OperatorUse& use) {
        return to_python("<OperatorUse " + printable(use.name) + " x" + std::to_string(use.count) +
                         (use.supported ? ">" : ", unsupported>"));
      });

  nb::class_<Model>(module, "Model", "A parsed .onnx or .tflite file. Its sessions share weights.")
      .def(
          "__init__", [](Model* self, nb::handle source) { new (self) Model(load_model(source)); },
          nb::arg("source").none(), "Loads a model from a path, or from a file's bytes.")
      .def_prop_ro(
          "signatures", [](const Model& model) { return list_of(model.signatures(), to_python); },
          "The keys of a TFLite file's signatures.")
      .def(
          "signature", [](const Model& model, nb::handle key) { return model.signature(text_from_python(key, "key")); },
          nb::arg("key").none(), "The model that a signature describes, with its names for the inputs and outputs.")
      .def_prop_ro("format", [](const Model& model) { return to_python(model.format()); })
      .def_prop_ro("inputs", listed(&Model::inputs), "The inputs that every run needs, in file order.")
      .def_prop_ro("optional_inputs", listed(&Model::optional_inputs), "Inputs that have a value in the file.")
      .def_prop_ro("outputs", listed(&Model::outputs))
      .def_prop_ro("has_state", &Model::has_state, "Whether a session keeps tensors from one run to the next.")
      .def_prop_ro(
          "caches", [](const Model& model) { return dict_of(model.caches(), to_python); },
          "The key-value caches: each output's name, with that of the input that it updates.")
      .def_prop_ro("metadata", [](const Model& model) { return dict_of(model.metadata(), to_python); })
      .def_prop_ro("properties", [](const Model& model) { return dict_of(model.properties(), to_python); })
      .def_prop_ro("operators", listed(&Model::operators));

  module.def("tflite_tables", describe_tflite, nb::arg("model"));
  module.def("tflite_stored_tensor", [](const Model& model, size_t subgraph, size_t tensor) {
    const std::optional<Tensor> values = tflite_stored_tensor(model, subgraph, tensor);
    return values ? result_to_python(*values) : nb::none();
  });
  module.def("with_intermediates", [](const Model& model) {
    TfliteIntermediates widened = with_intermediates(model);
    return nb::make_tuple(std::move(widened.model), list_of(widened.outputs));
  });
  module.def("with_resizable_inputs", with_resizable_inputs, nb::arg("model"));
}

}  // namespace tercel::python
