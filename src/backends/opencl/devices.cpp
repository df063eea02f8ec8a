#include "backends/opencl/devices.h"

#include <algorithm>
#include <cctype>
#include <mutex>

#include <CL/cl_ext.h>

#include "backends/opencl/disk_cache.h"
#include "core/errors.h"
#include "system/paths.h"

namespace tercel::opencl {
namespace {

/// A platform that fails to list anything has nothing.
template <typename Id, typename Get, typename... Arguments>
std::vector<Id> list_ids(Get get, Arguments... arguments) {
  cl_uint count = 0;
  std::vector<Id> ids(get(arguments..., 0, nullptr, &count) == CL_SUCCESS ? count : 0);
  return !ids.empty() && get(arguments..., count, ids.data(), nullptr) == CL_SUCCESS ? ids : std::vector<Id>();
}

std::vector<Device> find_devices(const Api& api) {
  static std::mutex mutex;  // Some drivers start up on the first of these calls, and not safely.
  const std::lock_guard lock(mutex);
  const std::vector<cl_platform_id> platforms = list_ids<cl_platform_id>(api.clGetPlatformIDs);
  std::vector<Device> devices;
  for (cl_platform_id platform : platforms) {
    for (cl_device_id id : list_ids<cl_device_id>(api.clGetDeviceIDs, platform, CL_DEVICE_TYPE_ALL)) {
      if (query<cl_bool>(api.clGetDeviceInfo, id, CL_DEVICE_AVAILABLE) != CL_FALSE) {
        devices.emplace_back(api, id);
      }
    }
  }
  if (devices.empty()) {
    fail(ErrorKind::Device, "there is no OpenCL device: {}",
         platforms.empty() ? "no driver has an ICD file; install one, or name the vendor's library, such as libmali.so"
                           : "the drivers that are installed find none");
  }
  return devices;
}

std::string lower_case(std::string words) {
  std::ranges::transform(words, words.begin(), [](unsigned char letter) { return std::tolower(letter); });
  return words;
}

/// Null if none has that name.
const Device* best_match(const std::vector<Device>& devices, const std::string& name) {
  const std::string wanted = lower_case(name);
  const bool is_number = !wanted.empty() && wanted.find_first_not_of("0123456789") == std::string::npos;
  const bool is_kind = wanted == "cpu" || wanted == "gpu" || wanted == "accelerator";
  const auto merit = [](const Device& device) {
    return std::pair(device.kind == "gpu" ? 2 : device.kind == "accelerator" ? 1 : 0, device.compute_units);
  };
  const Device* best = nullptr;
  for (const Device& device : devices) {
    const bool matches = is_number ? wanted == std::to_string(&device - devices.data())
                         : is_kind
                             ? wanted == device.kind
                             : lower_case(device.name + '\n' + device.platform_name).find(wanted) != std::string::npos;
    best = matches && (best == nullptr || merit(device) > merit(*best)) ? &device : best;
  }
  return best;
}

/// Rusticl says of every GPU that its local memory is global, so those whose makers always give them some are known by
/// their PCI vendor: AMD, Apple, NVIDIA, Qualcomm and Intel.
bool has_local_memory_by_vendor(cl_uint vendor) {
  constexpr cl_uint kVendors[] = {0x1002, 0x106B, 0x10DE, 0x5143, 0x8086};
  return std::ranges::count(kVendors, vendor) != 0;
}

}  // namespace

Device::Device(const Api& api, cl_device_id device) : id(device) {
  const auto ask = [&]<typename T>(const T&, cl_device_info what) { return query<T>(api.clGetDeviceInfo, id, what); };
  const cl_device_type type = ask(cl_device_type(), CL_DEVICE_TYPE);
  platform = ask(cl_platform_id(), CL_DEVICE_PLATFORM);
  name = ask(std::string(), CL_DEVICE_NAME);
  kind = (type & CL_DEVICE_TYPE_GPU) != 0 ? "gpu" : (type & CL_DEVICE_TYPE_CPU) != 0 ? "cpu" : "accelerator";
  platform_name = query<std::string>(api.clGetPlatformInfo, platform, CL_PLATFORM_NAME);
  driver = text("{}; {}; {}", ask(std::string(), CL_DRIVER_VERSION), ask(std::string(), CL_DEVICE_VERSION),
                query<std::string>(api.clGetPlatformInfo, platform, CL_PLATFORM_VERSION));
  compute_units = ask(cl_uint(), CL_DEVICE_MAX_COMPUTE_UNITS);
  memory_bytes = ask(cl_ulong(), CL_DEVICE_GLOBAL_MEM_SIZE);
  largest_buffer_bytes = ask(cl_ulong(), CL_DEVICE_MAX_MEM_ALLOC_SIZE);
  largest_group = ask(size_t(), CL_DEVICE_MAX_WORK_GROUP_SIZE);
  has_local_memory = ask(cl_device_local_mem_type(), CL_DEVICE_LOCAL_MEM_TYPE) == CL_LOCAL ||
                     (kind == "gpu" && has_local_memory_by_vendor(ask(cl_uint(), CL_DEVICE_VENDOR_ID)));
  const cl_device_fp_config floats = ask(cl_device_fp_config(), CL_DEVICE_SINGLE_FP_CONFIG);
  divides_exactly = (floats & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0;
  has_fast_fma = (floats & CL_FP_FMA) != 0;
  keeps_denormals = (floats & CL_FP_DENORM) != 0;
  const auto has = [extensions = ask(std::string(), CL_DEVICE_EXTENSIONS)](std::string_view extension) {
    return extensions.find(extension) != std::string::npos;
  };
  has_half_arithmetic = has("cl_khr_fp16");
  byte_dots = has("cl_arm_integer_dot_product_int8") ? ByteDots::Arm
              : has("cl_khr_integer_dot_product")    ? ByteDots::Khronos
                                                     : ByteDots::None;
  // Khronos's need a later language than OpenCL C 1.2, and every device of OpenCL 3 takes OpenCL C 3.
  const bool is_opencl_3 = ask(std::string(), CL_DEVICE_VERSION).starts_with("OpenCL 3.");
  shuffles = has("cl_intel_subgroups")                       ? Shuffles::Intel
             : has("cl_khr_subgroup_shuffle") && is_opencl_3 ? Shuffles::Khronos
                                                             : Shuffles::None;
  shares_host_memory = ask(cl_bool(), CL_DEVICE_HOST_UNIFIED_MEMORY) != CL_FALSE;
  local_bytes = ask(cl_ulong(), CL_DEVICE_LOCAL_MEM_SIZE);
  can_tile_transposes = local_bytes >= 9 << 10;
  // PoCL's CUDA driver answers the query too, but has another compiler.
  takes_ptx = platform_name == "NVIDIA CUDA" && ask(cl_uint(), CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV) >= 8;
  has_warpgroups = takes_ptx && ask(cl_uint(), CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV) == 9;
}

cl_device_id choose_device(const Api& api, const std::string& name) {
  const std::vector<Device> devices = find_devices(api);
  const Device* chosen = best_match(devices, name);
  if (chosen == nullptr) {
    const auto describe = [&](const Device& device) {
      return text("{} ({}, {})", &device - devices.data(), device.kind, quote(device.name));
    };
    fail(ErrorKind::Device, "there is no OpenCL device {}; the devices are {}", quote(name), join(devices, describe));
  }
  return chosen->id;
}

std::vector<DeviceInfo> list_opencl_devices(const DeviceOptions& options) {
  const std::vector<Device> devices = find_devices(load_api(options.library));
  std::vector<DeviceInfo> infos;
  infos.reserve(devices.size());
  for (const Device& device : devices) {
    infos.push_back({.backend = "opencl",
                     .id = std::to_string(infos.size()),
                     .kind = device.kind,
                     .name = device.name,
                     .chosen = &device == best_match(devices, options.name),
                     .details = {{"platform", device.platform_name},
                                 {"driver", device.driver},
                                 {"compute units", std::to_string(device.compute_units)},
                                 {"memory", text("{} MiB", device.memory_bytes >> 20)},
                                 {"local memory", device.has_local_memory ? "dedicated" : "in global memory"},
                                 {"cache", to_utf8(cache_folder(options))}}});
  }
  return infos;
}

}  // namespace tercel::opencl
