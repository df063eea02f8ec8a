#pragma once

// Many cores take a hundred times longer to multiply a denormal, and trained weights are often that small in dead
// channels. So denormals count as zero inside sums of products, and only there: `log(p + 1e-38)` needs them. A
// fused residual is no part of the sum; kernels/products/residual_denormals.h says how it keeps its own.

#include "backends/cpu/workloads/offers.h"

namespace tercel::cpu {

/// Whether the node is a convolution, a matrix product, attention or a recurrent layer, on floats.
bool sums_float_products(const Request& request);

/// Makes the offer's workload run with denormals flushed to zero.
void flush_denormals_in(Offer& offer);

}  // namespace tercel::cpu
