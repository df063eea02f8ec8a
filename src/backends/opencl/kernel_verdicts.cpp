#include "backends/opencl/kernel_verdicts.h"

#include <algorithm>
#include <bit>

#include "backends/opencl/cost_model.h"
#include "backends/opencl/driver.h"
#include "backends/opencl/self_check.h"
#include "backends/opencl/undo_check.h"
#include "core/errors.h"

namespace tercel::opencl {
namespace {

// An entry's payload is what was wrong, so it is empty for a kernel that passed.
constexpr std::string_view kVerdictKind = "verdict";

std::string describe_kernel(const Launch& launch) {
  const std::string_view options = launch.program.options;
  return text("the {}OpenCL kernel {} of {}{}", launch.program.generated.empty() ? "" : "generated ", launch.kernel,
              launch.program.file,
              options.empty() ? "" : text(" ({})", options.substr(0, options.find_last_not_of(' ') + 1)));
}

}  // namespace

KernelVerdicts::KernelVerdicts(const Device& device) : device_(device) {
  for (const bool keeps_features : {true, false}) {
    Device plainer = device;
    plainer.has_warpgroups = false;
    plainer.can_tile_transposes = keeps_features && device.can_tile_transposes;
    plainer.has_half_arithmetic = keeps_features && device.has_half_arithmetic;
    plainer.byte_dots = keeps_features ? device.byte_dots : ByteDots::None;
    plainer.shuffles = keeps_features ? device.shuffles : Shuffles::None;
    for (size_t size = std::bit_floor(device.largest_group); size > 0; size /= 2) {
      plainer.largest_group = size;
      plainer_devices_.push_back(plainer);
    }
  }
}

LaunchPlan KernelVerdicts::plan(const Descriptor& descriptor, const std::vector<Operand>& inputs,
                                const std::vector<Operand>& outputs, std::optional<Method> method) const {
  LaunchPlan best(device_, descriptor, inputs, outputs, method);
  std::string obstacle = prune(best);
  if (obstacle.empty()) {
    return best;
  }
  for (const Device& device : plainer_devices_) {
    try {
      LaunchPlan plainer(device, descriptor, inputs, outputs, method);
      obstacle = prune(plainer);
      if (obstacle.empty()) {
        return plainer;
      }
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::Unsupported) {
        throw;
      }
    }
  }
  unsupported("{}", obstacle);
}

const KernelVerdicts::Failure* KernelVerdicts::failure_of(const Launch& launch) const {
  const auto found = failures_.find({launch.program, launch.kernel});
  const auto needed = static_cast<size_t>(std::max(launch.range.group_size, 1));
  return found != failures_.end() && found->second.largest_group < needed ? &found->second : nullptr;
}

std::string KernelVerdicts::prune(LaunchPlan& plan) const {
  if (revision_ == 0) {
    return {};
  }
  check_driver();  // A forked child may have the lock of a thread that is gone.
  const std::lock_guard lock(mutex_);
  const auto fails = [&](const Launch& launch) { return failure_of(launch) != nullptr; };
  for (Launch& launch : plan.launches) {
    if (const Failure* failure = failure_of(launch)) {
      return failure->reason;
    }
    std::erase_if(launch.alternatives, fails);
    std::erase_if(launch.where_aligned, fails);
  }
  return {};
}

void KernelVerdicts::reject(const Launch& launch, Failure failure) {
  const std::lock_guard lock(mutex_);
  latest_reason_ = failure.reason;
  Failure& known = failures_.try_emplace({launch.program, launch.kernel}, failure).first->second;
  if (failure.largest_group < known.largest_group) {
    known = std::move(failure);
  }
  ++revision_;
  throw StaleOffer(latest_reason_);
}

void KernelVerdicts::throw_if_revised_since(size_t revision) const {
  if (revision_ != revision) {
    const std::lock_guard lock(mutex_);
    throw StaleOffer(latest_reason_);
  }
}

void KernelVerdicts::admit_program(Programs& programs, const Launch& launch, int group_size) {
  if (launch.program.generated.empty() && !launch.program.is_optional) {
    return;
  }
  check_driver();
  try {
    programs.get(launch.program, group_size);
  } catch (const Error& error) {
    reject(launch, {0, error.what()});
  }
}

void KernelVerdicts::admit_group(const Launch& launch, size_t largest_group) {
  if (std::cmp_greater(launch.range.group_size, largest_group)) {
    reject(launch, {largest_group, text("{} needs work groups of {}, but the driver allows it {}",
                                        describe_kernel(launch), launch.range.group_size, largest_group)});
  }
}

void KernelVerdicts::admit_results(const CLRuntime& runtime, const Device& planned_for, const Launch& launch) {
  const std::pair name(KernelName(launch.program, launch.kernel), cost::cooperative_group_size(planned_for));
  if (const std::lock_guard lock(mutex_); checked_.contains(name)) {
    return;
  }
  Driver& driver = Driver::of(runtime);
  const std::string key = text("{:016x} {}", driver.programs.get(launch.program, name.second).identity, launch.kernel);
  std::optional<std::string> fault = driver.cache.load(kVerdictKind, key);
  if (!fault) {
    fault = launch.undoes ? check_undo(runtime, planned_for) : check_kernel(runtime, planned_for, launch);
    if (!fault) {
      reject(launch, {0, text("{} has no probe that can run on this driver", describe_kernel(launch))});
    }
    driver.cache.store(kVerdictKind, key, *fault);
  }
  if (!fault->empty()) {
    reject(launch, {0, text("{} fails its self-check on this driver: {}", describe_kernel(launch), printable(*fault))});
  }
  const std::lock_guard lock(mutex_);
  checked_.insert(name);
}

}  // namespace tercel::opencl
