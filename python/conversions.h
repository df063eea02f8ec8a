#pragma once

#include <functional>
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

/// `what` names the argument, should it not be a str.
inline std::string text_from_python(nb::handle text, const char* what) {
  if (!nb::isinstance<nb::str>(text)) {
    nb::raise_type_error("%s: expected a str, not %s", what, nb::inst_name(text).c_str());
  }
  Py_ssize_t size = 0;
  if (const char* utf8 = PyUnicode_AsUTF8AndSize(text.ptr(), &size)) {  // For ASCII, that makes no copy.
    return {utf8, static_cast<size_t>(size)};
  }
  PyErr_Clear();
  const auto encoded = nb::steal<nb::bytes>(PyUnicode_AsEncodedString(text.ptr(), "utf-8", "surrogateescape"));
  if (!encoded.is_valid()) {
    nb::raise_python_error();
  }
  return {encoded.c_str(), encoded.size()};
}

inline bool is_path(nb::handle path) {
  return nb::isinstance<nb::str>(path) || nb::hasattr(path, "__fspath__");
}

inline std::string path_from_python(nb::handle path, const char* what) {
  if (!is_path(path)) {
    nb::raise_type_error("%s: expected a path, not %s", what, nb::inst_name(path).c_str());
  }
  PyObject* encoded = nullptr;
  if (PyUnicode_FSConverter(path.ptr(), static_cast<void*>(&encoded)) == 0) {
    nb::raise_python_error();
  }
  return nb::steal<nb::bytes>(encoded).c_str();
}

template <typename Range, typename Convert = std::identity>
nb::list list_of(const Range& items, Convert convert = {}) {
  nb::list list;
  for (const auto& item : items) {
    list.append(convert(item));
  }
  return list;
}

/// From pairs of a name and a value.
template <typename Range, typename Convert>
nb::dict dict_of(const Range& entries, Convert convert) {
  nb::dict dict;
  for (const auto& [name, value] : entries) {
    dict[to_python(name)] = convert(value);
  }
  return dict;
}

/// A dict as it is, or any other mapping copied into one.
inline nb::dict as_dict(nb::handle mapping, const char* what) {
  if (nb::isinstance<nb::dict>(mapping)) {
    return nb::borrow<nb::dict>(mapping);
  }
  if (!nb::hasattr(mapping, "keys")) {
    nb::raise_type_error("%s must be a dict keyed by name, not %s", what, nb::inst_name(mapping).c_str());
  }
  return nb::borrow<nb::dict>(nb::handle(reinterpret_cast<PyObject*>(&PyDict_Type))(mapping));
}

inline nb::handle as_iterable(nb::handle items, const char* what) {
  if (!nb::isinstance<nb::iterable>(items)) {
    nb::raise_type_error("%s: expected a sequence, not %s", what, nb::inst_name(items).c_str());
  }
  return items;
}

inline int64_t integer_from_python(nb::handle number, const char* what) {
  if (PyIndex_Check(number.ptr()) == 0) {
    nb::raise_type_error("%s: expected an int, not %s", what, nb::inst_name(number).c_str());
  }
  const Py_ssize_t value = PyNumber_AsSsize_t(number.ptr(), nullptr);  // Saturates.
  if (PyErr_Occurred() != nullptr) {
    nb::raise_python_error();
  }
  return value;
}

}  // namespace tercel::python
