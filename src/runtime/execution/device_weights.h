#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "runtime/planning/plan.h"

namespace tercel {

/// Reads, folds, uploads and packs those of `weights` that belong on a device, roughly in `order`, and puts each in its
/// place in `memory`.
void load_device_weights(std::span<const Plan::Weight> weights, std::span<const size_t> order, int threads,
                         std::span<std::shared_ptr<const ITensorHandle>> memory);

}  // namespace tercel
