#pragma once

#include "core/errors.h"
#include "core/limits.h"
#include "tercel/sdk/tensor_info.h"

namespace tercel {

inline void check_model_size(size_t size) {
  if (size > kMaxModelSize) {
    unsupported("the model and its calls expand to more than {} nodes, tensors and operands, which is the limit",
                kMaxModelSize);
  }
}

inline void check_nesting(size_t depth) {
  if (depth > kMaxNesting) {
    invalid("a graph calls itself, or graphs are nested more than {} deep, which is the limit", kMaxNesting);
  }
}

inline void check_sparse_size(const TensorInfo& dense) {
  if (dense.bytes() > kMaxSparseBytes) {
    unsupported("a sparse {} tensor fills {} bytes, but the limit is {}", to_string(dense), dense.bytes(),
                kMaxSparseBytes);
  }
}

}  // namespace tercel
