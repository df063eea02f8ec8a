#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>

#include "drop_ins/onnxruntime/abi.h"
#include "tercel/detail/inferred_outputs.h"
#include "tercel/session.h"

namespace tercel::ort {

using TextPairs = std::map<std::string, std::string, std::less<>>;

/// A session's own, where it has one, comes before its environment's.
struct Logger {
  int severity = -1;  ///< -1 if it is not set.
  std::string id = {};
  OrtLoggingFunction function = nullptr;
  void* user_data = nullptr;
};

}  // namespace tercel::ort

struct OrtThreadingOptions {
  int threads = 0;
};

struct OrtEnv {
  tercel::ort::Logger logger;
  OrtThreadingOptions shared_threads = {};
};

struct OrtSessionOptions {
  void append_provider(std::string_view name, const tercel::ort::TextPairs& options);
  tercel::SessionOptions in(const OrtEnv& environment) const;

  int threads = 0;
  bool uses_shared_threads = false;
  bool optimizes = true;
  tercel::ort::Logger logger;
  tercel::ort::TextPairs entries;
  tercel::detail::AxisExtents fixed_axes;

  /// From the first provider, which takes all that it can.
  std::optional<tercel::SessionOptions> provider;
};

struct OrtRunOptions {
  std::stop_token stop_token() const;

  int severity = -1;
  int verbosity = 0;
  std::string tag;
  tercel::ort::TextPairs entries;
  mutable std::mutex stop_mutex;
  std::stop_source stop;
};
