#include "arrays.h"

#include <algorithm>
#include <array>
#include <optional>
#include <string>

#include <nanobind/ndarray.h>

#include "bindings.h"
#include "conversions.h"
#include "gil.h"

namespace tercel::python {
namespace {

using Code = nb::dlpack::dtype_code;

struct ElementType {
  DataType type;
  Code code;
  std::string_view formats;  ///< The buffer protocol's letters for this kind of number, at any width.
};

constexpr std::array<ElementType, 13> kElementTypes = {{
    {DataType::Float32, Code::Float, "f"},
    {DataType::Float16, Code::Float, "e"},
    {DataType::BFloat16, Code::Bfloat, ""},
    {DataType::Float64, Code::Float, "d"},
    {DataType::Int8, Code::Int, "b"},
    {DataType::UInt8, Code::UInt, "B"},
    {DataType::Int16, Code::Int, "h"},
    {DataType::UInt16, Code::UInt, "H"},
    {DataType::Int32, Code::Int, "il"},
    {DataType::UInt32, Code::UInt, "IL"},
    {DataType::Int64, Code::Int, "lq"},
    {DataType::UInt64, Code::UInt, "LQ"},
    {DataType::Bool, Code::Bool, "?"},
}};

template <typename Predicate>
const ElementType* find_element_type(Predicate matches) {
  const auto found = std::find_if(kElementTypes.begin(), kElementTypes.end(), matches);
  return found == kElementTypes.end() ? nullptr : &*found;
}

/// Null, with a Python error set, if the object refuses.
Buffer request_buffer(nb::handle object, int flags) {
  auto view = std::make_unique<Py_buffer>();
  return Buffer(PyObject_GetBuffer(object.ptr(), view.get(), flags) == 0 ? view.release() : nullptr);
}

/// An array that a caller gave, for messages.
struct Argument {
  bool is_output;
  std::string_view name;

  std::string label() const { return (is_output ? "output '" : "input '") + printable(name) + "'"; }

  [[noreturn]] void refuse(const std::string& reason) const {
    throw Error(ErrorKind::InvalidArgument, label() + " " + reason);
  }
};

BorrowedTensor borrow(DataType type, Buffer memory) {
  const Shape shape(memory->shape, memory->shape + memory->ndim);
  Tensor tensor = Tensor::borrow(type, shape, memory->buf);
  return {std::move(tensor), std::move(memory)};
}

/// The usual case, which runs no Python code.
std::optional<BorrowedTensor> borrow_as_it_is(nb::handle value, int flags) {
  Buffer memory = request_buffer(value, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT | flags);
  if (!memory) {
    PyErr_Clear();
    return std::nullopt;
  }
  const std::string_view format = memory->format;
  const auto size = static_cast<size_t>(memory->itemsize);
  const ElementType* element = find_element_type([&](const ElementType& candidate) {
    return format.size() == 1 && candidate.formats.find(format) != std::string_view::npos &&
           size_of(candidate.type) == size;
  });
  if (element == nullptr || reinterpret_cast<uintptr_t>(memory->buf) % size != 0) {
    return std::nullopt;
  }
  return borrow(element->type, std::move(memory));
}

nb::dlpack::dtype dlpack_type(Code code, DataType type) {
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(8 * size_of(type)), 1};
}

template <typename T>
nb::capsule keep_alive(T value) {
  return {new T(std::move(value)), [](void* held) noexcept { delete static_cast<T*>(held); }};
}

/// The base of a result's array, which exports the tensor as plain bytes.
struct ResultMemory {
  Tensor tensor;
};

int export_result(PyObject* self, Py_buffer* view, int flags) {
  if (!nb::inst_ready(self)) {
    PyErr_SetString(PyExc_BufferError, "this object holds no result");
    return -1;
  }
  const Tensor& tensor = nb::inst_ptr<ResultMemory>(self)->tensor;
  return PyBuffer_FillInfo(view, self, tensor.mutable_data(), static_cast<Py_ssize_t>(tensor.byte_size()), 0, flags);
}

/// A NumPy array over the caller's memory, and what its elements are.
struct NumpyView {
  nb::object array;
  DataType type;
  nb::object native_dtype;  ///< What the array must be converted to, to hold `type`.
};

/// NumPy's own `from_dlpack` has no bfloat16, so the elements cross as unsigned integers of their width.
template <typename... Constraints>
NumpyView view_dlpack(nb::handle value, const Argument& argument) {
  nb::ndarray<Constraints...> tensor;
  if (!nb::try_cast(value, tensor, /*convert=*/false)) {
    argument.refuse(argument.is_output ? "gives no writable DLPack tensor" : "gives no DLPack tensor");
  }
  if (tensor.device_type() != nb::device::cpu::value && tensor.device_type() != nb::device::cuda_host::value) {
    argument.refuse("is on a device (DLPack type " + std::to_string(tensor.device_type()) + "); copy it to the CPU");
  }
  const ElementType* element = find_element_type(
      [&](const ElementType& candidate) { return dlpack_type(candidate.code, candidate.type) == tensor.dtype(); });
  if (element == nullptr) {
    argument.refuse("holds values of DLPack type " + std::to_string(tensor.dtype().code) + " and " +
                    std::to_string(tensor.dtype().bits) + " bits; give an array of floats, integers or bools");
  }
  const PerAxis<size_t> shape(tensor.shape_ptr(), tensor.shape_ptr() + tensor.ndim());
  const nb::object array =
      nb::ndarray<nb::numpy, Constraints...>(tensor.data(), shape.size(), shape.data(), keep_alive(tensor),
                                             tensor.stride_ptr(), dlpack_type(Code::UInt, element->type))
          .cast();
  return {array, element->type, array.attr("dtype")};
}

NumpyView view_array(nb::handle value, const Argument& argument) {
  const nb::module_ numpy = nb::module_::import_("numpy");
  const nb::object array = numpy.attr("asarray")(value);
  nb::object dtype = array.attr("dtype").attr("newbyteorder")("=");
  if (dtype.attr("type").is(numpy.attr("longdouble"))) {
    dtype = numpy.attr("dtype")("float64");
  }
  const std::string type_name = nb::str(dtype.attr("name")).c_str();
  const ElementType* element =
      find_element_type([&](const ElementType& candidate) { return to_string(candidate.type) == type_name; });
  const auto* edge = std::ranges::find(kEdgeTypes, type_name, &DataTypeTraits::name);
  if (edge != kEdgeTypes.end() && is_narrow(edge->type)) {
    return {array.attr("view")("uint8"), edge->type, numpy.attr("dtype")("uint8")};
  }
  if (element == nullptr) {
    argument.refuse("holds " + type_name + " values; give an array of floats, integers or bools");
  }
  return {array, element->type, dtype};
}

NumpyView view_of(nb::handle value, const Argument& argument) {
  if (PyObject_CheckBuffer(value.ptr()) != 0) {
    return view_array(value, argument);
  }
  if (nb::hasattr(value, "__dlpack__")) {
    return argument.is_output ? view_dlpack<>(value, argument) : view_dlpack<nb::ro>(value, argument);
  }
  // These may give a copy, which would not do for an output.
  if (!argument.is_output && (nb::hasattr(value, "__array__") || nb::hasattr(value, "__array_interface__"))) {
    return view_array(value, argument);
  }
  nb::raise_type_error("%s must be an array, such as a numpy.ndarray, not %s", argument.label().c_str(),
                       nb::inst_name(value).c_str());
}

}  // namespace

