#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "core/errors.h"
#include "graph/axes.h"

// For operators whose parameters are lists with an entry for each of some axes.

namespace tercel::onnx {

/// The axes in the order given, which must all differ. If none are given, the first `default_count`.
inline PerAxis<size_t> listed_axes(std::span<const int64_t> given, size_t rank, size_t default_count) {
  PerAxis<size_t> axes;
  for (size_t i = 0; i < (given.empty() ? default_count : given.size()); ++i) {
    const size_t axis = normalize_axis(given.empty() ? static_cast<int64_t>(i) : given[i], rank);
    if (std::find(axes.begin(), axes.end(), axis) != axes.end()) {
      invalid("axis {} is listed twice, but the axes must all differ", axis);
    }
    axes.push_back(axis);
  }
  return axes;
}

inline void check_list_length(std::string_view name, size_t length, size_t needed) {
  if (length != needed) {
    invalid("'{}' has {} values, but needs {}", name, length, needed);
  }
}

}  // namespace tercel::onnx
