#include <algorithm>

#include "c_api/boundary.h"
#include "c_api/handles.h"

namespace tercel::c_api {
namespace {

DataType checked_type(TercelType type) {
  if (static_cast<size_t>(type) >= kDataTypes.size() + kEdgeTypes.size()) {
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
    give(data, size_of(tensor.type()) != 0 ? tensor.data() : nullptr);
    give(size, tensor.byte_size());
  });
}

TercelStatus tercel_tensors_name(const TercelTensors* tensors, size_t index, const char** name) {
  return guard(__func__, [&] {
    const TensorMap& map = required(tensors, "tensors")->map;
    *required(name, "name") = index < map.size() ? map[index].name.c_str() : nullptr;
  });
}

TercelStatus tercel_tensors_set_strings(TercelTensors* tensors, const char* name, const int64_t* shape, int rank,
                                        const char* const* strings, const size_t* sizes) {
  return guard(__func__, [&] {
    const Shape extents = checked_shape(shape, rank);
    std::vector<std::string> copies;
    for (int64_t index = 0; index < element_count(extents); ++index) {
      const char* string = required(required(strings, "strings")[index], "strings[index]");
      copies.emplace_back(sizes != nullptr ? std::string_view(string, sizes[index]) : string);
    }
    required(tensors, "tensors")->map.set(required(name, "name"), Tensor::of_strings(extents, std::move(copies)));
  });
}

TercelStatus tercel_tensors_get_string(const TercelTensors* tensors, const char* name, size_t index,
                                       const char** string, size_t* size) {
  return guard(__func__, [&] {
    const std::span<const std::string> strings = required(tensors, "tensors")->map.at(required(name, "name")).strings();
    if (index >= strings.size()) {
      refuse("the argument 'index' is {}, but must be below {}", index, strings.size());
    }
    *required(string, "string") = strings[index].c_str();
    give(size, strings[index].size());
  });
}

TercelStatus tercel_tensors_set_parts(TercelTensors* tensors, const char* name, TercelType type,
                                      const TercelTensors* parts) {
  return guard(__func__, [&] {
    const TensorMap& given = required(parts, "parts")->map;
    if (type != TERCEL_SEQUENCE && type != TERCEL_MAP) {
      refuse("the argument 'type' is {}, but must be TERCEL_SEQUENCE or TERCEL_MAP", type);
    }
    std::vector<Tensor> items;
    std::ranges::transform(given, std::back_inserter(items), &NamedTensor::tensor);
    const Tensor whole = type == TERCEL_MAP ? Tensor::of_pairs(given.at("keys"), given.at("values"))
                                            : Tensor::of_items(std::move(items));
    required(tensors, "tensors")->map.set(required(name, "name"), whole);
  });
}

TercelStatus tercel_tensors_get_parts(const TercelTensors* tensors, const char* name, TercelTensors** parts) {
  return create(__func__, parts, "parts", [&] {
    const Tensor& whole = required(tensors, "tensors")->map.at(required(name, "name"));
    if (whole.type() == DataType::Map) {
      return TensorMap{{"keys", whole.keys()}, {"values", whole.mapped()}};
    }
    TensorMap items;
    for (const Tensor& item : whole.items()) {
      items.set(std::to_string(items.size()), item);
    }
    return items;
  });
}
