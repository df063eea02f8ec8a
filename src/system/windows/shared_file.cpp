// The file stays open without FILE_SHARE_WRITE, so Windows refuses to let anyone write to it or truncate it.

#include "system/shared_file.h"

#include <windows.h>

namespace tercel {

struct SharedFile::State {
  HANDLE file = INVALID_HANDLE_VALUE;
};

SharedFile::SharedFile() : state_(std::make_unique<State>()) {}

std::unique_ptr<SharedFile> SharedFile::map(const std::filesystem::path& path) {
  std::unique_ptr<SharedFile> shared(new SharedFile());
  HANDLE& file = shared->state_->file;
  file = CreateFileW(path.c_str(), GENERIC_READ, FILE_SHARE_READ | FILE_SHARE_DELETE, nullptr, OPEN_EXISTING,
                     FILE_ATTRIBUTE_NORMAL, nullptr);
  LARGE_INTEGER size{};
  if (file == INVALID_HANDLE_VALUE || GetFileSizeEx(file, &size) == 0) {
    return nullptr;
  }
  // A lost connection would make reading a page fatal.
  FILE_REMOTE_PROTOCOL_INFO remote{};
  if (GetFileInformationByHandleEx(file, FileRemoteProtocolInfo, &remote, sizeof remote) != 0) {
    return nullptr;
  }
  const HANDLE section = CreateFileMappingW(file, nullptr, PAGE_READONLY, 0, 0, nullptr);
  if (section == nullptr) {
    return nullptr;
  }
  void* start = MapViewOfFile(section, FILE_MAP_READ, 0, 0, 0);
  CloseHandle(section);
  if (start == nullptr) {
    return nullptr;
  }
  shared->bytes_ = {static_cast<std::byte*>(start), static_cast<size_t>(size.QuadPart)};
  return shared;
}

SharedFile::~SharedFile() {
  if (!bytes_.empty()) {
    UnmapViewOfFile(bytes_.data());
  }
  if (state_->file != INVALID_HANDLE_VALUE) {
    CloseHandle(state_->file);
  }
}

}  // namespace tercel
