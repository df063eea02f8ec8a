#pragma once

#include <string>

#include "tercel/sdk/graph.h"

namespace tercel {

/// A placement's fallbacks in words, for reports, logs and errors. Empty if it has none.
std::string describe_fallbacks(const Placement& placement);

}  // namespace tercel
