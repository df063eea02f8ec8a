// Windows numbers its cores within groups of at most 64. Only those of the process's own group are used.

#include "system/cores.h"

#include <algorithm>
#include <bit>

#include <windows.h>

namespace tercel {
namespace {

using ProcessorRecord = SYSTEM_LOGICAL_PROCESSOR_INFORMATION_EX;

template <typename Visit>
void for_each_record(LOGICAL_PROCESSOR_RELATIONSHIP kind, Visit visit) {
  DWORD size = 0;
  GetLogicalProcessorInformationEx(kind, nullptr, &size);
  std::vector<std::byte> records(size);
  if (GetLogicalProcessorInformationEx(kind, reinterpret_cast<ProcessorRecord*>(records.data()), &size) == FALSE) {
    return;
  }
  for (DWORD offset = 0; offset < size;) {
    const auto& record = *reinterpret_cast<const ProcessorRecord*>(&records[offset]);
    visit(record);
    offset += record.Size;
  }
}

GROUP_AFFINITY own_affinity() {
  GROUP_AFFINITY affinity{};
  GetThreadGroupAffinity(GetCurrentThread(), &affinity);
  return affinity;
}

struct PhysicalCore {
  std::vector<int> hardware_threads;
  int speed_class = 0;
};

/// With only those of their hardware threads that are in `cores`.
std::vector<PhysicalCore> physical_cores_of(const std::vector<int>& cores) {
  std::vector<PhysicalCore> found;
  const WORD group = own_affinity().Group;
  for_each_record(RelationProcessorCore, [&](const ProcessorRecord& record) {
    const GROUP_AFFINITY& members = record.Processor.GroupMask[0];
    PhysicalCore core{.speed_class = record.Processor.EfficiencyClass};
    std::ranges::copy_if(cores, std::back_inserter(core.hardware_threads),
                         [&](int number) { return members.Group == group && (members.Mask >> number & 1) != 0; });
    if (!core.hardware_threads.empty()) {
      found.push_back(std::move(core));
    }
  });
  return found;
}

/// A container is a job, whose cap is in hundredths of a percent of the whole machine.
std::optional<int> job_cpu_quota() {
  constexpr DWORD kWholeMachine = 10'000;
  constexpr DWORD kCapped = JOB_OBJECT_CPU_RATE_CONTROL_ENABLE | JOB_OBJECT_CPU_RATE_CONTROL_HARD_CAP;
  JOBOBJECT_CPU_RATE_CONTROL_INFORMATION rate{};
  if (QueryInformationJobObject(nullptr, JobObjectCpuRateControlInformation, &rate, sizeof rate, nullptr) == FALSE ||
      (rate.ControlFlags & kCapped) != kCapped) {
    return std::nullopt;
  }
  return (rate.CpuRate * GetActiveProcessorCount(ALL_PROCESSOR_GROUPS) + kWholeMachine - 1) / kWholeMachine;
}

}  // namespace

CoreSet CoreSet::of_this_thread() {
  CoreSet cores;
  cores.mask_[0] = own_affinity().Mask;
  return cores;
}

CoreSet CoreSet::of_main_thread() {
  DWORD_PTR process = 0;
  DWORD_PTR machine = 0;
  GetProcessAffinityMask(GetCurrentProcess(), &process, &machine);
  CoreSet cores;
  cores.mask_[0] = process;
  return cores;
}

// It refuses an empty mask, and changes nothing.
void CoreSet::confine(ThreadHandle thread) const {
  SetThreadAffinityMask(thread, mask_[0]);
}

std::vector<int> fast_cores(const std::vector<int>& cores) {
  const std::vector<PhysicalCore> physical = physical_cores_of(cores);
  const auto slowest = std::ranges::min_element(physical, {}, &PhysicalCore::speed_class);
  std::vector<int> fast;
  for (const PhysicalCore& core : physical) {
    if (core.speed_class > slowest->speed_class) {
      fast.insert(fast.end(), core.hardware_threads.begin(), core.hardware_threads.end());
    }
  }
  return fast;
}

int available_cpus(const std::vector<int>& cores) {
  const std::vector<int> fast = fast_cores(cores);
  const auto count = static_cast<int>(physical_cores_of(fast.empty() ? cores : fast).size());
  return std::max(std::min(count, job_cpu_quota().value_or(count)), 1);
}

std::optional<int64_t> stated_second_level_cache_bytes() {
  std::optional<int64_t> bytes;
  for_each_record(RelationCache, [&](const ProcessorRecord& record) {
    if (record.Cache.Level == 2 && !bytes) {
      bytes = record.Cache.CacheSize;
    }
  });
  return bytes;
}

bool system_supports_amx() {
  constexpr DWORD64 kTileConfigurationAndData = DWORD64{3} << 17;
  return (GetEnabledXStateFeatures() & kTileConfigurationAndData) == kTileConfigurationAndData;
}

bool ask_system_for_amx() {
  return true;  // Windows makes room for a thread's tiles when it first uses them.
}

}  // namespace tercel
