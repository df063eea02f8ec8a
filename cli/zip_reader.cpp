#include "zip_reader.h"

#include <algorithm>
#include <cstring>
#include <memory>

#include <zlib.h>

#include "npy.h"
#include "text.h"

// The offsets below are those of the records in PKWARE's .ZIP File Format Specification.
namespace tercel::cli {
namespace {

constexpr uint64_t kStored = 0;
constexpr uint64_t kDeflated = 8;

void require_intact(bool intact) {
  if (!intact) {
    refuse("the archive is truncated or damaged; save or copy it again");
  }
}

std::string_view slice(std::string_view bytes, uint64_t offset, uint64_t size) {
  require_intact(offset <= bytes.size() && size <= bytes.size() - offset);
  return bytes.substr(offset, size);
}

uint64_t number(std::string_view bytes, uint64_t offset, size_t size) {
  uint64_t value = 0;
  std::memcpy(&value, slice(bytes, offset, size).data(), size);
  return value;
}

/// The archive from a record's start on.
std::string_view record_at(std::string_view archive, uint64_t offset, std::string_view signature) {
  require_intact(slice(archive, offset, signature.size()) == signature);
  return archive.substr(offset);
}

struct Directory {
  uint64_t count;
  uint64_t offset;
};

Directory find_directory(std::string_view archive) {
  constexpr size_t kLocatorSize = 20;
  const size_t position = archive.rfind("PK\5\6");
  const std::string_view end = record_at(archive, position, "PK\5\6");
  if (position >= kLocatorSize && archive.substr(position - kLocatorSize).starts_with("PK\6\7")) {
    const std::string_view wide_end = record_at(archive, number(archive, position - kLocatorSize + 8, 8), "PK\6\6");
    return {.count = number(wide_end, 32, 8), .offset = number(wide_end, 48, 8)};
  }
  return {.count = number(end, 10, 2), .offset = number(end, 16, 4)};
}

/// Among an entry's extra fields, the one that holds those of its numbers that pass 32 bits.
std::string_view zip64_field(std::string_view extras) {
  while (extras.size() >= 4) {
    const std::string_view field = slice(extras, 4, number(extras, 2, 2));
    if (number(extras, 0, 2) == 1) {
      return field;
    }
    extras.remove_prefix(4 + field.size());
  }
  return {};
}

ZipMember read_entry(std::string_view archive, uint64_t& position) {
  const std::string_view entry = record_at(archive, position, "PK\1\2");
  const std::string_view name = slice(entry, 46, number(entry, 28, 2));
  const std::string_view extras = slice(entry, 46 + name.size(), number(entry, 30, 2));
  position += 46 + name.size() + extras.size() + number(entry, 32, 2);

  size_t widened = 0;
  const auto next_wide_number = [&](size_t offset) {
    const uint64_t narrow = number(entry, offset, 4);
    return narrow == UINT32_MAX ? number(zip64_field(extras), 8 * widened++, 8) : narrow;
  };
  const uint64_t size = next_wide_number(24);
  const uint64_t stored_size = next_wide_number(20);
  const std::string_view local = record_at(archive, next_wide_number(42), "PK\3\4");
  require_intact(slice(local, 30, number(local, 26, 2)) == name);
  return {.name = name,
          .stored = slice(local, 30 + name.size() + number(local, 28, 2), stored_size),
          .size = size,
          .method = number(entry, 10, 2),
          .checksum = number(entry, 16, 4)};
}

std::string inflate_up_to(std::string_view deflated, size_t size) {
  z_stream stream{};
  if (inflateInit2(&stream, -MAX_WBITS) != Z_OK) {
    throw std::bad_alloc();
  }
  const std::unique_ptr<z_stream, int (*)(z_stream*)> cleanup(&stream, inflateEnd);
  const ByteSource source = [&](char* buffer, size_t capacity) {
    const std::string_view unread = deflated.substr(stream.total_in, UINT32_MAX);
    stream.next_in = reinterpret_cast<const Bytef*>(unread.data());
    stream.avail_in = unread.size();
    stream.next_out = reinterpret_cast<Bytef*>(buffer);
    stream.avail_out = std::min<size_t>(capacity, UINT32_MAX);
    inflate(&stream, Z_NO_FLUSH);  // On an error the data ends early, which the size and checksum then show.
    return static_cast<size_t>(reinterpret_cast<char*>(stream.next_out) - buffer);
  };
  return read_up_to(source, size);
}

}  // namespace

std::vector<ZipMember> list_members(std::string_view archive) {
  Directory directory = find_directory(archive);
  std::vector<ZipMember> members;
  uint64_t stored_bytes = 0;
  while (members.size() < directory.count) {
    members.push_back(read_entry(archive, directory.offset));
    // Members that share their bytes could make a small archive fill any memory.
    stored_bytes += members.back().stored.size();
    require_intact(stored_bytes <= archive.size());
  }
  return members;
}

std::string extract(const ZipMember& member) {
  if (member.method != kStored && member.method != kDeflated) {
    refuse("it is compressed by zip method " + std::to_string(member.method) +
           "; write it with numpy.savez or numpy.savez_compressed");
  }
  std::string bytes = member.method == kStored ? std::string(member.stored) : inflate_up_to(member.stored, member.size);
  require_intact(bytes.size() == member.size &&
                 crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()) == member.checksum);
  return bytes;
}

}  // namespace tercel::cli
