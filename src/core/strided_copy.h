#pragma once

#include <cstddef>

#include "tercel/sdk/tensor_info.h"

namespace tercel {

/// A copy between two strided layouts of one shape. With the right strides it is a transpose, a slice, a broadcast
/// or a part of a concatenation. Source strides may be zero or negative.
class StridedCopy {
 public:
  StridedCopy(const Shape& shape, const Strides& source, const Strides& target, size_t element_size);

  /// The copy can be shared out in this many parts.
  int64_t parts() const { return parts_; }

  /// Copies one part. The pointers are to the first element of the whole.
  void run_part(const void* source, void* target, int64_t part) const;

  void run(const void* source, void* target) const;

 private:
  struct Axis {
    int64_t extent = 1;
    int64_t source = 0;  // In bytes, as is `target`.
    int64_t target = 0;
  };

  PerAxis<Axis> outer_;
  Axis rows_;
  Axis columns_;
  size_t element_size_;
  int64_t rows_per_part_ = 1;
  int64_t planes_per_part_ = 1;
  int64_t planes_ = 1;
  int64_t parts_ = 0;
};

}  // namespace tercel
