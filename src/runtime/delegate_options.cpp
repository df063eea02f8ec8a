#include "tercel/detail/delegate_options.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <functional>
#include <span>
#include <sstream>
#include <string_view>

#include "core/errors.h"
#include "runtime/backends.h"

namespace tercel::detail {
namespace {

/// They ask for reports, or for what Tercel always does, so none can change a result.
constexpr std::string_view kOptionsWithoutEffect[] = {"allow-expanded-dims",
                                                      "counter-capture-period",
                                                      "debug-data",
                                                      "dynamic-backends-path",
                                                      "enable-external-profiling",
                                                      "enable-internal-profiling",
                                                      "file-only-external-profiling",
                                                      "gpu-enable-profiling",
                                                      "gpu-kernel-profiling-enabled",
                                                      "gpu-mlgo-tuning-file",
                                                      "incoming-capture-file",
                                                      "infer-output-shape",
                                                      "internal-profiling-detail",
                                                      "memory-import",
                                                      "outgoing-capture-file",
                                                      "profiling-file-format",
                                                      "serialize-to-dot",
                                                      "timeline-profiling"};

struct GivenOption {
  const std::string& key;
  const std::string& value;

  size_t choice(std::initializer_list<std::string_view> choices) const {
    const auto is_given = [&](std::string_view word) {
      return std::ranges::equal(value, word, {}, [](unsigned char letter) { return std::tolower(letter); });
    };
    const auto* found = std::ranges::find_if(choices, is_given);
    if (found == choices.end()) {
      refuse("one of " + join(choices, std::identity()));
    }
    return static_cast<size_t>(found - choices.begin());
  }

  bool is_true() const { return choice({"false", "true", "0", "1"}) % 2 == 1; }

  int count() const {
    int number = 0;
    const auto [end, error] = std::from_chars(value.data(), value.data() + value.size(), number);
    if (error != std::errc() || end != value.data() + value.size() || number < 0) {
      refuse("a count");
    }
    return number;
  }

  /// Arm NN's file has a format of its own, and is left alone.
  std::string folder_beside() const { return value.empty() ? "" : value + ".tercel"; }

  [[noreturn]] void refuse(const std::string& wanted) const {
    fail(ErrorKind::InvalidArgument, "the option {} is {}, but must be {}", key, quote(value), wanted);
  }
};

/// As in Arm NN, those that cannot start are passed over.
void choose_backends(const GivenOption& option, DelegateOptions& options) {
  std::string words = option.value;
  std::ranges::replace(words, ',', ' ');
  std::istringstream stream(words);
  const std::vector<std::string> names{std::istream_iterator<std::string>(stream), {}};
  const auto is_for_cpu = [](const std::string& name) {
    return own_backend_name(name) == "cpu" || own_backend_name(name) == "reference";
  };
  std::vector<std::string>& chosen = options.session.backends = {};
  for (const std::string& name : names) {
    // OpenCL on a CPU is slower than the cpu backend, so it stands in for a GPU only where nothing else is named.
    const auto will_do = [&](const DeviceInfo& device) {
      return device.backend == own_backend_name(name) &&
             (name != "GpuAcc" || device.kind == "gpu" || std::ranges::none_of(names, is_for_cpu));
    };
    if (is_for_cpu(name) || std::ranges::any_of(list_devices().devices, will_do)) {
      chosen.emplace_back(own_backend_name(name));
    } else {
      options.notes.push_back(text("the backend {} has no device here, and is passed over", quote(name)));
    }
  }
  if (chosen.empty()) {
    fail(ErrorKind::InvalidArgument, "none of the backends {} can start; CpuAcc and CpuRef always can",
         quote(option.value));
  }
}

struct DelegateOption {
  std::string_view key;
  void (*apply)(const GivenOption& option, DelegateOptions& options);
};

template <DataType Type>
void reduce_precision(const GivenOption& option, DelegateOptions& options) {
  if (option.is_true() && std::exchange(options.session.precision, Type) != DataType::Float32) {
    fail(ErrorKind::InvalidArgument, "reduce-fp32-to-fp16 and reduce-fp32-to-bf16 cannot both be true");
  }
}

// Applied in this order, so of the two paths the cached network's wins. One folder holds programs and tuning.
// clang-format off
constexpr DelegateOption kDelegateOptions[] = {
    {"backends", choose_backends},
    {"number-of-threads", [](auto& option, auto& to) { to.session.threads = option.count(); }},
    {"reduce-fp32-to-fp16", reduce_precision<DataType::Float16>},
    {"reduce-fp32-to-bf16", reduce_precision<DataType::BFloat16>},
    {"enable-fast-math", [](auto& option, auto& to) { to.session.compact_weights = !option.is_true(); }},
    {"disable-tflite-runtime-fallback", [](auto& option, auto& to) { to.allows_fallback = !option.is_true(); }},
    {"logging-severity", [](auto& option, auto& to) {
       to.severity = static_cast<LogSeverity>(option.choice({"trace", "debug", "info", "warning", "error", "fatal"}));
     }},
    {"gpu-tuning-level", [](auto& option, auto& to) { to.session.device.tune = option.choice({"0", "1", "2", "3"}) > 0; }},
    {"gpu-tuning-file", [](auto& option, auto& to) { to.session.device.cache_folder = option.folder_beside(); }},
    {"cached-network-filepath", [](auto& option, auto& to) { to.session.device.cache_folder = option.folder_beside(); }},
    {"save-cached-network", [](auto& option, auto&) { option.is_true(); }},  // A folder that can be written always is.
};
// clang-format on

}  // namespace

DelegateOptions parse_delegate_options(const std::map<std::string, std::string>& given) {
  DelegateOptions options;
  for (const auto& [key, value] : given) {
    if (std::ranges::count(kOptionsWithoutEffect, key) > 0) {
      options.notes.push_back(text("Arm NN's option {} has no effect on Tercel", key));
    } else if (std::ranges::count(kDelegateOptions, key, &DelegateOption::key) == 0) {
      fail(ErrorKind::InvalidArgument, "there is no option {}; the options are {}", quote(key),
           join(kDelegateOptions, std::mem_fn(&DelegateOption::key)));
    }
  }
  for (const DelegateOption& option : kDelegateOptions) {
    if (const auto found = given.find(std::string(option.key)); found != given.end()) {
      option.apply({found->first, found->second}, options);
    }
  }
  if (options.severity > LogSeverity::Warning) {
    options.notes.clear();
  }
  return options;
}

}  // namespace tercel::detail
