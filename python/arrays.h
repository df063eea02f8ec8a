#pragma once

#include <memory>
#include <string_view>

#include <nanobind/nanobind.h>

#include "tercel/tensor.h"

namespace tercel::python {

namespace nb = nanobind;

struct ReleaseBuffer {
  void operator()(Py_buffer* view) const;
};

/// While this lives, the object that exported it can neither free nor move its memory. Destroy it with the GIL held.
using Buffer = std::unique_ptr<Py_buffer, ReleaseBuffer>;

/// Throws if the object has no C-contiguous buffer.
Buffer contiguous_buffer(nb::handle object);

struct BorrowedTensor {
  Tensor tensor;
  Buffer memory;
};

/// Takes a buffer, a DLPack tensor or an object with `__array__`. One that is dense, aligned and in native byte order
/// is not copied.
BorrowedTensor borrow_input(nb::handle value, std::string_view name);

/// Takes a buffer or a DLPack tensor, and throws unless a run can write straight into it.
BorrowedTensor borrow_output(nb::handle value, std::string_view name);

/// An array that shares the tensor's memory and keeps it alive. NumPy has no bfloat16 and no narrow types, so those are
/// widened.
nb::object to_numpy(const Tensor& tensor);

}  // namespace tercel::python
