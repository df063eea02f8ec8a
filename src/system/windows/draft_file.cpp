#include "system/draft_file.h"

#include <algorithm>
#include <system_error>
#include <utility>

#include <windows.h>

namespace tercel {
namespace {

constexpr size_t kMostBytesPerDraftWrite = size_t{1} << 30;

void check_draft_call(bool has_succeeded) {
  if (!has_succeeded) {
    throw std::system_error(static_cast<int>(GetLastError()), std::system_category());
  }
}

HANDLE draft_handle(intptr_t descriptor) {
  return reinterpret_cast<HANDLE>(descriptor);
}

}  // namespace

DraftFile::DraftFile(std::filesystem::path path) : path_(std::move(path)) {
  const HANDLE file =
      CreateFileW(draft_.c_str(), GENERIC_WRITE, 0, nullptr, CREATE_NEW, FILE_ATTRIBUTE_NORMAL, nullptr);
  check_draft_call(file != INVALID_HANDLE_VALUE);
  descriptor_ = reinterpret_cast<intptr_t>(file);
  has_draft_name_ = true;
}

DraftFile::~DraftFile() {
  if (descriptor_ != -1) {
    CloseHandle(draft_handle(descriptor_));
  }
  if (has_draft_name_) {
    DeleteFileW(draft_.c_str());
  }
}

void DraftFile::append(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const auto wanted = static_cast<DWORD>(std::min(bytes.size(), kMostBytesPerDraftWrite));
    DWORD count = 0;
    check_draft_call(WriteFile(draft_handle(descriptor_), bytes.data(), wanted, &count, nullptr) != 0);
    bytes = bytes.subspan(count);
    size_ += count;
  }
}

void DraftFile::publish() {
  std::filesystem::path aside = draft_;
  aside += L".old";
  check_draft_call(FlushFileBuffers(draft_handle(descriptor_)) != 0);
  check_draft_call(CloseHandle(draft_handle(std::exchange(descriptor_, -1))) != 0);
  const auto move_into_place = [&] {
    return MoveFileExW(draft_.c_str(), path_.c_str(), MOVEFILE_REPLACE_EXISTING) != 0;
  };
  if (!move_into_place()) {
    // A file that is open cannot be replaced. It can be moved aside, and then goes when it is closed.
    if (MoveFileExW(path_.c_str(), aside.c_str(), 0) != 0) {
      DeleteFileW(aside.c_str());
    }
    check_draft_call(move_into_place());
  }
  has_draft_name_ = false;
}

}  // namespace tercel
