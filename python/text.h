#pragma once

#include <string>
#include <string_view>

#include <nanobind/nanobind.h>

// A model's names and metadata may hold any bytes. As with file names in Python, those that are not UTF-8 cross as
// lone surrogates, so every name that a model gives can be given back.
namespace tercel::python {

namespace nb = nanobind;

inline nb::str to_python(std::string_view text) {
  PyObject* decoded = PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "surrogateescape");
  if (decoded == nullptr) {
    nb::raise_python_error();
  }
  return nb::steal<nb::str>(decoded);
}

inline std::string text_from_python(nb::handle text) {
  if (!nb::isinstance<nb::str>(text)) {
    nb::raise_type_error("a name must be a str, not %s", nb::inst_name(text).c_str());
  }
  const auto encoded = nb::steal<nb::bytes>(PyUnicode_AsEncodedString(text.ptr(), "utf-8", "surrogateescape"));
  if (!encoded.is_valid()) {
    nb::raise_python_error();
  }
  return {encoded.c_str(), encoded.size()};
}

}  // namespace tercel::python
