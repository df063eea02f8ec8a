#include "backends/opencl/operations/split_k.h"

namespace tercel::opencl {

SplitSums::SplitSums(LaunchPlan& plan, const cost::TiledGemm& gemm, DataType sum_type)
    : phases{kComputeSplits | kReduceSplits} {
  if (gemm.splits == 1) {
    return;
  }
  partials = plan.scratch({sum_type, {gemm.tiles, gemm.splits, gemm.tile_rows, gemm.tile_columns}});
  if (plan.device.takes_ptx) {
    arrivals = plan.table(std::vector<uint32_t>(gemm.tiles));
  } else {
    phases = {kComputeSplits, kReduceSplits};
  }
}

int64_t groups_of(const cost::TiledGemm& gemm, int phases) {
  return gemm.tiles * ((phases & kComputeSplits) != 0 ? gemm.splits : 1);
}

}  // namespace tercel::opencl
