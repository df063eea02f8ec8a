#include "tercel/sdk/plugin.h"

#include "backends/opencl/devices.h"

namespace tercel::opencl {
namespace {

std::shared_ptr<const IBackend> make_opencl_backend(const SessionOptions& options) {
  return CLRuntime::open(options.device)->backend(options.compact_weights);
}

}  // namespace
}  // namespace tercel::opencl

TERCEL_BACKEND_PLUGIN(.make_backend = tercel::opencl::make_opencl_backend,
                      .list_devices = tercel::opencl::list_opencl_devices)
