#pragma once

#include "graph/model_source.h"

namespace tercel {

/// Another source's model, with float32 in place of its quantized inputs and outputs.
class FloatIoSource final : public IModelSource {
 public:
  explicit FloatIoSource(const IModelSource& inner);

  const ModelDescription& description() const override { return description_; }
  std::vector<Value> import(Builder& builder, std::vector<Value> inputs) const override;
  void back_up(BackupScope scope) const override { inner_.back_up(scope); }
  Digest file_digest() const override { return inner_.file_digest(); }

 private:
  const IModelSource& inner_;
  ModelDescription description_;
};

}  // namespace tercel
