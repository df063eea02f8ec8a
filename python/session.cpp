#include "tercel/session.h"

#include <algorithm>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include <nanobind/nanobind.h>

#include "arrays.h"
#include "bindings.h"
#include "conversions.h"
#include "device_array.h"
#include "gil.h"
#include "interrupt.h"
#include "options.h"
#include "values.h"

namespace tercel::python {
namespace {

/// The inputs that take more than an array of numbers, or None.
std::map<std::string, TensorSpec> special_inputs_of(const Model& model) {
  std::map<std::string, TensorSpec> specs;
  for (const std::vector<TensorSpec>* list : {&model.inputs(), &model.optional_inputs()}) {
    for (const TensorSpec& spec : *list) {
      if (spec.type == DataType::String || spec.container != Container::None || spec.is_optional) {
        specs.emplace(spec.name, spec);
      }
    }
  }
  return specs;
}

struct ModelSession {
  Model model;
  Session session;
  std::map<std::string, TensorSpec> special_inputs = special_inputs_of(model);
};

void create_session(ModelSession* self, nb::handle source, const nb::kwargs& keywords) {
  const SessionOptions options = session_options(keywords);
  const Model model = load_model(source);
  const WithoutGil unlocked;
  new (self) ModelSession{model, Session(model, options)};
}

ModelSession signature(const ModelSession& self, nb::handle given) {
  const std::string key = text_from_python(given, "key");
  const WithoutGil unlocked;
  return {self.model.signature(key), self.session.signature(key)};
}

/// A caller's arrays, which cannot be freed or moved while this lives.
struct BorrowedTensors {
  TensorMap tensors;
  std::vector<Buffer> memory;
  std::vector<nb::object> on_devices;
};

BorrowedTensors borrow_all(nb::handle arrays, const char* what, decltype(borrow_input) borrow_one,
                           const std::map<std::string, TensorSpec>& special = {}) {
  BorrowedTensors borrowed;
  const nb::dict by_name = as_dict(arrays, what);
  borrowed.memory.reserve(by_name.size());
  for (const auto [key, value] : by_name) {
    const std::string name = text_from_python(key, what);
    if (const auto spec = special.find(name); spec != special.end()) {
      if (!spec->second.is_optional || !value.is_none()) {
        borrowed.tensors.set(name, input_from_python(nb::borrow(value), spec->second, borrowed.memory));
      }
      continue;
    }
    if (nb::isinstance<DeviceArray>(value)) {
      borrowed.on_devices.push_back(nb::borrow(value));
      borrowed.tensors.set(name, Tensor::borrow(*nb::cast<DeviceArray&>(value).handle));
      continue;
    }
    BorrowedTensor one = borrow_one(nb::borrow(value), name);
    borrowed.tensors.set(name, std::move(one.tensor));
    borrowed.memory.push_back(std::move(one.memory));
  }
  return borrowed;
}

std::vector<std::string> chosen_outputs(nb::handle names) {
  if (nb::isinstance<nb::str>(names)) {
    nb::raise_type_error("outputs must be a sequence of names, not one str");
  }
  if (nb::isinstance<nb::dict>(names)) {
    nb::raise_type_error("outputs must be a sequence of names, not a dict; to write into arrays, use run_into");
  }
  std::vector<std::string> chosen;
  for (const nb::handle item : as_iterable(names, "outputs")) {
    chosen.push_back(text_from_python(item, "outputs"));
  }
  return chosen;
}

/// With None for an optional output that is empty.
nb::dict results_by_name(const TensorMap& outputs, const auto& names) {
  nb::dict result;
  for (const std::string& name : names) {
    const Tensor* tensor = outputs.find(name);
    result[to_python(name)] = tensor != nullptr ? result_to_python(*tensor) : nb::none();
  }
  return result;
}

nb::dict all_results(const Model& model, const TensorMap& outputs) {
  if (std::ranges::none_of(model.outputs(), &TensorSpec::is_optional)) {
    return dict_of(outputs, result_to_python);
  }
  std::vector<std::string> names;
  for (const TensorSpec& spec : model.outputs()) {
    if (spec.is_optional || outputs.find(spec.name) != nullptr) {
      names.push_back(spec.name);
    }
  }
  return results_by_name(outputs, names);
}

nb::dict run(const ModelSession& self, nb::handle arrays, nb::handle names, const std::stop_source* source) {
  const bool is_all = names.is_none();
  const auto chosen = is_all ? std::vector<std::string>() : chosen_outputs(names);
  const BorrowedTensors inputs = borrow_all(arrays, "inputs", borrow_input, self.special_inputs);
  const TensorMap outputs = run_interruptibly(source, [&](const std::stop_token& stop) {
    return is_all ? self.session.run(inputs.tensors, stop) : self.session.run_only(inputs.tensors, chosen, stop);
  });
  return is_all ? all_results(self.model, outputs) : results_by_name(outputs, chosen);
}

void run_into(const ModelSession& self, nb::handle input_arrays, nb::handle output_arrays,
              const std::stop_source* source) {
  const BorrowedTensors inputs = borrow_all(input_arrays, "inputs", borrow_input, self.special_inputs);
  const BorrowedTensors outputs = borrow_all(output_arrays, "outputs", borrow_output);
  run_interruptibly(source,
                    [&](const std::stop_token& stop) { self.session.run_into(inputs.tensors, outputs.tensors, stop); });
}

ShapeMap shapes_from_python(nb::handle given) {
  ShapeMap shapes;
  for (const auto [key, extents] : as_dict(given, "shapes")) {
    const std::string name = text_from_python(key, "shapes");
    const std::string what = "the shape of '" + printable(name) + "'";
    Shape& shape = shapes[name];
    for (const nb::handle extent : as_iterable(extents, what.c_str())) {
      shape.push_back(integer_from_python(extent, what.c_str()));
    }
  }
  return shapes;
}

void prepare(const ModelSession& self, nb::handle given) {
  const ShapeMap shapes = shapes_from_python(given);
  const WithoutGil unlocked;
  self.session.prepare(shapes);
}

nb::object save_prepared(const ModelSession& self, nb::handle given, nb::handle arrays) {
  const ShapeMap shapes = shapes_from_python(given);
  const BorrowedTensors inputs = borrow_all(arrays, "inputs", borrow_input, self.special_inputs);
  const std::string entry = [&] {
    const WithoutGil unlocked;
    return self.session.save_prepared(shapes, inputs.tensors);
  }();
  return to_python(entry);
}

void reset_state(const ModelSession& self) {
  const WithoutGil unlocked;
  self.session.reset_state();
}

nb::dict describe_workload(const WorkloadReport& workload) {
  const auto extents_of = [](const Shape& shape) { return list_of(shape); };
  nb::dict dict;
  dict["op"] = to_python(workload.op);
  dict["node"] = to_python(workload.node);
  dict["backend"] = to_python(workload.backend);
  dict["method"] = to_python(workload.method);
  dict["note"] = to_python(workload.note);
  dict["inputs"] = list_of(workload.inputs, extents_of);
  dict["outputs"] = list_of(workload.outputs, extents_of);
  dict["multiply_adds"] = workload.multiply_adds;
  return dict;
}

nb::dict describe_pass(const PassReport& pass) {
  nb::dict dict;
  dict["name"] = to_python(pass.name);
  dict["enabled"] = pass.enabled;
  dict["changes"] = list_of(pass.changes, to_python);
  return dict;
}

nb::dict plan(const ModelSession& self, nb::handle given) {
  const ShapeMap shapes = shapes_from_python(given);
  PlanReport report;
  {
    const WithoutGil unlocked;
    report = self.session.plan(shapes);
  }
  nb::dict dict;
  dict["workloads"] = list_of(report.workloads, describe_workload);
  dict["passes"] = list_of(report.passes, describe_pass);
  dict["arena_bytes"] = report.arena_bytes;
  dict["arena_floor_bytes"] = report.arena_floor_bytes;
  dict["weight_bytes"] = report.weight_bytes;
  dict["cut_at"] = to_python(report.cut_at);
  dict["least_length"] = report.least_length;
  dict["length_capacity"] = report.length_capacity;
  dict["length_note"] = to_python(report.length_note);
  return dict;
}

nb::list planned_outputs(const ModelSession& self, nb::handle given) {
  const ShapeMap shapes = shapes_from_python(given);
  const std::vector<TensorSpec> outputs = [&] {
    const WithoutGil unlocked;
    return self.session.plan(shapes).outputs;
  }();
  return list_of(outputs, [](TensorSpec spec) { return spec; });
}

nb::tuple profile(const ModelSession& self, nb::handle arrays, const std::stop_source* source) {
  const BorrowedTensors inputs = borrow_all(arrays, "inputs", borrow_input, self.special_inputs);
  TensorMap outputs;
  const PlanReport report = run_interruptibly(
      source, [&](const std::stop_token& stop) { return self.session.profile(inputs.tensors, &outputs, stop); });
  return nb::make_tuple(all_results(self.model, outputs), list_of(report.workloads, [](const WorkloadReport& workload) {
                          nb::dict dict = describe_workload(workload);
                          dict["seconds"] = workload.seconds;
                          return dict;
                        }));
}

}  // namespace

// None is let through, so that the error for it names the argument.
void bind_session(nb::module_& module) {
  nb::class_<std::stop_source>(module, "Stop", "Ends the runs that were given it, from any thread.")
      .def(nb::init<>())
      .def(
          "request", [](std::stop_source& self) { self.request_stop(); }, "Ends those runs, and refuses later ones.")
      .def_prop_ro("requested", [](const std::stop_source& self) { return self.stop_requested(); });

  nb::class_<ModelSession>(module, "Session", "Runs a model on any input shapes that it allows, from any thread.")
      .def("__init__", create_session, nb::arg("model").none(), nb::arg("options"),
           "Takes a Model, a path, or a file's bytes.")
      .def_ro("model", &ModelSession::model)
      .def_prop_ro(
          "threads", [](const ModelSession& self) { return self.session.threads(); },
          "The most threads that one run uses.")
      .def("run", run, nb::arg("inputs").none(), nb::arg("outputs") = nb::none(), nb::arg("stop").none() = nb::none(),
           "Takes arrays by input name, and returns new arrays by output name: those named, or all in file order.")
      .def("run_into", run_into, nb::arg("inputs").none(), nb::arg("outputs").none(),
           nb::arg("stop").none() = nb::none(),
           "Writes straight into the arrays given for any of the outputs, each of its exact type and shape.")
      .def("profile", profile, nb::arg("inputs").none(), nb::arg("stop").none() = nb::none(),
           "Returns what run would, and the workloads that ran, each with its seconds.")
      .def("signature", signature, nb::arg("key").none(),
           "A session for one of the model's signatures, which shares this one's options and state.")
      .def("reset_state", reset_state, "Makes the next run of a session that keeps state start as the first did.")
      .def("prepare", prepare, nb::arg("shapes").none() = nb::dict(),
           "Plans, packs weights and allocates for these input shapes, so that the first run need not.")
      .def("save_prepared", save_prepared, nb::arg("shapes").none() = nb::dict(), nb::arg("inputs").none() = nb::dict(),
           "Saves the packed weights, and a device's programs and tuning, in cache_dir, for later sessions.")
      .def("plan", plan, nb::arg("shapes").none() = nb::dict(),
           "Reports the workloads, graph rewrites and memory for these input shapes, without running.");

  module.def("planned_outputs", planned_outputs, nb::arg("session"), nb::arg("shapes"));
  module.def("reset_layer_states", [](const ModelSession& self) {
    const WithoutGil unlocked;
    self.session.reset_layer_states();
  });
}

}  // namespace tercel::python
