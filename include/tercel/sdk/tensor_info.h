#pragma once

#include <cstddef>
#include <cstdint>

#include "tercel/tensor.h"

namespace tercel {

/// Distances between neighbours along each axis, in elements.
using Strides = PerAxis<int64_t>;

/// What is known of a tensor before it has memory.
struct TensorInfo {
  DataType type = DataType::Float32;
  Shape shape = {};

  size_t rank() const { return shape.size(); }
  int64_t elements() const { return element_count(shape); }
  size_t bytes() const { return static_cast<size_t>(elements()) * size_of(type); }

  /// The extent of the last axis. A tensor is a list of rows (pixels, in NHWC) of this many elements.
  int64_t channels() const { return shape.empty() ? 1 : shape.back(); }

  bool operator==(const TensorInfo&) const = default;
};

/// As in "float32 [1,56,56,24]".
TERCEL_API std::string to_string(const TensorInfo& info);

/// Row-major strides, with rows that start `row_stride` elements apart.
TERCEL_API Strides row_major_strides(const Shape& shape, int64_t row_stride);

/// Row-major strides, with each row right after the last.
TERCEL_API Strides dense_strides(const Shape& shape);

}  // namespace tercel
