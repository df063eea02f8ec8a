#pragma once

// The options of Arm NN's TFLite delegate, which Tercel's delegate and `tercel.litert` both take.

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "tercel/session.h"

namespace tercel::detail {

enum class LogSeverity : uint8_t { Trace, Debug, Info, Warning, Error, Fatal };

struct DelegateOptions {
  SessionOptions session;  ///< Its `threads` is 0 where the interpreter's count applies.
  bool allows_fallback = true;
  LogSeverity severity = LogSeverity::Warning;

  /// Warnings about what was asked for but has no effect. Empty if `severity` hides warnings.
  std::vector<std::string> notes;
};

/// Throws for an unknown key, a wrong value, or a list of backends of which none can start.
TERCEL_API DelegateOptions parse_delegate_options(const std::map<std::string, std::string>& given);

}  // namespace tercel::detail
