#pragma once

#include "backends/cpu/workloads/offers.h"

namespace tercel::cpu {

/// The same layer with its input and weights rounded to bfloat16, if that is faster. Otherwise `in_floats`.
Offer in_bfloat16(const Request& request, Offer in_floats);

}  // namespace tercel::cpu
