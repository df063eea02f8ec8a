#pragma once

#include <cstddef>
#include <utility>
#include <vector>

#include "graph/builder.h"

namespace tercel::tflite {

/// The model's state, while a run is imported. A variable that has not been assigned is an empty Value.
class Variables {
 public:
  /// As the last run left them, or all empty.
  explicit Variables(std::vector<Value> values) : values_(std::move(values)) {
    for (Value& value : values_) {
      if (value && value.info() == unassigned()) {
        value = {};
      }
    }
  }

  size_t size() const { return values_.size(); }
  Value& operator[](size_t index) { return values_[index]; }

  bool is_assigned(size_t index) const { return static_cast<bool>(values_[index]); }

  /// For the next run.
  std::vector<Value> finish(Builder& b) && {
    for (Value& value : values_) {
      value = value ? value : b.literal(unassigned(), nullptr);
    }
    return std::move(values_);
  }

 private:
  /// The state cannot hold an empty Value, so "unassigned" is stored as a tensor whose shape no model has.
  static TensorInfo unassigned() { return {DataType::Bool, Shape(kMaxRank, 0)}; }

  std::vector<Value> values_;
};

}  // namespace tercel::tflite
