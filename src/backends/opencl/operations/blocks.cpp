#include "backends/opencl/operations/blocks.h"

#include "core/arithmetic.h"

namespace tercel::opencl {

void multiply_by_blocks(const LayerLaunch& launch, std::string_view options, const Operand& zero_points) {
  const int64_t across = ceil_div(launch.layer.columns, kBlockColumns);
  const int64_t down = ceil_div(launch.layer.rows, kBlockRows);
  launch.launch(launch.program("product_blocks.cl", options), "multiply_blocks", {across * down * launch.matrices()},
                zero_points, divisor(across), divisor(down));
}

}  // namespace tercel::opencl
