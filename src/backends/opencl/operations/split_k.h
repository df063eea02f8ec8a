#pragma once

// The host's side of kernels/split_k.cl.

#include <vector>

#include "backends/opencl/cost_model.h"
#include "backends/opencl/launch_plan.h"

namespace tercel::opencl {

/// The memory in which the splits of a tiled product meet, and the launches that it takes.
struct SplitSums {
  SplitSums(LaunchPlan& plan, const cost::TiledGemm& gemm, DataType sum_type);

  Operand partials;
  Operand arrivals;
  std::vector<int> phases;  ///< `Tiling::phases` of each launch.
};

/// The work groups of one of those launches.
int64_t groups_of(const cost::TiledGemm& gemm, int phases);

}  // namespace tercel::opencl
