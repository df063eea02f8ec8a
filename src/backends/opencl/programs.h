#pragma once

#include <atomic>
#include <compare>
#include <future>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "backends/opencl/devices.h"
#include "backends/opencl/disk_cache.h"

namespace tercel::opencl {

/// A file in kernels/, and the macros that pick its variant. They follow from operations and types, never from shapes,
/// so a new shape compiles nothing.
struct ProgramName {
  std::string_view file;
  std::string options = {};
  std::string generated = {};  ///< Source that comes before the file (see operations/region_source.h).

  /// Plainer kernels can stand in for it, so it is no error if it does not build.
  bool is_optional = false;

  auto operator<=>(const ProgramName&) const = default;
};

/// The text of a file in kernels/, which the build embeds.
std::string_view kernel_source(std::string_view file);

struct BuiltProgram {
  Owned<cl_program> handle{nullptr, nullptr};
  uint64_t identity = 0;  ///< A fingerprint of the device, the driver, the source and the options.
};

/// The programs of one context. Each is built, or loaded from the disk, when it is first needed.
class Programs {
 public:
  Programs(const Api& api, const Device& device, cl_context context, const DiskCache& cache)
      : api_(api), device_(device), context_(context), cache_(cache) {}

  /// Throws with the compiler's log if it cannot be built, and again without trying. `group_size` is its GROUP_SIZE.
  const BuiltProgram& get(const ProgramName& name, int group_size);

  /// NVIDIA's two compilers can each work on a program. Some drivers are not safe from several threads.
  bool builds_in_parallel() const { return device_.takes_ptx; }

  /// Starts on a program that will soon be needed, on a thread of its own. Only if `builds_in_parallel`.
  void start(const ProgramName& name, int group_size);

  /// How many were built from source.
  int build_count() const { return build_count_; }

 private:
  struct Entry {
    std::mutex mutex;
    BuiltProgram program;
    std::string failure;
  };

  BuiltProgram load_or_build(const ProgramName& name, int group_size);
  Owned<cl_program> from_binary(const std::string& binary, const std::string& options) const;
  std::string binary_of(cl_program program) const;

  const Api& api_;
  const Device& device_;
  cl_context context_;
  const DiskCache& cache_;
  std::mutex mutex_;
  std::map<std::pair<ProgramName, int>, Entry> entries_;
  std::atomic<int> build_count_ = 0;
  std::vector<std::future<void>> started_;  // Last, so that the threads end first.
};

}  // namespace tercel::opencl