void ReleaseBuffer::operator()(Py_buffer* view) const {
  PyBuffer_Release(view);
  delete view;
}

Buffer contiguous_buffer(nb::handle object) {
  Buffer buffer = request_buffer(object, PyBUF_C_CONTIGUOUS);
  if (!buffer) {
    nb::raise_python_error();
  }
  return buffer;
}

BorrowedTensor borrow_input(nb::handle value, std::string_view name) {
  if (std::optional<BorrowedTensor> borrowed = borrow_as_it_is(value, PyBUF_SIMPLE)) {
    return std::move(*borrowed);
  }
  const NumpyView view = view_of(value, {.is_output = false, .name = name});
  const nb::object require = nb::module_::import_("numpy").attr("require");
  const nb::object dense = park_at_exit([&] { return require(view.array, view.native_dtype, "CA"); });
  return borrow(view.type, contiguous_buffer(dense));
}

BorrowedTensor borrow_output(nb::handle value, std::string_view name) {
  if (std::optional<BorrowedTensor> borrowed = borrow_as_it_is(value, PyBUF_WRITABLE)) {
    return std::move(*borrowed);
  }
  const Argument argument{.is_output = true, .name = name};
  const NumpyView view = view_of(value, argument);
  if (!nb::cast<bool>(view.array.attr("flags").attr("writeable"))) {
    argument.refuse("is read-only");
  }
  if (!nb::cast<bool>(view.array.attr("flags").attr("carray")) || !view.native_dtype.equal(view.array.attr("dtype"))) {
    argument.refuse("must be C-contiguous, aligned and in native byte order, for a run to write into it");
  }
  return borrow(view.type, contiguous_buffer(view.array));
}

void bind_arrays(nb::module_& module) {
  static std::array<PyType_Slot, 2> slots{{{Py_bf_getbuffer, reinterpret_cast<void*>(export_result)}, {0, nullptr}}};
  const nb::class_<ResultMemory> type(module, "_ResultMemory", nb::type_slots(slots.data()));
}

// A decoder returns some sixty arrays for each token. `numpy.ndarray(shape, dtype, buffer)` is the quickest way to make
// one without NumPy's headers, since it has no format to parse and no array to inspect.
nb::object to_numpy(const Tensor& tensor) {
  if (tensor.type() == DataType::BFloat16) {
    return to_numpy(tensor.cast(DataType::Float32));
  }
  if (is_narrow(tensor.type())) {
    return to_numpy(tensor.cast(widened_type(tensor.type())));
  }
  static nb::handle ndarray;  // These are guarded by the GIL, and never freed.
  static std::array<nb::handle, kDataTypes.size()> dtypes;
  nb::handle& dtype = dtypes[static_cast<size_t>(tensor.type())];
  if (!dtype.is_valid()) {
    const nb::module_ numpy = nb::module_::import_("numpy");
    ndarray = nb::getattr(numpy, "ndarray").release();
    dtype = numpy.attr("dtype")(std::string(to_string(tensor.type())).c_str()).release();
  }
  return ndarray(nb::tuple(list_of(tensor.shape())), dtype, ResultMemory{tensor});
}

}  // namespace tercel::python
