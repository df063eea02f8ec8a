#pragma once

#include <cstddef>
#include <memory>
#include <variant>
#include <vector>

#include "tercel/sdk/graph.h"
#include "tercel/session.h"
#include "tercel/version.h"

namespace tercel {

/// What a backend's shared object offers. The backend "name" is `libtercel_name.so`, and its source has
///
///     TERCEL_BACKEND_PLUGIN(.make_backend = make_my_backend)
struct BackendPlugin {
  /// A plugin is for one release alone. These two stay first in every release, so that any other can refuse it.
  const char* version = TERCEL_VERSION;
  size_t layout = sizeof(Node) + 1000 * (sizeof(SessionOptions) + 1000 * Operations::kSize);

  /// Called for each session. Throws an `Error` of kind `Device` if the backend cannot run on this machine.
  std::shared_ptr<const IBackend> (*make_backend)(const SessionOptions& options) = nullptr;

  /// Optional. Throws as `make_backend` does.
  std::vector<DeviceInfo> (*list_devices)(const DeviceOptions& options) = nullptr;
};

}  // namespace tercel

#define TERCEL_BACKEND_PLUGIN(...)                                                \
  extern "C" TERCEL_EXPORT const tercel::BackendPlugin* tercel_backend_plugin() { \
    static const tercel::BackendPlugin plugin{__VA_ARGS__};                       \
    return &plugin;                                                               \
  }
