#pragma once

#include <cstddef>
#include <memory>

#include "runtime/execution/memory.h"

namespace tercel {

/// Whether memory is so much larger than recent runs have needed that it should go back to the system.
bool is_worth_trimming(size_t held_bytes, size_t needed_bytes);

/// Memory that serves run after run. It grows when it must, and forgets its content when it does.
class ReusedBuffer {
 public:
  size_t bytes() const { return bytes_; }
  bool holds(size_t needed, const IDevice* device) const;
  Memory memory() const;

  /// Call it for each use, so that `trim` knows what is needed.
  void reserve(size_t needed, const IDevice* device);

  /// Between runs: if the uses since the last call needed far less than it has, gives up the rest. The host's buffer
  /// keeps its addresses, so no run allocates because of this. A device's is freed, and then this returns true.
  bool trim();

 private:
  std::unique_ptr<ITensorHandle> handle_;
  size_t bytes_ = 0;
  size_t touched_bytes_ = 0;  // Since the rest was last given up.
  size_t recent_bytes_ = 0;   // Since the last call of `trim`.
};

}  // namespace tercel
