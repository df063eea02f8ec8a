#pragma once

// The autotuner, behind `--tune`. The cost model picks work-group sizes and GEMM tiles by rule; the tuner times the
// candidates on the device, and remembers the fastest. It chooses only among launches that give the same bits, so
// tuning changes no result.
//
// A choice is a number. For a kernel that takes any work-group size, it is that size. For one with a fixed size, 0 is
// the launch itself, and n is its nth alternative.
//
// A device's choices are one entry of the disk cache, with a line "key choice" in decimal for each launch. The line
// "6211453980131462337 64" says that the launch with that `tuning_key` runs best in work groups of 64. Later sessions
// apply the entry whether or not they tune.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <string>

#include "backends/opencl/devices.h"
#include "backends/opencl/disk_cache.h"

namespace tercel::opencl {

struct Launch;

/// Identifies a launch by a hash of its program's file name and options, its kernel's and its alternatives' names, and
/// the bytes of its by-value arguments, which hold the shapes. The kernel's source is no part of it, so tuning outlives
/// an upgrade. Changing any of those for a kernel that can be tuned discards what users have stored for it.
uint64_t tuning_key(const Launch& launch);

class Tuner {
 public:
  Tuner(const Device& device, const DiskCache& cache);

  std::optional<size_t> find(uint64_t launch);

  /// Keeps the choice for which `seconds_of` is least.
  size_t tune(uint64_t launch, std::span<const size_t> choices, const std::function<double(size_t)>& seconds_of);

 private:
  void add_stored_choices();

  const DiskCache& cache_;
  std::string key_;
  std::mutex mutex_;
  std::map<uint64_t, size_t> choices_;
};

}  // namespace tercel::opencl
