#pragma once

#include <cstddef>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string_view>

#include "core/model_file.h"

namespace tercel::onnx {

struct FilePart {
  std::shared_ptr<const ModelFile> file;
  FileRange range;
};

/// A tensor's `external_data` entries, as the strings that the file gives.
struct ExternalReference {
  std::string_view location;
  std::optional<std::string_view> offset;
  std::optional<std::string_view> length;
};

/// Opens the data files that lie beside a model, each once, and no file that lies elsewhere.
class ExternalData {
 public:
  explicit ExternalData(const ModelFile& model) : model_(model) {}

  /// The `size` bytes of a tensor.
  FilePart find(const ExternalReference& reference, size_t size);

 private:
  std::filesystem::path real_path(std::string_view location) const;
  std::shared_ptr<const ModelFile> open(std::string_view location);

  const ModelFile& model_;
  std::map<std::string_view, std::shared_ptr<const ModelFile>> files_;
  std::map<std::filesystem::path, std::shared_ptr<const ModelFile>> files_by_real_path_;
};

}  // namespace tercel::onnx
