#pragma once

#include <memory>

#include "tercel/sdk/backend.h"

namespace tercel {

/// Packs `values` into new memory on the host. The caller should hold no other reference to them,
/// so that they can be freed early if memory is short.
std::shared_ptr<const ITensorHandle> pack_constant(std::shared_ptr<const ITensorHandle> values, const Packing& packing,
                                                   IScheduler& scheduler);

}  // namespace tercel
