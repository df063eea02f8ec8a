#include <nanobind/nanobind.h>
#include <nanobind/stl/string_view.h>

#include "bindings.h"
#include "conversions.h"
#include "gil.h"
#include "interrupt.h"
#include "options.h"
#include "tercel/tercel.h"

namespace tercel::python {
namespace {

/// A class of `tercel._errors`.
const char* exception_for(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::File:
      return "FileError";
    case ErrorKind::InvalidModel:
      return "InvalidModelError";
    case ErrorKind::Unsupported:
      return "UnsupportedError";
    case ErrorKind::InvalidArgument:
      return "InvalidArgumentError";
    case ErrorKind::MemoryLimit:
      return "MemoryLimitError";
    case ErrorKind::Device:
      return "DeviceError";
    case ErrorKind::Cancelled:  // Ctrl-C has become a KeyboardInterrupt by now.
      return "TimeLimitError";
    case ErrorKind::Internal:
      break;
  }
  return "Error";
}

void translate_error(const std::exception_ptr& thrown, void* errors_module) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const nb::object type = nb::handle(static_cast<PyObject*>(errors_module)).attr(exception_for(error.kind()));
    PyErr_SetObject(type.ptr(), to_python(error.what()).ptr());
  }
}

nb::dict describe_device(const DeviceInfo& device) {
  nb::dict dict;
  dict["backend"] = to_python(device.backend);
  dict["id"] = to_python(device.id);
  dict["kind"] = to_python(device.kind);
  dict["name"] = to_python(device.name);
  dict["chosen"] = device.chosen;
  dict["details"] = dict_of(device.details, to_python);
  return dict;
}

nb::dict devices(const nb::kwargs& keywords) {
  const DeviceOptions options = device_options(keywords);
  DeviceList found;
  {
    const WithoutGil unlocked;
    found = list_devices(options);
  }
  nb::dict dict;
  dict["devices"] = list_of(found.devices, describe_device);
  dict["unavailable"] = dict_of(found.unavailable, to_python);
  return dict;
}

void bind_all(nb::module_& module) {
  // A session that a daemon thread or a global still holds at exit is not a fault to report.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate_error, nb::module_::import_("tercel._errors").release().ptr());
  // Runs need these. A child that was forked while another thread imported one would wait for that thread for ever.
  nb::module_::import_("logging");
  nb::module_::import_("threading");
  prepare_interrupt_watch();
  module.attr("__version__") = to_python(version());
  bind_arrays(module);
  bind_device_array(module);
  bind_drop_ins(module);
  bind_model(module);
  bind_session(module);
  module.def("devices", devices, "What the processor and the installed backends offer, and why any cannot start.");
  module.def(
      "set_seed", [](int64_t seed) { set_seed(static_cast<uint64_t>(seed)); }, nb::arg("seed"),
      "Makes random operators that have no seed of their own repeat, for the same order of runs.");
  module.def("cpu_instruction_set", cpu_instruction_set, "The instruction set of the cpu backend's kernels.");
  module.def(
      "mutator_names", [] { return list_of(mutator_names(), to_python); },
      "The graph rewrites, in the order that they run.");
}

}  // namespace
}  // namespace tercel::python

NB_MODULE(_core, module) {  // NOLINT(performance-unnecessary-value-param): the macro fixes the signature.
  tercel::python::bind_all(module);
}
