#include "formats/tflite/weight_ranges.h"

#include <algorithm>
#include <cstdint>

#include "formats/tflite/schema.h"

namespace tercel::tflite {
namespace {

/// Follows a flatbuffer's offsets by hand, since the generated accessors need all of it in memory, and verified. What
/// is absent, or outside the file, is at position 0 and has the value 0.
class UnverifiedTables {
 public:
  explicit UnverifiedTables(ModelFile& file) : file_(file) {}

  template <typename T>
  T number(size_t position) const {
    T value = 0;
    if (position != 0) {
      std::ranges::copy(file_.peek({position, sizeof value}), reinterpret_cast<std::byte*>(&value));
    }
    return value;
  }

  /// The table or vector that the offset at `position` points to.
  size_t follow(size_t position) const { return position + number<flatbuffers::uoffset_t>(position); }

  size_t root() const { return flatbuffers::ReadScalar<flatbuffers::uoffset_t>(file_.peek({0, 4}).data()); }

  size_t field(size_t table, flatbuffers::voffset_t slot) const {
    const size_t slots = table - static_cast<size_t>(number<flatbuffers::soffset_t>(table));
    const size_t offset =
        slot < number<flatbuffers::voffset_t>(slots) ? number<flatbuffers::voffset_t>(slots + slot) : 0;
    return offset != 0 ? table + offset : 0;
  }

  /// Where a vector's items start, and how many there are.
  FileRange vector(size_t table, flatbuffers::voffset_t slot) const {
    const size_t start = follow(field(table, slot));
    return {start + sizeof(flatbuffers::uoffset_t), number<flatbuffers::uoffset_t>(start)};
  }

 private:
  ModelFile& file_;
};

}  // namespace

std::vector<FileRange> find_weights(ModelFile& file) {
  const UnverifiedTables unverified(file);
  const auto [first, count] = unverified.vector(unverified.root(), schema::Model::VT_BUFFERS);
  const size_t end = std::min(first + count * sizeof(flatbuffers::uoffset_t), file.size());
  std::vector<FileRange> weights;
  for (size_t item = first; item < end; item += sizeof(flatbuffers::uoffset_t)) {
    const size_t buffer = unverified.follow(item);
    const FileRange appended{unverified.number<uint64_t>(unverified.field(buffer, schema::Buffer::VT_OFFSET)),
                             unverified.number<uint64_t>(unverified.field(buffer, schema::Buffer::VT_SIZE))};
    const FileRange bytes = appended.offset > 1 ? appended : unverified.vector(buffer, schema::Buffer::VT_DATA);
    if (bytes.size != 0) {
      weights.push_back(bytes);
    }
  }
  return weights;
}

}  // namespace tercel::tflite
