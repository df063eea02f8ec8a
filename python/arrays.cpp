#include "arrays.h"

#include <algorithm>
#include <array>
#include <optional>
#include <string>

#include <nanobind/ndarray.h>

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

BorrowedTensor borrow(DataType type, Buffer memory) {
  const Shape shape(memory->shape, memory->shape + memory->ndim);
  Tensor tensor = Tensor::borrow(type, shape, static_cast<const void*>(memory->buf));
  return {std::move(tensor), std::move(memory)};
}

/// The usual case, which runs no Python code.
std::optional<BorrowedTensor> borrow_as_it_is(nb::handle value) {
  Buffer memory = request_buffer(value, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT);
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

BorrowedTensor borrow_through_numpy(nb::handle value, std::string_view name) {
  const nb::module_ numpy = nb::module_::import_("numpy");
  const nb::object array = numpy.attr("asarray")(value);
  nb::object dtype = array.attr("dtype").attr("newbyteorder")("=");
  if (dtype.attr("type").is(numpy.attr("longdouble"))) {
    dtype = numpy.attr("dtype")("float64");
  }
  const std::string type_name = nb::str(dtype.attr("name")).c_str();
  const ElementType* element =
      find_element_type([&](const ElementType& candidate) { return to_string(candidate.type) == type_name; });
  if (element == nullptr) {
    throw Error(ErrorKind::InvalidArgument, "input '" + printable(name) + "' holds " + type_name +
                                                " values; give an array of floats, integers or bools");
  }
  return borrow(element->type, contiguous_buffer(numpy.attr("require")(array, dtype, "CA")));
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

BorrowedTensor tensor_from_python(nb::handle value, std::string_view name) {
  std::optional<BorrowedTensor> borrowed = borrow_as_it_is(value);
  return borrowed ? std::move(*borrowed) : borrow_through_numpy(value, name);
}

nb::object to_numpy(const Tensor& tensor) {
  if (tensor.type() == DataType::BFloat16) {
    return to_numpy(tensor.cast(DataType::Float32));
  }
  const Code code = find_element_type([&](const ElementType& element) { return element.type == tensor.type(); })->code;
  const nb::dlpack::dtype dtype{static_cast<uint8_t>(code), static_cast<uint8_t>(8 * size_of(tensor.type())), 1};
  const PerAxis<size_t> shape(tensor.shape().begin(), tensor.shape().end());
  const nb::capsule owner(new Tensor(tensor), [](void* held) noexcept { delete static_cast<Tensor*>(held); });
  return nb::ndarray<nb::numpy>(tensor.mutable_data(), shape.size(), shape.data(), owner, nullptr, dtype).cast();
}

}  // namespace tercel::python
