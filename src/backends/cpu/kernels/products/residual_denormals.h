#pragma once

// Products run with denormals flushed to zero (see workloads/denormals.h), but a fused residual must keep them:
// log(relu(x * w) + 1e-38) is finite. To write the control register around each tile would drain the pipeline. So a
// tile tests its residual, with three integer instructions for each vector, and leaves the rare one that has a denormal
// to `apply_epilogue`, which does change the mode.

#include "backends/cpu/simd/simd.h"

namespace tercel::cpu::TERCEL_SET {

/// `visit_all(test)` calls `test(Vec)` for each vector.
template <typename VisitAll>
[[gnu::always_inline]] inline bool has_denormals(VisitAll visit_all) {
  if constexpr (sizeof(Real) < sizeof(float)) {
    return false;  // Only floats are flushed.
  } else {
    // Doubling the bits drops the sign. Negating them then leaves a zero at 0, and puts denormals above all else.
    constexpr uint32_t kLeastNormalNegated = 0xff000000U;
    const auto greater = [](Bits a, Bits b) { return a > b ? a : b; };
    Bits most{};
    visit_all([&](Vec x) { most = greater(most, 0U - (to_bits(x) << 1)); });
    return across_lanes(most, greater)[0] > kLeastNormalNegated;
  }
}

}  // namespace tercel::cpu::TERCEL_SET
