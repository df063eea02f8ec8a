#pragma once

#include <memory>
#include <vector>

#include "core/mapped_file.h"
#include "graph/model_source.h"

namespace tercel {

/// The model in a file of any format. Its importer reads the mapped file again for each new plan, so every call throws
/// if that has been written to.
class FileSource final : public IModelSource {
 public:
  /// Tells the format from the content.
  static std::unique_ptr<FileSource> parse(const std::shared_ptr<const MappedFile>& file,
                                           const std::vector<CustomOperator>& operators);

  FileSource(std::shared_ptr<const MappedFile> file, std::unique_ptr<IModelSource> parsed);

  const ModelDescription& description() const override { return parsed_->description(); }
  std::vector<Value> import(Builder& builder, std::vector<Value> inputs) const override;
  std::unique_ptr<IModelSource> signature(size_t index) const override;
  const std::shared_ptr<const MappedFile>& file() const;

 private:
  std::shared_ptr<const MappedFile> file_;
  std::unique_ptr<IModelSource> parsed_;
};

}  // namespace tercel
