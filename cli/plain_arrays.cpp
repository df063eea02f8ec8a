#include "plain_arrays.h"

#include <algorithm>
#include <string>

#include "text.h"

namespace tercel::cli {
namespace {

void add_plain_arrays(const std::string& name, const Tensor& tensor, TensorMap& arrays);

/// The maps that a model gives all have the same keys.
void add_rows_of_maps(const std::string& name, std::span<const Tensor> maps, TensorMap& arrays) {
  const Tensor rows(maps[0].mapped().type(), {std::ssize(maps), maps[0].shape()[0]});
  auto* next = static_cast<char*>(rows.mutable_data());
  for (const Tensor& map : maps) {
    next = std::copy_n(static_cast<const char*>(map.mapped().data()), map.mapped().byte_size(), next);
  }
  add_plain_arrays(name, rows, arrays);
  add_plain_arrays(name + ".keys", maps[0].keys(), arrays);
}

void add_plain_arrays(const std::string& name, const Tensor& tensor, TensorMap& arrays) {
  if (tensor.type() == DataType::Map) {
    add_plain_arrays(name, tensor.mapped(), arrays);
    return add_plain_arrays(name + ".keys", tensor.keys(), arrays);
  }
  if (tensor.type() == DataType::Sequence) {
    const std::span<const Tensor> items = tensor.items();
    if (!items.empty() && items[0].type() == DataType::Map) {
      return add_rows_of_maps(name, items, arrays);
    }
    for (size_t index = 0; index < items.size(); ++index) {
      add_plain_arrays(name + "." + std::to_string(index), items[index], arrays);
    }
    return;
  }
  if (arrays.find(name) != nullptr) {
    refuse("a part of one output and another output would both be named " + quote(name));
  }
  arrays.set(name, is_narrow(tensor.type()) ? tensor.cast(widened_type(tensor.type())) : tensor);
}

}  // namespace

TensorMap plain_arrays(const TensorMap& outputs) {
  TensorMap arrays;
  for (const auto& [name, tensor] : outputs) {
    add_plain_arrays(name, tensor, arrays);
  }
  return arrays;
}

}  // namespace tercel::cli
