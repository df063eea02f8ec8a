#include <cstring>
#include <memory>

#include "drop_ins/onnxruntime/entry.h"
#include "drop_ins/onnxruntime/options.h"

struct OrtPrepackedWeightsContainer {};

namespace tercel::ort {
namespace {

OrtEnv* make_environment(int severity, const char* id, OrtLoggingFunction function = nullptr, void* user_data = nullptr,
                         OrtThreadingOptions threads = {}) {
  return new OrtEnv{{severity, id != nullptr ? id : "", function, user_data}, threads};
}

/// Never CUDA's, since callers who see it go on to pass device pointers.
std::span<const char* const> available_providers() {
  static constexpr const char* kProviders[] = {"OpenCLExecutionProvider", "CPUExecutionProvider"};
  const auto is_gpu = [](const DeviceInfo& device) { return device.backend == "opencl" && device.kind == "gpu"; };
  return std::span(kProviders).subspan(std::ranges::any_of(list_devices().devices, is_gpu) ? 0 : 1);
}

}  // namespace

std::vector<Entry> environment_entries() {
  return {
      entry<"CreateEnv">([](int severity, const char* id, OrtEnv*& made) { made = make_environment(severity, id); }),
      entry<"CreateEnvWithCustomLogger">(
          [](OrtLoggingFunction function, void* user_data, int severity, const char* id, OrtEnv*& made) {
            made = make_environment(severity, id, function, user_data);
          }),
      entry<"CreateEnvWithGlobalThreadPools">(
          [](int severity, const char* id, const OrtThreadingOptions& threads, OrtEnv*& made) {
            made = make_environment(severity, id, nullptr, nullptr, threads);
          }),
      entry<"CreateEnvWithCustomLoggerAndGlobalThreadPools">(
          [](OrtLoggingFunction function, void* user_data, int severity, const char* id,
             const OrtThreadingOptions& threads,
             OrtEnv*& made) { made = make_environment(severity, id, function, user_data, threads); }),
      entry<"UpdateEnvWithCustomLogLevel">([](OrtEnv& environment, int level) { environment.logger.severity = level; }),
      release_entry<"ReleaseEnv", OrtEnv>(),

      // Tercel has no telemetry.
      harmless_entry<"EnableTelemetryEvents", const OrtEnv>(),
      harmless_entry<"DisableTelemetryEvents", const OrtEnv>(),
      harmless_entry<"SetLanguageProjection", const OrtEnv, int>(),

      entry<"CreateThreadingOptions">([](OrtThreadingOptions*& made) { made = new OrtThreadingOptions(); }),
      entry<"SetGlobalIntraOpNumThreads">([](OrtThreadingOptions& options, int count) { options.threads = count; }),
      harmless_entry<"SetGlobalInterOpNumThreads", OrtThreadingOptions, int>(),
      harmless_entry<"SetGlobalSpinControl", OrtThreadingOptions, int>(),
      harmless_entry<"SetGlobalDenormalAsZero", OrtThreadingOptions>(),
      release_entry<"ReleaseThreadingOptions", OrtThreadingOptions>(),

      entry<"CreatePrepackedWeightsContainer">(
          [](OrtPrepackedWeightsContainer*& made) { made = new OrtPrepackedWeightsContainer(); }),
      release_entry<"ReleasePrepackedWeightsContainer", OrtPrepackedWeightsContainer>(),

      // The list is static, so there is nothing to release.
      entry<"GetAvailableProviders">([](const char* const*& names, int& count) {
        const std::span providers = available_providers();
        names = providers.data();
        count = static_cast<int>(providers.size());
      }),
      entry<"ReleaseAvailableProviders">([](char**, int) {}),
  };
}

}  // namespace tercel::ort
