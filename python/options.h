#pragma once

#include <nanobind/nanobind.h>

#include "tercel/session.h"

// Keyword arguments are read here and not by nanobind, whose error does not say which argument is wrong.
namespace tercel::python {

namespace nb = nanobind;

SessionOptions session_options(const nb::kwargs& keywords);

/// Takes only the keywords of `DeviceOptions`.
DeviceOptions device_options(const nb::kwargs& keywords);

/// To the logger "tercel". The engine calls this without the GIL, in the middle of planning.
void log_warning(std::string_view message);

}  // namespace tercel::python
