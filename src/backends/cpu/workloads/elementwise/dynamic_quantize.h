#pragma once

#include <cstdint>

#include "backends/cpu/kernels/kernels.h"
#include "graph/definitions/dynamic_range.h"

namespace tercel::cpu {

/// DynamicQuantize of `count` floats, on the calling thread.
DynamicRange quantize_dynamically(const Kernels& kernels, int64_t count, const float* x, uint8_t* integers);

}  // namespace tercel::cpu
