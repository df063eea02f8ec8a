#pragma once

#include <memory>
#include <vector>

#include "core/model_file.h"
#include "graph/model_source.h"

namespace tercel {

/// The model in a file of any format.
class FileSource final : public IModelSource {
 public:
  /// Tells the format from the content.
  static std::unique_ptr<FileSource> parse(const std::shared_ptr<ModelFile>& file,
                                           const std::vector<CustomOperator>& operators);

  FileSource(std::shared_ptr<const ModelFile> file, std::unique_ptr<IModelSource> parsed);

  const ModelDescription& description() const override { return parsed_->description(); }
  std::vector<Value> import(Builder& builder, std::vector<Value> inputs) const override;
  std::vector<GrowingValue> import_growing(Builder& builder, std::vector<GrowingValue> inputs, const LengthRange& range,
                                           const Value& length) const override;
  std::unique_ptr<IModelSource> signature(size_t index) const override;
  void back_up(BackupScope scope) const override { file_->back_up(scope); }
  Digest file_digest() const override { return file_->digest(); }
  const std::shared_ptr<const ModelFile>& file() const { return file_; }

 private:
  std::shared_ptr<const ModelFile> file_;
  std::unique_ptr<IModelSource> parsed_;
};

}  // namespace tercel
