#include <algorithm>

#include "c_api/boundary.h"
#include "c_api/handles.h"

namespace tercel::c_api {
namespace {

DataType checked_type(TercelType type) {
  if (static_cast<size_t>(type) >= kDataTypes.size()) {
    refuse("the argument 'type' is {}, which is not a TercelType", type);
  }
  return static_cast<DataType>(type);
}

Shape checked_shape(const int64_t* extents, int rank) {
  if (rank < 0 || rank > static_cast<int>(kMaxRank)) {
    refuse("the argument 'rank' is {}, but must be from 0 to {}", rank, kMaxRank);
  }
  const Shape shape = rank == 0 ? Shape() : Shape(std::span(required(extents, "shape"), static_cast<size_t>(rank)));
  if (std::ranges::any_of(shape, [](int64_t extent) { return extent < 0; })) {
    refuse("the argument 'shape' is {}, but every extent must be given, and none negative", to_string(shape));
  }
  return shape;
}

template <typename Memory>
void borrow(TercelTensors* tensors, const char* name, DataType type, const Shape& shape, Memory* data, size_t size) {
  TensorMap& map = required(tensors, "tensors")->map;
  required(name, "name");
  // In 64 bits, since a size_t may not hold it.
  const uint64_t needed = static_cast<uint64_t>(element_count(shape)) * size_of(type);
  if (size < needed) {
    refuse("the argument 'size' is {}, but {} is {} {}, which needs {} bytes", size, quote(name), to_string(type),
           to_string(shape), needed);
  }
  map.set(name, Tensor::borrow(type, shape, needed == 0 ? data : required(data, "data")));
}

}  // namespace
}  // namespace tercel::c_api

using namespace tercel;
using namespace tercel::c_api;

TercelStatus tercel_tensors_create(TercelTensors** tensors) {
  return create(__func__, tensors, "tensors", [] { return TensorMap(); });
}

void tercel_tensors_free(TercelTensors* tensors) {
  delete tensors;
}

TercelStatus tercel_tensors_borrow(TercelTensors* tensors, const char* name, TercelType type, const int64_t* shape,
                                   int rank, void* data, size_t size) {
  return guard(__func__, [&] { borrow(tensors, name, checked_type(type), checked_shape(shape, rank), data, size); });
}

TercelStatus tercel_tensors_borrow_const(TercelTensors* tensors, const char* name, TercelType type,
                                         const int64_t* shape, int rank, const void* data, size_t size) {
  return guard(__func__, [&] { borrow(tensors, name, checked_type(type), checked_shape(shape, rank), data, size); });
}

TercelStatus tercel_tensors_get(const TercelTensors* tensors, const char* name, TercelType* type, const int64_t** shape,
                                int* rank, const void** data, size_t* size) {
  return guard(__func__, [&] {
    const Tensor& tensor = required(tensors, "tensors")->map.at(required(name, "name"));
    give(type, tensor.type());
    give(shape, tensor.shape().data());
    give(rank, tensor.shape().size());
    give(data, tensor.data());
    give(size, tensor.byte_size());
  });
}
