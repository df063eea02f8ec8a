#include <numeric>

#include "backends/opencl/operations/arguments.h"
#include "backends/opencl/operations/operations.h"
#include "core/element_types.h"
#include "core/errors.h"
#include "graph/definitions/requantize.h"
#include "graph/definitions/resize_taps.h"

namespace tercel::opencl {
namespace {

constexpr size_t kMaxResizedAxes = 3;

void resize_nearest(LaunchPlan& plan, const ResizeDescriptor& resize) {
  const TensorInfo x = plan.input().info;
  std::vector<std::vector<int64_t>> sources(x.rank());
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    sources[axis].resize(resize.axes[axis].size);
    std::iota(sources[axis].begin(), sources[axis].end(), 0);
    if (is_resized(resize, axis, x.shape[axis])) {
      const ResizeTaps taps = resize_taps(resize, axis, x.shape[axis]);
      for (int64_t& source : sources[axis]) {
        source = taps.outside[source] ? -1 : taps.indices[source];
      }
    }
  }
  std::vector<int64_t> fill(1);
  convert_elements(DataType::Float32, &resize.extrapolation_value, x.type, fill.data(), 1);
  add_remap(plan, sources, plan.table(fill));
}

}  // namespace

template <>
void describe(LaunchPlan& plan, const ResizeDescriptor& resize) {
  if (resize.interpolation == Interpolation::Nearest) {
    resize_nearest(plan, resize);
    return;
  }
  const Operand x = plan.input();
  const Operand& y = plan.output();
  const int bits = resize_weight_bits(x.info.type);
  double multiplier = resize.quantized ? resize.quantized->multipliers[0] : 1;

  // The kernel always has three axes. Those that are not needed take the first tap, which changes nothing.
  std::vector<int> offsets{0};
  std::vector<float> weights{1};
  cl_int4 first_taps{};
  cl_int4 tap_counts{{1, 1, 1}};
  Strides x_strides = x.strides();
  std::array<Strides, kMaxResizedAxes> tap_strides;
  tap_strides.fill(Strides(x.info.rank(), 0));
  size_t slot = kMaxResizedAxes;
  for (size_t axis = x.info.rank(); axis-- > 0;) {
    if (!is_resized(resize, axis, x.shape()[axis])) {
      continue;
    }
    if (slot-- == 0) {
      unsupported("it interpolates along no more than {} axes", kMaxResizedAxes);
    }
    const ResizeTaps taps = resize_taps(resize, axis, x.shape()[axis]);
    const std::vector<int32_t> whole = resize.quantized ? integer_weights(taps, bits) : std::vector<int32_t>();
    first_taps.s[slot] = narrow(std::ssize(offsets));
    tap_counts.s[slot] = narrow(taps.taps);
    tap_strides[slot][axis] = taps.taps;
    for (size_t tap = 0; tap < taps.indices.size(); ++tap) {
      offsets.push_back(taps.outside[tap / taps.taps] ? -1 : narrow(taps.indices[tap] * x_strides[axis]));
      weights.push_back(static_cast<float>(resize.quantized ? whole[tap] : taps.weights[tap]));
    }
    x_strides[axis] = 0;
    multiplier = std::ldexp(multiplier, -bits);
  }
  // A work item's lanes share their taps, so they must lie along an axis that is not resized.
  const PerAxis<IndexerAxis> axes =
      coalesce_axes(y.shape(), {y.strides(), x_strides, tap_strides[0], tap_strides[1], tap_strides[2]});
  const Indexer indexer = make_indexer(axes, !axes.empty() && axes[0].strides[1] != 0 ? 4 : 1);
  plan.method = Method::Taps;
  plan.launch(program_for("resize.cl", x.info.type), "resize", items_of(indexer), y, x, plan.table(offsets),
              plan.table(weights), indexer, first_taps, tap_counts, resize.extrapolation_value,
              coding_of(x.info.type, resize.quantized), multiplier_of(multiplier), output_range(resize.quantized));
}

}  // namespace tercel::opencl
