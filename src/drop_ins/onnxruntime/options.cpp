#include "drop_ins/onnxruntime/options.h"

#include <cctype>
#include <cstdio>

#include "drop_ins/onnxruntime/entry.h"

namespace tercel::ort {
namespace {

/// Config entries that would change what is loaded or written. The others tune ONNX Runtime's own internals.
struct RefusedEntry {
  std::string_view key;
  std::string_view neutral_value;
  std::string_view reason;
};

constexpr RefusedEntry kRefusedEntries[] = {
    {"session.load_model_format", "ONNX", "Tercel reads no .ort files"},
    {"session.save_model_format", "ONNX", "Tercel writes no .ort files"},
    {"session.model_external_initializers_file_folder_path", "", "load the model from its path"},
    {"ep.context_enable", "0", "Tercel plans a model when it runs, and has no compiled form of it"},
};

void add_config_entry(OrtSessionOptions& options, std::string_view key, std::string_view value) {
  const RefusedEntry* refused = std::ranges::find(kRefusedEntries, key, &RefusedEntry::key);
  if (refused != std::end(kRefusedEntries) && value != refused->neutral_value) {
    unsupported("{} cannot be {}: {}", key, quote(value), refused->reason);
  }
  options.entries[std::string(key)] = value;
}

void get_config_entry(const OrtSessionOptions& options, std::string_view key, char* buffer, size_t& size) {
  const auto found = options.entries.find(key);
  if (found == options.entries.end()) {
    refuse("there is no config entry {}", quote(key));
  }
  const size_t room = std::exchange(size, found->second.size() + 1);
  if (buffer != nullptr) {
    if (room < size) {
      refuse("the buffer has {} bytes, but the entry needs {}", room, size);
    }
    std::copy_n(found->second.c_str(), size, buffer);
  }
}

void append_named_provider(OrtSessionOptions& options, std::string_view name, const char* const* keys,
                           const char* const* values, size_t count) {
  TextPairs pairs;
  for (size_t index = 0; index < count; ++index) {
    pairs[not_null(not_null(keys, "argument 3")[index], "a key")] =
        not_null(not_null(values, "argument 4")[index], "a value");
  }
  options.append_provider(name, pairs);
}

SessionOptions opencl_options(const TextPairs& given) {
  SessionOptions options{.backends = {"opencl"}};
  for (const auto& [key, value] : given) {
    if (key == "device") {
      options.device.name = value;
    } else if (key == "cache_dir") {
      options.device.cache_folder = value;
    } else if (key == "tune" && (value == "0" || value == "1")) {
      options.device.tune = value == "1";
    } else if (key == "precision" && (value == "float16" || value == "float32")) {
      options.precision = value == "float16" ? DataType::Float16 : DataType::Float32;
    } else {
      refuse("the OpenCL provider takes device, cache_dir, tune (0 or 1) and precision (float16 or float32), not {}",
             quote(text("{}={}", key, value)));
    }
  }
  return options;
}

std::function<void(std::string_view)> warning_log(const Logger& own, const Logger& shared) {
  Logger logger = own.function != nullptr ? own : shared;
  logger.severity = own.severity >= 0 ? own.severity : shared.severity;
  logger.id = own.id.empty() ? shared.id : own.id;
  return [logger](std::string_view message) {
    if (logger.severity > kOrtWarningSeverity) {
      return;
    }
    if (logger.function != nullptr) {
      logger.function(logger.user_data, kOrtWarningSeverity, "tercel", logger.id.c_str(), "",
                      std::string(message).c_str());
    } else {
      std::fputs(text("tercel: {}\n", message).c_str(), stderr);
    }
  };
}

void set_terminate(OrtRunOptions& options, bool terminates) {
  const std::lock_guard lock(options.stop_mutex);
  if (terminates) {
    options.stop.request_stop();
  } else if (options.stop.stop_requested()) {
    options.stop = {};
  }
}

}  // namespace

std::vector<Entry> option_entries() {
  using Options = OrtSessionOptions;
  return {
      entry<"CreateSessionOptions">([](Options*& made) { made = new Options(); }),
      entry<"CloneSessionOptions">([](const Options& options, Options*& made) { made = new Options(options); }),
      release_entry<"ReleaseSessionOptions", Options>(),
      entry<"SetIntraOpNumThreads">([](Options& options, int count) { options.threads = count; }),
      entry<"DisablePerSessionThreads">([](Options& options) { options.uses_shared_threads = true; }),
      entry<"SetSessionGraphOptimizationLevel">([](Options& options, int level) { options.optimizes = level != 0; }),
      entry<"SetSessionLogId">([](Options& options, std::string_view id) { options.logger.id = id; }),
      entry<"SetSessionLogSeverityLevel">([](Options& options, int level) { options.logger.severity = level; }),
      entry<"SetUserLoggingFunction">([](Options& options, OrtLoggingFunction function, void* user_data) {
        options.logger.function = function;
        options.logger.user_data = user_data;
      }),
      entry<"AddFreeDimensionOverrideByName">([](Options& options, std::string_view name, int64_t extent) {
        if (name.empty() || extent < 0) {
          refuse("the axis {} cannot be fixed at {}", quote(name), extent);
        }
        options.fixed_axes[std::string(name)] = extent;
      }),
      entry<"AddSessionConfigEntry">([](Options& options, std::string_view key, std::string_view value) {
        add_config_entry(options, key, value);
      }),
      entry<"HasSessionConfigEntry">(
          [](const Options& options, std::string_view key, int& has) { has = options.entries.contains(key); }),
      entry<"GetSessionConfigEntry">([](const Options& options, std::string_view key, char* buffer, size_t& size) {
        get_config_entry(options, key, buffer, size);
      }),
      entry<"SessionOptionsAppendExecutionProvider">(
          [](Options& options, std::string_view name, const char* const* keys, const char* const* values,
             size_t count) { append_named_provider(options, name, keys, values, count); }),
      harmless_entry<"SetInterOpNumThreads", Options, int>(),
      harmless_entry<"SetSessionExecutionMode", Options, int>(),
      harmless_entry<"SetSessionLogVerbosityLevel", Options, int>(),
      harmless_entry<"SetDeterministicCompute", Options, bool>(),
      harmless_entry<"DisableProfiling", Options>(),
      harmless_entry<"EnableMemPattern", Options>(),
      harmless_entry<"DisableMemPattern", Options>(),
      harmless_entry<"EnableCpuMemArena", Options>(),
      harmless_entry<"DisableCpuMemArena", Options>(),

      entry<"CreateRunOptions">([](OrtRunOptions*& made) { made = new OrtRunOptions(); }),
      release_entry<"ReleaseRunOptions", OrtRunOptions>(),
      entry<"RunOptionsSetTerminate">([](OrtRunOptions& options) { set_terminate(options, true); }),
      entry<"RunOptionsUnsetTerminate">([](OrtRunOptions& options) { set_terminate(options, false); }),
      entry<"RunOptionsSetRunLogVerbosityLevel">([](OrtRunOptions& options, int level) { options.verbosity = level; }),
      entry<"RunOptionsSetRunLogSeverityLevel">([](OrtRunOptions& options, int level) { options.severity = level; }),
      entry<"RunOptionsSetRunTag">([](OrtRunOptions& options, std::string_view tag) { options.tag = tag; }),
      entry<"RunOptionsGetRunLogVerbosityLevel">(
          [](const OrtRunOptions& options, int& level) { level = options.verbosity; }),
      entry<"RunOptionsGetRunLogSeverityLevel">(
          [](const OrtRunOptions& options, int& level) { level = options.severity; }),
      entry<"RunOptionsGetRunTag">([](const OrtRunOptions& options, const char*& tag) { tag = options.tag.c_str(); }),
      entry<"AddRunConfigEntry">([](OrtRunOptions& options, std::string_view key, std::string_view value) {
        options.entries[std::string(key)] = value;
      }),
      plain_entry<"GetRunConfigEntry">([](const OrtRunOptions* options, const char* key) -> const char* {
        if (options == nullptr || key == nullptr) {
          return nullptr;
        }
        const auto found = options->entries.find(std::string_view(key));
        return found != options->entries.end() ? found->second.c_str() : nullptr;
      }),
  };
}

}  // namespace tercel::ort

