#pragma once

// Memory for the results of `Session::run`. A caller who feeds a key-value cache back frees megabytes after each step,
// and needs a little more for the next. Fresh pages would cost more in faults than the step's own copying. So a freed
// result's block waits here for the next result of its size class.
//
// The classes are powers of two, which wastes only addresses: a large block is a mapping, whose pages take memory once
// they are written. The pool holds about as much as the latest run took. It lets go of a block when a run needs
// others, when it has lain unused for some runs, and when the session ends.

#include <cstddef>
#include <cstdint>
#include <memory>

#include "tercel/sdk/tensor_info.h"

namespace tercel {

/// The bytes that a block for this many has.
size_t size_class(size_t bytes);

/// An uninitialised block outside any pool, of a size that `size_class` gave.
std::shared_ptr<std::byte> allocate_size_class(size_t bytes);

/// Any number of threads may use one, and results may outlive it.
class ResultPool {
 public:
  /// What one run's results will take.
  struct Demand {
    void add(size_t result_bytes);

    size_t classes = 0;  ///< Their sizes, ORed together.
    size_t bytes = 0;
  };

  /// Under a memory limit nothing is kept.
  explicit ResultPool(bool has_memory_limit);

  /// Before a run's results are allocated, so that what they cannot use is freed first.
  void start_run(const Demand& demand);

  /// Its values are arbitrary.
  Tensor allocate(const TensorInfo& info);

 private:
  class FreeBlocks;

  std::shared_ptr<FreeBlocks> free_;
};

}  // namespace tercel
