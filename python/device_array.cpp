#include "device_array.h"

#include <algorithm>
#include <string>

#include "arrays.h"
#include "bindings.h"
#include "conversions.h"
#include "gil.h"
#include "options.h"
#include "tercel/sdk/device.h"

namespace tercel::python {
namespace {

void create_device_array(DeviceArray* self, nb::handle extents, nb::handle dtype, const nb::kwargs& keywords) {
  const std::string name = text_from_python(dtype, "dtype");
  const auto* traits = std::ranges::find(kDataTypes, name, &DataTypeTraits::name);
  if (traits == kDataTypes.end()) {
    throw Error(ErrorKind::InvalidArgument, "a device cannot hold the type '" + printable(name) + "'");
  }
  Shape shape;
  for (const nb::handle extent : as_iterable(extents, "shape")) {
    shape.push_back(integer_from_python(extent, "shape"));
  }
  const DeviceOptions options = device_options(keywords);
  const WithoutGil unlocked;
  new (self) DeviceArray{allocate_on_device({traits->type, shape}, options)};
}

void write_device_array(DeviceArray& self, nb::handle array) {
  const BorrowedTensor source = borrow_input(array, "array");
  const TensorInfo& info = self.handle->info();
  if (source.tensor.type() != info.type || source.tensor.shape() != info.shape) {
    throw Error(ErrorKind::InvalidArgument,
                "the array must be " + std::string(to_string(info.type)) + " " + to_string(info.shape));
  }
  const WithoutGil unlocked;
  self.handle->device()->upload(source.tensor.data(), *self.handle);
  self.handle->device()->wait();
}

nb::object read_device_array(const DeviceArray& self) {
  const Tensor values(self.handle->info().type, self.handle->shape());
  {
    const WithoutGil unlocked;
    self.handle->device()->download(*self.handle, values.mutable_data());
    self.handle->device()->wait();
  }
  return to_numpy(values);
}

}  // namespace

void bind_device_array(nb::module_& module) {
  nb::class_<DeviceArray>(module, "DeviceArray", "An input or output that stays on an OpenCL device between runs.")
      .def("__init__", create_device_array, nb::arg("shape").none(), nb::arg("dtype").none(), nb::arg("options"),
           "It has no values yet. It serves the sessions that have the same device options.")
      .def_prop_ro("shape", [](const DeviceArray& self) { return nb::tuple(list_of(self.handle->shape())); })
      .def_prop_ro("dtype", [](const DeviceArray& self) { return to_python(to_string(self.handle->info().type)); })
      .def("write", write_device_array, nb::arg("array").none(), "Copies an array of the same type and shape in.")
      .def("numpy", read_device_array, "A copy of its values.");
}

}  // namespace tercel::python
