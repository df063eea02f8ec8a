#pragma once

#include <cstddef>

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

}  // namespace tercel::testing
