#include "formats/tflite/file_views.h"

#include <algorithm>

#include "core/errors.h"

namespace tercel::tflite {

std::vector<int64_t> copy_of(const flatbuffers::Vector<int64_t>* values) {
  std::vector<int64_t> copy(view(values).size());
  std::ranges::copy(std::as_bytes(view(values)), reinterpret_cast<std::byte*>(copy.data()));
  return copy;
}

void ReadBudget::spend(size_t elements) {
  if (elements > left_) {
    invalid("the file is damaged: its tables refer to far more data than it holds");
  }
  left_ -= elements;
}

size_t checked_index(int64_t index, size_t count, std::string_view thing) {
  if (index < 0 || static_cast<size_t>(index) >= count) {
    invalid("there is no {} {}: the file has {}", thing, index, count);
  }
  return static_cast<size_t>(index);
}

FileRange stored_range(const ModelFile& file, const flatbuffers::Vector<uint8_t>* within, uint64_t offset,
                       uint64_t size) {
  // Writers reserve the field with an offset of 1, and leave it so where there is nothing to store.
  if (offset <= 1) {
    return file.range_of(std::as_bytes(view(within)));
  }
  if (offset > file.size() || size > file.size() - offset) {
    invalid("the file is truncated: it has {} bytes, but should hold {} at offset {}", file.size(), size, offset);
  }
  return {offset, size};
}

FileRange buffer_range(const ModelFile& file, const schema::Model& model, uint32_t index) {
  const auto& buffers = tables(model.buffers());
  if (index == 0 && buffers.size() == 0) {
    return {};
  }
  const schema::Buffer& buffer = *buffers[checked_index(index, buffers.size(), "buffer")];
  return stored_range(file, buffer.data(), buffer.offset(), buffer.size());
}

}  // namespace tercel::tflite
