#pragma once

#include <cstddef>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <utility>

#include "core/mapped_file.h"

namespace tercel::onnx {

struct FilePart {
  std::shared_ptr<const MappedFile> file;
  std::span<const std::byte> bytes;
};

/// Where a tensor says that its values are, in the file's own words.
struct ExternalReference {
  std::string_view location;
  std::optional<std::string_view> offset;
  std::optional<std::string_view> length;
};

/// Maps the data files that lie beside a model, each once, and no file that lies elsewhere.
class ExternalData {
 public:
  /// The path is empty for a model that came from memory.
  explicit ExternalData(std::filesystem::path model_path) : model_path_(std::move(model_path)) {}

  /// The `size` bytes of a tensor.
  FilePart find(const ExternalReference& reference, size_t size);

 private:
  std::filesystem::path real_path(std::string_view location) const;
  std::shared_ptr<const MappedFile> open(std::string_view location);

  std::filesystem::path model_path_;
  std::map<std::string_view, std::shared_ptr<const MappedFile>> files_;
};

}  // namespace tercel::onnx
