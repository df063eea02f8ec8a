#pragma once

#include <cstddef>
#include <span>

namespace tercel {

/// Keeps a process alive when a page of a mapped file cannot be had, because the file is now shorter or its disk has
/// failed. The whole mapping then turns into zeros, so whoever read it must ask `has_faulted` before using any result.
///
/// The first guard installs a handler for SIGBUS, which passes any other fault on to the handler before it.
class BusErrorGuard {
 public:
  explicit BusErrorGuard(std::span<std::byte> mapping);
  BusErrorGuard(const BusErrorGuard&) = delete;
  BusErrorGuard& operator=(const BusErrorGuard&) = delete;
  ~BusErrorGuard();

  /// Since the last `forget_faults`.
  bool has_faulted() const;

  /// Call it before the mapping is filled again.
  void forget_faults();

  struct Slot;

 private:
  Slot* slot_;
};

}  // namespace tercel
