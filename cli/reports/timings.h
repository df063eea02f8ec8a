#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "tercel/plan_report.h"

namespace tercel::cli {

/// A workload's time, beside its roofline bounds: its multiply-adds at the peak rate, and its bytes at the peak
/// bandwidth.
struct Timing : WorkloadReport {
  double arithmetic_seconds = 0;
  double memory_seconds = 0;
  std::vector<size_t> sources;  ///< The earlier workloads that it reads.
  size_t live_bytes = 0;

  double floor_seconds() const { return std::max(arithmetic_seconds, memory_seconds); }
  double gflops() const { return 2e-9 * static_cast<double>(multiply_adds) / seconds; }
  double gigabytes_per_second() const { return 1e-9 * static_cast<double>(bytes) / seconds; }
};

struct Profile {
  std::string model;
  std::vector<Timing> workloads;
  double seconds = 0;
  size_t arena_bytes = 0;
  size_t weight_bytes = 0;
};

/// For a table: milliseconds, share, GFLOP/s, GB/s, and the share of the limit that it reaches.
std::vector<std::string> figures_of(const Timing& timing, const Profile& profile);

/// One page that needs no other file and no script.
std::string html_of(const Profile& profile);

}  // namespace tercel::cli
