#pragma once

#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include "tercel/sdk/backend.h"
#include "tercel/session.h"

namespace tercel {

using Backends = std::vector<std::shared_ptr<const IBackend>>;
using Log = std::function<void(std::string_view)>;

/// The options' own, or else standard error.
Log log_of(const SessionOptions& options);

/// Tercel's name for one of Arm NN's backends. Any other name is returned as it is.
std::string_view own_backend_name(std::string_view name);

/// The backends that `options` names and, unless it is strict, those to fall back on. One that cannot start on this
/// machine is logged and left out, or if `options` is strict, is an error.
Backends make_backends(const SessionOptions& options, int threads, const Log& log);

}  // namespace tercel