using namespace tercel;

void OrtSessionOptions::append_provider(std::string_view name, const ort::TextPairs& options) {
  std::string kind(name.substr(0, name.find("ExecutionProvider")));
  std::ranges::transform(kind, kind.begin(), [](unsigned char letter) { return std::tolower(letter); });
  const bool is_on_cpu = kind == "cpu" || kind == "xnnpack" || kind == "openvino" || kind == "acl";
  if (!is_on_cpu && kind != "opencl") {
    unsupported("Tercel has no provider {}; its own are CPU and OpenCL", quote(name));
  }
  SessionOptions chosen = is_on_cpu ? SessionOptions() : ort::opencl_options(options);
  if (!provider) {
    provider = std::move(chosen);
  }
}

SessionOptions OrtSessionOptions::in(const OrtEnv& environment) const {
  SessionOptions options = provider.value_or(SessionOptions());
  options.threads = std::max(uses_shared_threads ? environment.shared_threads.threads : threads, 0);
  options.disabled_mutators.assign(optimizes ? 0 : 1, "all");
  options.log = ort::warning_log(logger, environment.logger);
  const auto no_fallback = entries.find("session.disable_cpu_ep_fallback");
  options.strict = no_fallback != entries.end() && no_fallback->second == "1";
  if (options.strict && options.backends.front() == "cpu") {
    ort::refuse("session.disable_cpu_ep_fallback is set, but the provider is the CPU");
  }
  return options;
}

std::stop_token OrtRunOptions::stop_token() const {
  const std::lock_guard lock(stop_mutex);
  return stop.get_token();
}
