#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>

#include "tercel/sdk/graph.h"

namespace tercel {

/// A tensor under construction, which must not outlive its Builder. Values count their copies: at a graph break,
/// those still held are the ones that the rest of the model can use, so they are carried across.
class Value {
 public:
  /// No tensor: an absent optional input. Asking it for its shape throws.
  Value() = default;
  Value(const Value& other) : Value(other.record_) {}
  Value(Value&& other) noexcept : record_(std::exchange(other.record_, nullptr)) {}

  Value& operator=(Value other) noexcept {
    std::swap(record_, other.record_);
    return *this;
  }

  ~Value() {
    if (record_ != nullptr) {
      --record_->holders;
    }
  }

  explicit operator bool() const { return record_ != nullptr; }

  /// Valid for as long as the Builder.
  const TensorInfo& info() const { return record().info; }
  const Shape& shape() const { return info().shape; }
  DataType type() const { return info().type; }
  size_t rank() const { return info().rank(); }
  int64_t elements() const { return info().elements(); }

  /// The extent of an axis that may count from the end. Throws if there is no such axis.
  int64_t extent(int64_t axis) const;

  /// If so, `Builder::resolve` makes no graph break.
  bool is_constant() const { return record().constant != nullptr; }

 private:
  friend class Builder;

  struct Record {
    TensorInfo info;
    ConstantPtr constant;
    ValueId id = kNoValue;  // In the current subgraph, once that uses it.
    std::optional<uint32_t> slot = {};
    uint32_t holders = 0;

    // A dequantized value is computed again in each subgraph that uses it, so that its integers are still to be seen.
    Record* integers = nullptr;
    Quantization quantization = {};
    Origin origin = {};
  };

  explicit Value(Record* record) : record_(record) {
    if (record_ != nullptr) {
      ++record_->holders;
    }
  }

  Record& record() const;

  Record* record_ = nullptr;
};

}  // namespace tercel
