#pragma once

#include <nanobind/nanobind.h>

#include "tercel/model.h"

namespace tercel::python {

namespace nb = nanobind;

/// From a Model, a path or a file's bytes.
Model load_model(nb::handle source);

void bind_arrays(nb::module_& module);
void bind_device_array(nb::module_& module);
void bind_drop_ins(nb::module_& module);
void bind_model(nb::module_& module);
void bind_session(nb::module_& module);

}  // namespace tercel::python
