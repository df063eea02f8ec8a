#include "backends/opencl/operations/depthwise.h"

#include <utility>

#include "backends/opencl/cost_model.h"
#include "backends/opencl/operations/tiles.h"
#include "core/arithmetic.h"
#include "core/errors.h"

namespace tercel::opencl {
namespace {

/// Whether sliding.cl has a kernel for this window.
bool has_sliding_window(const WindowGeometry& geometry) {
  const auto& [depth, height, width] = geometry.axes;
  return depth == WindowAxis() && height.kernel == width.kernel &&
         (width.kernel == 3 || width.kernel == 5 || width.kernel == 7) && height.stride == width.stride &&
         width.stride <= 2 && height.dilation == 1 && width.dilation == 1;
}

}  // namespace

void prebuild_depthwise(const LayerLaunch& fused, const WindowGeometry& geometry) {
  if (!has_sliding_window(geometry)) {
    fused.plan.programs_for_other_shapes.push_back(fused.program("depthwise.cl"));
  }
}

void convolve_narrow_groups(LayerLaunch& launch, const WindowGeometry& geometry) {
  LaunchPlan& plan = launch.plan;
  Layer& layer = launch.layer;
  const WindowAxis& axis = geometry.axes[2];
  const int64_t size = axis.kernel;
  const bool is_one_to_one = launch.window.is_transposed == 0 && layer.channels.value == 1 &&
                             geometry.input_channels == geometry.output_channels;
  const bool may_fuse = is_one_to_one && size == 3 && geometry.axes[1].kernel == 3 &&
                        cost::prefers_tiles(plan.device) && is_float(plan.input().info.type);
  if (may_fuse) {
    plan.programs_for_other_shapes = {separable_program(launch)};
  }

  const int64_t group_outputs = std::exchange(layer.columns, narrow(geometry.output_channels));
  const int64_t quads = ceil_div(layer.columns, 4);
  launch.pack_weights_kn(0);
  launch.launch(launch.program("depthwise.cl"), "depthwise", {quads * layer.rows}, divisor(quads),
                divisor(group_outputs));
  if (is_one_to_one && has_sliding_window(geometry) && (layer.columns | layer.x_stride | layer.y_stride) % 4 == 0) {
    const int64_t pixel_groups = ceil_div(geometry.output[2], kDepthwisePixels);
    const int64_t line_groups = ceil_div(geometry.output[1], TERCEL_SLIDING_LINES(size, axis.stride));
    const ProgramName program =
        may_fuse ? separable_program(launch) : launch.program("sliding.cl", text("-DSIZE={}", size));
    launch.launch(program, axis.stride == 1 ? "slide_by_1" : "slide_by_2",
                  {quads * pixel_groups * line_groups * geometry.batch * geometry.output[0]}, divisor(quads),
                  divisor(pixel_groups), divisor(line_groups));
    plan.prefer_last_where_aligned();
  }
  plan.method = Method::Depthwise;
}

}  // namespace tercel::opencl
