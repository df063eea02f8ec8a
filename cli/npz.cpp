#include "npz.h"

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <limits>
#include <memory>

#include <minizip/unzip.h>
#include <minizip/zip.h>

#include "npy.h"
#include "text.h"

namespace tercel::cli {
namespace {

constexpr std::string_view kSuffix = ".npy";
constexpr size_t kLongestName = std::numeric_limits<uint16_t>::max();

/// minizip counts the bytes of one call in an int.
constexpr size_t kLargestTransfer = 1 << 30;

using Archive = std::unique_ptr<void, int (*)(void*)>;

void require_intact(bool intact, const std::string& place) {
  if (!intact) {
    throw Error(ErrorKind::File, place + ": the .npz archive is truncated or damaged; save or copy it again");
  }
}

std::string current_name(unzFile archive, const std::string& place) {
  std::string name(kLongestName, '\0');
  unz_file_info64 info{};
  require_intact(unzGetCurrentFileInfo64(archive, &info, name.data(), name.size(), nullptr, 0, nullptr, 0) == UNZ_OK,
                 place);
  name.resize(info.size_filename);
  if (name.ends_with(kSuffix)) {
    name.resize(name.size() - kSuffix.size());
  }
  return name;
}

Tensor read_current(unzFile archive, const std::string& place) {
  require_intact(unzOpenCurrentFile(archive) == UNZ_OK, place);
  const ByteSource source = [&](char* buffer, size_t capacity) {
    const int count = unzReadCurrentFile(archive, buffer, std::min(capacity, kLargestTransfer));
    require_intact(count >= 0, place);
    return static_cast<size_t>(count);
  };
  if (read_up_to(source, kNpyMagic.size()) != kNpyMagic) {
    refuse(place + ": it is not a NumPy array; write the archive with numpy.savez");
  }
  Tensor tensor = read_npy(source, place);
  // Closing compares the checksum, but only of a member that was read to its end.
  require_intact(unzeof(archive) == 1 && unzCloseCurrentFile(archive) == UNZ_OK, place);
  return tensor;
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

TensorMap read_npz(const std::filesystem::path& path) {
  const Archive archive(unzOpen64(path.c_str()), unzClose);
  require_intact(archive != nullptr, path);
  TensorMap arrays;
  int status = unzGoToFirstFile(archive.get());
  for (; status == UNZ_OK; status = unzGoToNextFile(archive.get())) {
    const std::string name = current_name(archive.get(), path);
    arrays.set(name, read_current(archive.get(), path.string() + ": array " + quote(name)));
  }
  require_intact(status == UNZ_END_OF_LIST_OF_FILE, path);
  return arrays;
}

bool write_npz(const std::filesystem::path& path, const TensorMap& arrays) {
  Archive archive(zipOpen64(path.c_str(), APPEND_STATUS_CREATE), close_written);
  return archive != nullptr &&
         std::all_of(arrays.begin(), arrays.end(),
                     [&](const NamedTensor& array) { return write_member(archive.get(), array); }) &&
         close_written(archive.release()) == ZIP_OK;
}

}  // namespace tercel::cli
