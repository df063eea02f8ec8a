#include "formats/onnx/external_data.h"

#include <algorithm>
#include <charconv>
#include <cstring>

#include "core/errors.h"
#include "system/paths.h"

namespace tercel::onnx {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kLfsPointerStart = "version https://git-lfs";

size_t parse_byte_count(std::string_view digits, std::string_view key, std::string_view location) {
  size_t count = 0;
  const char* last = digits.data() + digits.size();
  const auto [end, error] = std::from_chars(std::to_address(digits.begin()), last, count);
  if (error != std::errc() || end != last) {
    invalid("its {} in {} is {}, but must be a count of bytes", key, quote(location), quote(digits));
  }
  return count;
}

/// On Windows a root may name another machine, which the system would call before the path could be checked.
bool is_relative_path(std::string_view location) {
  try {
    return !path_from_utf8(location).has_root_path();
  } catch (const fs::filesystem_error&) {
    return false;  // It is not UTF-8, and so names no file there.
  }
}

bool lies_under(const fs::path& path, const fs::path& folder) {
  return std::mismatch(folder.begin(), folder.end(), path.begin(), path.end()).first == folder.end();
}

[[noreturn]] void refuse_unreadable(ErrorKind kind, std::string_view location, std::string_view reason) {
  fail(kind, "its values are in {}, which must be in the model's folder: {}", quote(location), reason);
}

}  // namespace

FilePart ExternalData::find(const ExternalReference& reference, size_t size) {
  const std::string_view location = reference.location;
  const size_t offset = parse_byte_count(reference.offset.value_or("0"), "offset", location);
  // Some writers give a length of 0 to mean the tensor's own.
  const size_t length = parse_byte_count(reference.length.value_or("0"), "length", location);
  if (length != 0 && length != size) {
    invalid("its length in {} is {} bytes, but its type and shape need {}", quote(location), length, size);
  }
  const std::shared_ptr<const ModelFile> file = open(location);
  if (offset > file->size() || size > file->size() - offset) {
    invalid("it needs {} bytes at offset {} of {}, which has only {}; that file is truncated or is another model's",
            size, offset, quote(location), file->size());
  }
  return {file, {offset, size}};
}

fs::path ExternalData::real_path(std::string_view location) const {
  if (model_.path().empty()) {
    invalid("its values are in the file {}, which a model given as bytes cannot reach; load the model by its path",
            quote(location));
  }
  if (location.empty() || location.find('\0') != std::string_view::npos || !is_relative_path(location)) {
    invalid("its values are said to be in {}, but that must be a path relative to the model's folder", quote(location));
  }
  try {
    const fs::path folder = fs::canonical(fs::absolute(model_.path()).parent_path());
    fs::path path = fs::canonical(folder / path_from_utf8(location));
    // In Hugging Face's cache, the model and its data are both links into one other folder.
    if (!lies_under(path, folder) && !lies_under(path, fs::canonical(model_.path()).parent_path())) {
      invalid("its values are in {}, which leads outside the model's folder; keep the data beside the model",
              quote(location));
    }
    return path;
  } catch (const fs::filesystem_error& error) {
    refuse_unreadable(ErrorKind::File, location, error.code().message());
  }
}

std::shared_ptr<const ModelFile> ExternalData::open(std::string_view location) {
  std::shared_ptr<const ModelFile>& file = files_[location];
  if (!file) {
    const fs::path path = real_path(location);
    std::shared_ptr<const ModelFile>& known = files_by_real_path_[path];
    try {
      file = known = known ? known : model_.open_external_data(path);
    } catch (const Error& error) {
      refuse_unreadable(error.kind(), location, error.what());
    }
    if (file->size() >= kLfsPointerStart.size() && std::memcmp(file->read({0, kLfsPointerStart.size()}).get(),
                                                               kLfsPointerStart.data(), kLfsPointerStart.size()) == 0) {
      invalid("its values are in {}, which is a Git LFS pointer, not the data itself; fetch it with 'git lfs pull'",
              quote(location));
    }
  }
  return file;
}

}  // namespace tercel::onnx
