#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "graph/model_source.h"

namespace tercel {

/// One call of a ModelBuilder. The results of all calls are numbered in order.
struct RecordedCall {
  using Build = std::function<std::vector<Value>(Builder&, const std::vector<Value>& inputs)>;

  std::string name;
  std::string_view op;
  std::vector<std::optional<size_t>> inputs = {};  ///< Earlier results, or none for an absent input.
  Build build = {};                                ///< Empty if the result is the model's next input.

  /// The values of `inputs`.
  std::vector<Value> pick(const std::vector<Value>& results) const;
};

struct Recording {
  ModelDescription description;
  std::vector<RecordedCall> calls;
  std::vector<size_t> outputs;
};

/// Replays a ModelBuilder's calls for each set of input shapes.
class RecordedModel final : public IModelSource {
 public:
  explicit RecordedModel(Recording recording) : recording_(std::move(recording)) {}

  const ModelDescription& description() const override { return recording_.description; }
  std::vector<Value> import(Builder& builder, std::vector<Value> inputs) const override;

 private:
  Recording recording_;
};

}  // namespace tercel
