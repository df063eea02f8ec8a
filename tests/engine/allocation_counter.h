#pragma once

#include <cstddef>

#include "tercel/tensor.h"

namespace tercel::testing {

/// Counts what every thread of the process asks of `operator new` while it lives.
class AllocationCounter {
 public:
  AllocationCounter();

  size_t calls() const;
  size_t bytes() const;

 private:
  size_t calls_before_;
  size_t bytes_before_;
};

/// What `operator new` has given out, and has not been given back.
struct HeapUse {
  size_t blocks;
  size_t bytes;
};

HeapUse heap_use();

/// Lets `after` allocations succeed, on whatever threads, and makes the next `count` fail.
void fail_allocations(size_t after, size_t count);

/// Runs until warm, and counts the allocations of one more run, on all threads.
template <typename Runner>
size_t allocations_when_warm(Runner& runner, const TensorMap& inputs) {
  const TensorMap outputs = runner.run(inputs);
  const TensorMap other_buffers = runner.run(inputs);
  runner.run_into(inputs, {});
  const AllocationCounter counter;
  runner.run_into(inputs, {});
  runner.run_into(inputs, outputs);
  runner.run_into(inputs, other_buffers);
  return counter.calls();
}

}  // namespace tercel::testing
