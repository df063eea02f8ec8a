#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "backends/opencl/api.h"

namespace tercel::opencl {

/// Which extension has the dot product of four pairs of bytes.
enum class ByteDots : uint8_t { None, Arm, Khronos };

/// Which extension lets the work items of a subgroup trade values.
enum class Shuffles : uint8_t { None, Intel, Khronos };

/// The properties of a device that decide which kernels it gets.
struct Device {
  Device(const Api& api, cl_device_id device);

  cl_device_id id;
  cl_platform_id platform;
  std::string name;
  std::string kind;
  std::string platform_name;
  std::string driver;  ///< The versions of the platform, the device and the driver.
  int64_t compute_units;
  uint64_t memory_bytes;
  uint64_t largest_buffer_bytes;
  size_t largest_group;
  bool has_local_memory;  ///< Of its own. Mali and CPUs keep it in global memory, where staging data only costs.
  bool divides_exactly;
  bool has_fast_fma;
  bool keeps_denormals;
  bool has_half_arithmetic;
  ByteDots byte_dots;
  Shuffles shuffles;
  bool shares_host_memory;
  uint64_t local_bytes;
  bool can_tile_transposes;     ///< Their tile takes over 8 KiB of local memory.
  bool takes_ptx;               ///< An NVIDIA GPU from Ampere on, which gets the inline PTX of kernels/intrinsics.cl.
  bool has_warpgroups = false;  ///< NVIDIA's Hopper, which also gets that of kernels/warpgroup_intrinsics.cl.

  /// Whether it has the work-group size and the local memory that the tiled kernels need.
  bool can_run_tiles() const { return largest_group >= 128 && local_bytes >= 32 << 10; }

  bool has_tensor_cores_for(DataType type) const { return type == DataType::Float16 && takes_ptx; }
};

/// As `DeviceOptions::name` says. Throws if there is none.
cl_device_id choose_device(const Api& api, const std::string& name);

std::vector<DeviceInfo> list_opencl_devices(const DeviceOptions& options);

}  // namespace tercel::opencl
