#include "runtime/backends.h"

#include <algorithm>
#include <cstdio>
#include <set>

#include "backends/cpu/cpu_backend.h"
#include "backends/cpu/kernel_sets.h"
#include "backends/cpu/processor.h"
#include "backends/reference/reference_backend.h"
#include "core/errors.h"
#include "runtime/plugins.h"

namespace tercel {
namespace {

std::shared_ptr<const IBackend> make_backend(std::string_view name, const SessionOptions& options, int threads) {
  for (const std::shared_ptr<const IBackend>& custom : options.custom_backends) {
    if (!custom) {
      fail(ErrorKind::InvalidArgument, "custom_backends holds a null pointer");
    }
    if (custom->name() == name) {
      return custom;
    }
  }
  if (name == "cpu") {
    return std::make_shared<cpu::CpuBackend>(
        cpu::Target{cpu::select_kernels(), threads, options.compact_weights, options.precision == DataType::BFloat16});
  }
  if (name == "reference") {
    return std::make_shared<reference::ReferenceBackend>();
  }
  const BackendPlugin* plugin = load_plugin(name);
  if (plugin == nullptr) {
    fail(ErrorKind::InvalidArgument, "there is no backend {}; the backends are cpu, reference, {}", quote(name),
         join(plugin_names(), printable));
  }
  std::shared_ptr<const IBackend> backend = plugin->make_backend(options);
  if (!backend) {
    fail(ErrorKind::Internal, "the plugin {} made no backend", quote(name));
  }
  return backend;
}

}  // namespace

Log log_of(const SessionOptions& options) {
  const auto to_standard_error = [](std::string_view message) {
    std::fputs(text("tercel: {}\n", message).c_str(), stderr);
  };
  return options.log ? options.log : to_standard_error;
}

std::string_view own_backend_name(std::string_view name) {
  return name == "CpuRef" ? "reference" : name == "CpuAcc" ? "cpu" : name == "GpuAcc" ? "opencl" : name;
}

Backends make_backends(const SessionOptions& options, int threads, const Log& log) {
  std::vector<std::string_view> names(options.backends.begin(), options.backends.end());
  std::ranges::transform(names, names.begin(), own_backend_name);
  if (names.empty() || !options.strict) {
    names.emplace_back("cpu");
  }
  if (!options.strict) {
    names.emplace_back("reference");
  }
  Backends backends;
  std::set<std::string_view> seen;
  for (const std::string_view name : names) {
    try {
      if (seen.insert(name).second) {
        backends.push_back(make_backend(name, options, threads));
      }
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::Device) {
        throw;
      }
      const std::string reason = text("the backend {} cannot start: {}", quote(name), error.what());
      if (options.strict) {
        throw Error(ErrorKind::Device, reason);
      }
      log(reason + ". The next backend is used");
    }
  }
  return backends;
}

std::unique_ptr<ITensorHandle> allocate_on_device(const TensorInfo& info, const DeviceOptions& options) {
  SessionOptions session;
  session.device = options;
  return make_backend("opencl", session, 1)->device()->allocate(info);
}

DeviceList list_devices(const DeviceOptions& options) {
  DeviceList list{.devices = {cpu::describe_processor()}};
  for (const std::string& name : plugin_names()) {
    try {
      const BackendPlugin* plugin = load_plugin(name);
      if (plugin != nullptr && plugin->list_devices != nullptr) {
        std::ranges::move(plugin->list_devices(options), std::back_inserter(list.devices));
      }
    } catch (const Error& error) {
      list.unavailable.emplace_back(name, error.what());
    }
  }
  return list;
}

}  // namespace tercel
