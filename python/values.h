#pragma once

// Between Python's values and a model's inputs and outputs, of any kind: arrays, strings, sequences and maps.

#include <string_view>
#include <vector>

#include "arrays.h"
#include "tercel/model.h"

namespace tercel::python {

/// An input in the form that its spec asks for. The tensor borrows from what is added to `memory`.
Tensor input_from_python(nb::handle value, const TensorSpec& spec, std::vector<Buffer>& memory);

/// An array, which holds str objects for strings; or a list for a sequence; or a dict for a map.
nb::object result_to_python(const Tensor& tensor);

}  // namespace tercel::python
