#pragma once

#include <optional>
#include <span>
#include <vector>

#include "tercel/sdk/descriptors.h"
#include "tercel/tensor.h"

namespace tercel::detail {

/// One operation's outputs on the reference backend, with no session, for a plugin that checks its own kernels.
TERCEL_API std::vector<Tensor> reference_outputs(const Descriptor& descriptor,
                                                 std::span<const std::optional<Tensor>> inputs);

}  // namespace tercel::detail
