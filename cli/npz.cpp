#include "npz.h"

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <limits>
#include <memory>

#include <minizip/zip.h>

#include "npy.h"
#include "text.h"
#include "zip_reader.h"

namespace tercel::cli {
namespace {

constexpr std::string_view kSuffix = ".npy";
/// Each is looked for among those before it.
constexpr size_t kMostArrays = size_t{1} << 14;
constexpr size_t kLongestName = std::numeric_limits<uint16_t>::max();

/// minizip counts the bytes of one call in an int.
constexpr size_t kLargestTransfer = 1 << 30;

Tensor read_member(const ZipMember& member) {
  const std::string contents = extract(member);
  if (!contents.starts_with(kNpyMagic)) {
    refuse("it is not a NumPy array; write the archive with numpy.savez");
  }
  size_t position = kNpyMagic.size();
  return read_npy([&](char* buffer, size_t capacity) {
    const size_t count = contents.copy(buffer, capacity, position);
    position += count;
    return count;
  });
}

bool write_member(zipFile archive, const NamedTensor& array) {
  // Readers decode the names as UTF-8, and refuse the whole archive if one is not.
  const std::string name = printable(array.name) + std::string(kSuffix);
  if (name.size() > kLongestName) {
    errno = ENAMETOOLONG;
    return false;
  }
  constexpr uLong kUtf8Names = 1 << 11;
  const zip_fileinfo info{.tmz_date = {.tm_mday = 1, .tm_year = 1980}};  // Equal outputs give equal files.
  bool written = zipOpenNewFileInZip4_64(archive, name.c_str(), &info, nullptr, 0, nullptr, 0, nullptr, /*method=*/0,
                                         /*level=*/0, /*raw=*/0, 0, 0, 0, nullptr, 0, 0, kUtf8Names,
                                         /*zip64=*/array.tensor.byte_size() > kLargestTransfer) == ZIP_OK;
  write_npy(
      [&](std::string_view bytes) {
        for (size_t offset = 0; written && offset < bytes.size(); offset += kLargestTransfer) {
          const std::string_view piece = bytes.substr(offset, kLargestTransfer);
          written = zipWriteInFileInZip(archive, piece.data(), piece.size()) == ZIP_OK;
        }
      },
      array.tensor);
  return written && zipCloseFileInZip(archive) == ZIP_OK;
}

int close_written(zipFile archive) {
  return zipClose(archive, nullptr);
}

}  // namespace

TensorMap read_npz(std::string_view archive) {
  const std::vector<ZipMember> members = list_members(archive);
  if (members.size() > kMostArrays) {
    refuse("it holds " + std::to_string(members.size()) + " arrays, but the limit is " + std::to_string(kMostArrays));
  }
  TensorMap arrays;
  for (const ZipMember& member : members) {
    std::string_view name = member.name;
    name.remove_suffix(name.ends_with(kSuffix) ? kSuffix.size() : 0);
    arrays.set(name, at_place("array " + quote(name), [&] { return read_member(member); }));
  }
  return arrays;
}

bool write_npz(const std::filesystem::path& path, const TensorMap& arrays) {
  std::unique_ptr<void, int (*)(zipFile)> archive(zipOpen64(path.c_str(), APPEND_STATUS_CREATE), close_written);
  return archive != nullptr &&
         std::all_of(arrays.begin(), arrays.end(),
                     [&](const NamedTensor& array) { return write_member(archive.get(), array); }) &&
         close_written(archive.release()) == ZIP_OK;
}

}  // namespace tercel::cli
