#pragma once

// Null-safe and range-checked access to the flatbuffer, over the generated accessors.

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/model_file.h"
#include "formats/tflite/schema.h"

namespace tercel::tflite {

// The accessors return null for a vector or string that the file leaves out. These return an empty one.

template <typename T>
std::span<const T> view(const flatbuffers::Vector<T>* values) {
  return values == nullptr ? std::span<const T>() : std::span(values->data(), values->size());
}

/// A copy, since writers may align such a list to only 4 bytes.
std::vector<int64_t> copy_of(const flatbuffers::Vector<int64_t>* values);

inline std::string_view view(const flatbuffers::String* string) {
  return string == nullptr ? std::string_view() : std::string_view(string->c_str(), string->size());
}

template <typename Table>
using Tables = flatbuffers::Vector<flatbuffers::Offset<Table>>;

template <typename Table>
const Tables<Table>& tables(const Tables<Table>* list) {
  static constexpr flatbuffers::uoffset_t kNoElements = 0;
  return list == nullptr ? *reinterpret_cast<const Tables<Table>*>(&kNoElements) : *list;
}

/// The table, or one in which every field has its default.
template <typename Table>
const Table& or_defaults(const Table* table) {
  // A vtable with no fields, and then a table that points back to it.
  alignas(4) static constexpr uint8_t kEmpty[] = {4, 0, 4, 0, 4, 0, 0, 0};
  return table == nullptr ? *reinterpret_cast<const Table*>(kEmpty + 4) : *table;
}

/// Bounds the work of parsing by the file's size. Any number of tables can point to one list or string, so a small file
/// could otherwise take quadratic time and memory to read.
class ReadBudget {
 public:
  explicit ReadBudget(const ModelFile& file) : left_(4 * file.size()) {}

  /// Throws once the elements read far outnumber the file's bytes.
  void spend(size_t elements);

  std::string copy(std::string_view original) {
    spend(original.size());
    return std::string(original);
  }

 private:
  size_t left_;
};

/// Throws unless `index` names one of `count` things.
size_t checked_index(int64_t index, size_t count, std::string_view thing);

/// Bytes that lie within the flatbuffer or, as in models of over 2 GB, at `offset` in the file.
FileRange stored_range(const ModelFile& file, const flatbuffers::Vector<uint8_t>* within, uint64_t offset,
                       uint64_t size);

FileRange buffer_range(const ModelFile& file, const schema::Model& model, uint32_t index);

}  // namespace tercel::tflite
