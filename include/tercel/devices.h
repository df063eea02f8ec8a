#pragma once

#include <string>
#include <utility>
#include <vector>

#include "tercel/error.h"

namespace tercel {

/// For backends that run on a device, such as "opencl". The cpu backend uses only the cache folder.
struct DeviceOptions {
  /// A device's `id`, its `kind`, or a part of its name. Empty prefers a GPU.
  std::string name = {};

  /// The vendor's library, such as "libmali.so", for a system that has no ICD file.
  std::string library = {};

  /// Where built programs and tuning are kept. Empty takes TERCEL_CACHE_DIR, or else "tercel" in the user's cache
  /// folder. It may be read-only. `Session::save_prepared` keeps packed weights there too, but never in the user's.
  std::string cache_folder = {};

  /// Times the work-group sizes of each kernel on its first run, unless the cache has a choice for it already.
  bool tune = false;

  bool operator==(const DeviceOptions&) const = default;
};

struct DeviceInfo {
  std::string backend;
  std::string id;    ///< Unique among its backend's devices.
  std::string kind;  ///< "cpu", "gpu" or "accelerator".
  std::string name;
  bool chosen = false;  ///< Its backend would take this one, with the options given.
  std::vector<std::pair<std::string, std::string>> details = {};
};

struct DeviceList {
  std::vector<DeviceInfo> devices;
  std::vector<std::pair<std::string, std::string>> unavailable;  ///< Each backend that cannot start, and why.
};

/// What the processor and the installed backends offer.
TERCEL_API DeviceList list_devices(const DeviceOptions& options = {});

}  // namespace tercel
