// What the drop-in modules share with the native libraries that stand in for the same engines.

#include <nanobind/nanobind.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>

#include "bindings.h"
#include "conversions.h"
#include "gil.h"
#include "options.h"
#include "tercel/detail/delegate_options.h"
#include "tercel/detail/inferred_outputs.h"

namespace tercel::python {
namespace {

nb::list inferred_outputs(const Model& model, const detail::AxisExtents& fixed_axes) {
  const std::vector<TensorSpec> outputs = [&] {
    const WithoutGil unlocked;
    return detail::infer_outputs(model, fixed_axes);
  }();
  return list_of(outputs, [](TensorSpec spec) { return spec; });
}

/// The keywords of a `Session`, where they differ from the defaults.
nb::dict delegate_keywords(const std::map<std::string, std::string>& given) {
  const detail::DelegateOptions options = detail::parse_delegate_options(given);
  std::ranges::for_each(options.notes, log_warning);
  const SessionOptions& session = options.session;
  nb::dict keywords;
  const auto add = [&](const char* keyword, bool is_given, const nb::object& value) {
    if (is_given) {
      keywords[keyword] = value;
    }
  };
  add("backend", true, list_of(session.backends, to_python));
  add("threads", session.threads != 0, nb::int_(session.threads));
  add("precision", session.precision != DataType::Float32, to_python(to_string(session.precision)));
  add("compact_weights", session.compact_weights, nb::bool_(true));
  add("tune", session.device.tune, nb::bool_(true));
  add("cache_dir", !session.device.cache_folder.empty(), to_python(session.device.cache_folder));
  return keywords;
}

}  // namespace

void bind_drop_ins(nb::module_& module) {
  module.def("infer_outputs", inferred_outputs, nb::arg("model"), nb::arg("fixed_axes"));
  module.def("delegate_keywords", delegate_keywords, nb::arg("options"));
}

}  // namespace tercel::python
