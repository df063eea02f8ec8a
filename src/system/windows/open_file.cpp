#include "system/open_file.h"

#include <algorithm>
#include <array>
#include <string>

#include <windows.h>
#include <winioctl.h>

#include "system/windows/last_error.h"
#include "tercel/error.h"

namespace tercel {
namespace {

// One call's count has 32 bits.
constexpr size_t kLongestTransfer = size_t{1} << 30;

[[noreturn]] void fail_with_last_error() {
  throw Error(ErrorKind::File, "cannot read the file: " + last_error_text());
}

OVERLAPPED position_at(size_t offset) {
  OVERLAPPED position{};
  position.Offset = static_cast<DWORD>(offset);
  position.OffsetHigh = static_cast<DWORD>(offset >> 32);
  return position;
}

std::array<wchar_t, MAX_PATH + 1> temporary_folder() {
  std::array<wchar_t, MAX_PATH + 1> folder{};
  GetTempPathW(folder.size(), folder.data());
  return folder;
}

}  // namespace

OpenFile::OpenFile(Descriptor descriptor) : descriptor_(descriptor), identity_(identity()) {}

// Others may still write, replace or delete it, as on the other systems. With backup semantics a folder opens too, so
// that `size` can say what it is.
OpenFile::OpenFile(const std::filesystem::path& path)
    : descriptor_(CreateFileW(path.c_str(), GENERIC_READ, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE,
                              nullptr, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS, nullptr)) {
  if (descriptor_ == INVALID_HANDLE_VALUE) {
    fail_with_last_error();
  }
  identity_ = identity();
}

OpenFile::~OpenFile() {
  CloseHandle(descriptor_);
}

std::unique_ptr<OpenFile> OpenFile::temporary() {
  std::array<wchar_t, MAX_PATH + 1> path{};
  if (GetTempFileNameW(temporary_folder().data(), L"trc", 0, path.data()) == 0) {
    return nullptr;
  }
  HANDLE handle = CreateFileW(path.data(), GENERIC_READ | GENERIC_WRITE, 0, nullptr, OPEN_EXISTING,
                              FILE_FLAG_DELETE_ON_CLOSE, nullptr);
  if (handle == INVALID_HANDLE_VALUE) {
    DeleteFileW(path.data());
    return nullptr;
  }
  std::unique_ptr<OpenFile> file(new OpenFile(handle));
  DWORD unused = 0;  // NTFS would fill the gaps between written ranges with zeros.
  DeviceIoControl(handle, FSCTL_SET_SPARSE, nullptr, 0, nullptr, 0, &unused, nullptr);
  return file->has_room(0, 1) ? std::move(file) : nullptr;
}

bool OpenFile::are_few() {
  return true;  // A process may have millions of handles.
}

// No program closes handles that are not its own, so this need not tell files apart.
OpenFile::Identity OpenFile::identity() const {
  return Identity::value_type();
}

size_t OpenFile::size() const {
  if (GetFileType(descriptor_) != FILE_TYPE_DISK) {
    throw Error(ErrorKind::File, "this is a pipe or device, and a regular file is needed");
  }
  BY_HANDLE_FILE_INFORMATION status{};
  if (GetFileInformationByHandle(descriptor_, &status) == FALSE) {
    fail_with_last_error();
  }
  if ((status.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) != 0) {
    throw Error(ErrorKind::File, "this is a folder, and a regular file is needed");
  }
  return size_t{status.nFileSizeHigh} << 32 | status.nFileSizeLow;
}

bool OpenFile::read(size_t offset, std::span<std::byte> target) const {
  for (size_t done = 0; done < target.size();) {
    OVERLAPPED position = position_at(offset + done);
    DWORD count = 0;
    const auto wanted = static_cast<DWORD>(std::min(target.size() - done, kLongestTransfer));
    if (ReadFile(descriptor_, target.data() + done, wanted, &count, &position) == FALSE &&
        GetLastError() != ERROR_HANDLE_EOF) {
      fail_with_last_error();
    }
    if (count == 0) {
      return false;
    }
    done += count;
  }
  return true;
}

bool OpenFile::has_room(size_t /*offset*/, size_t bytes) const {
  ULARGE_INTEGER available{};
  return GetDiskFreeSpaceExW(temporary_folder().data(), &available, nullptr, nullptr) != FALSE &&
         bytes + kSpareDiskBytes <= available.QuadPart;
}

bool OpenFile::write(size_t offset, std::span<const std::byte> bytes) const {
  OVERLAPPED position = position_at(offset);
  DWORD count = 0;
  const auto wanted = static_cast<DWORD>(std::min(bytes.size(), kLongestTransfer));
  return has_room(offset, bytes.size()) && WriteFile(descriptor_, bytes.data(), wanted, &count, &position) != FALSE &&
         count == bytes.size();
}

// The blocks are allocated as the mapping grows the file, unless it is sparse. A full disk would then show as a crash.
std::shared_ptr<std::byte> OpenFile::map(size_t bytes) const {
  FILE_SET_SPARSE_BUFFER dense{.SetSparse = FALSE};
  DWORD unused = 0;
  DeviceIoControl(descriptor_, FSCTL_SET_SPARSE, &dense, sizeof dense, nullptr, 0, &unused, nullptr);
  HANDLE mapping = has_room(0, bytes)
                       ? CreateFileMappingW(descriptor_, nullptr, PAGE_READWRITE, static_cast<DWORD>(bytes >> 32),
                                            static_cast<DWORD>(bytes), nullptr)
                       : nullptr;
  if (mapping == nullptr) {
    return nullptr;
  }
  void* view = MapViewOfFile(mapping, FILE_MAP_WRITE, 0, 0, bytes);
  CloseHandle(mapping);
  return view != nullptr ? std::shared_ptr<std::byte>(static_cast<std::byte*>(view), UnmapViewOfFile) : nullptr;
}

}  // namespace tercel
