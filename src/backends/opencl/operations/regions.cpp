// Launches the kernel that is generated for a region (region_source.h): lays its tensors out, and shares out its work.

#include "backends/opencl/operations/regions.h"

#include <algorithm>

#include "backends/opencl/cost_model.h"
#include "backends/opencl/operations/arguments.h"
#include "backends/opencl/operations/operations.h"
#include "backends/opencl/operations/region_probes.h"
#include "backends/opencl/operations/region_source.h"
#include "core/arithmetic.h"
#include "core/errors.h"

namespace tercel::opencl {
namespace {

constexpr size_t kMaxArgumentBytes = 1024;  // The least that OpenCL 1.2 allows a driver.

/// The `Layout` of region_steps.cl. The `inner` axes come first, so that a segment's quads have consecutive numbers.
class RegionLayout {
 public:
  RegionLayout(const RegionSource& source, AxisSet inner) : tensors_(source.tensors) {
    const Shape& shape = source.shape;
    add_axes(shape, inner);
    inner_rank_ = axes_.size();
    add_axes(shape, ~inner);
    // Quads lie along the innermost axis in memory. If that is not reduced, it is the first of the outer ones.
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      quad_axis_ = shape[axis] == 1 ? quad_axis_ : inner[axis] ? 0 : inner_rank_;
    }
    if (axes_.empty()) {
      axes_.push_back({1, std::vector<int64_t>(tensors_.size(), 1)});
    }
    if (axes_.size() > kRegionAxes) {
      unsupported("a generated kernel takes {} axes, and this region has {}", int{kRegionAxes}, axes_.size());
    }
  }

  /// A row of one element is no axis of its own, but a normalisation's quads must still lie along it.
  void keep_quads_within_segments() {
    if (inner_rank_ == 0) {
      if (axes_.size() == kRegionAxes) {
        unsupported("a generated kernel takes {} axes, and this region has more", int{kRegionAxes});
      }
      axes_.insert(axes_.begin(), {1, std::vector<int64_t>(tensors_.size(), 0)});
      inner_rank_ = 1;
      quad_axis_ = 0;
    }
  }

  int64_t segment_quads() const { return quads_in(0, inner_rank_); }
  int64_t segments() const { return quads_in(inner_rank_, axes_.size()); }
  bool has_contiguous_segments() const { return quad_axis_ < inner_rank_; }

  /// Whether every quad is whole, and is an aligned vector if its tensor starts as one.
  bool has_only_vectors() const {
    const auto keeps_alignment = [](const Axis& axis) {
      return std::ranges::all_of(axis.strides, [](int64_t stride) { return stride % 4 == 0; });
    };
    return quad_axis_ == 0 && axes_[0].extent % 4 == 0 &&
           std::ranges::count(axes_[0].strides, 1) == std::ssize(tensors_) &&
           std::all_of(axes_.begin() + 1, axes_.end(), keeps_alignment);
  }

  std::string bytes() const {
    RegionAxes head{.rank = static_cast<int>(axes_.size()),
                    .quad_axis = static_cast<int>(quad_axis_),
                    .length = narrow(axes_[quad_axis_].extent),
                    .extents = {}};
    std::vector<int> strides(tensors_.size() * (1 + kRegionAxes));
    auto next = std::ranges::transform(axes_[quad_axis_].strides, strides.begin(), narrow).out;
    for (size_t axis = 0; axis < axes_.size(); ++axis) {
      head.extents[axis] = divisor(quads_in(axis, axis + 1));
      next = std::ranges::transform(axes_[axis].strides, next, narrow).out;
    }
    return std::string(reinterpret_cast<const char*>(&head), sizeof(head))
        .append(reinterpret_cast<const char*>(strides.data()), strides.size() * sizeof(int));
  }

 private:
  struct Axis {
    int64_t extent;
    std::vector<int64_t> strides;
  };

  /// As `coalesce_axes`, for any number of tensors.
  void add_axes(const Shape& shape, AxisSet which) {
    const size_t first = axes_.size();
    for (size_t axis = shape.size(); axis-- > 0;) {
      if (!which[axis] || shape[axis] == 1) {
        continue;
      }
      Axis next{shape[axis], {}};
      for (const RegionTensor& tensor : tensors_) {
        next.strides.push_back(tensor.strides[axis]);
      }
      const auto follows = [&](int64_t inner, int64_t outer) { return inner * axes_.back().extent == outer; };
      if (axes_.size() > first && std::ranges::equal(axes_.back().strides, next.strides, follows)) {
        axes_.back().extent *= next.extent;
      } else {
        axes_.push_back(std::move(next));
      }
    }
  }

  int64_t quads_in(size_t first_axis, size_t end_axis) const {
    int64_t quads = 1;
    for (size_t axis = first_axis; axis < end_axis; ++axis) {
      quads *= ceil_div(axes_[axis].extent, axis == quad_axis_ ? 4 : 1);
    }
    return quads;
  }

  const std::vector<RegionTensor>& tensors_;
  std::vector<Axis> axes_;
  size_t inner_rank_ = 0;
  size_t quad_axis_ = 0;
};

/// All but its kernel, its range, and the arguments after the constants.
Launch region_launch(const LaunchPlan& plan, const RegionDescriptor& region, const RegionSource& source,
                     std::string_view file, const RegionLayout& layout) {
  Launch launch{program_for(file, DataType::Float32, source.needs_all_functions), {}, {0}};
  launch.program.generated = source.text;
  for (const RegionTensor& tensor : source.tensors) {
    launch.add_argument(tensor.operand);
  }
  launch.values = {layout.bytes(), source.constants};
  launch.make_probes = [region, inputs = plan.inputs] { return region_probes(region, inputs); };
  const size_t bytes = source.tensors.size() * (sizeof(cl_mem) + sizeof(cl_ulong)) + launch.values[0].size() +
                       source.constants.size() + sizeof(Segments) + sizeof(int);
  if (bytes > kMaxArgumentBytes) {
    unsupported("a kernel's arguments may have {} bytes, and this region's have {}", kMaxArgumentBytes, bytes);
  }
  return launch;
}

void add_segment_kernel(LaunchPlan& plan, Launch launch, const RegionLayout& layout, bool normalises) {
  const Device& device = plan.device;
  const int group_size = cost::cooperative_group_size(device);
  const int64_t count = layout.segments();
  const int64_t quads = layout.segment_quads();
  // A row is shared out in the same way whether or not it is then held, so that alignment changes no bit.
  const bool fits_registers = normalises && device.has_local_memory && quads <= int64_t{kHeldQuads} * group_size;
  const int64_t items = fits_registers
                            ? std::max(ceil_div(quads, kHeldQuads), cost::items_per_held_row(quads))
                            : cost::items_per_segment(device, count, quads, layout.has_contiguous_segments());
  const Segments segments = segments_of(group_size, count, quads, items, layout.has_contiguous_segments());
  const bool is_alone = !device.has_local_memory && segments.items == 1;
  launch.program.options += device.has_local_memory ? " -DDEDICATED_LOCAL_MEMORY" : "";
  launch.program = with_shuffles(device, std::move(launch.program));
  launch.kernel = is_alone ? "alone" : "together";
  launch.range = is_alone ? Range{count} : Range{round_up(count * segments.items, group_size), group_size};
  launch.add_argument(segments);
  plan.add(launch);
  if (fits_registers && layout.has_only_vectors()) {
    launch.kernel = "held";
    plan.add(std::move(launch));
    plan.prefer_last_where_aligned();
  }
}

}  // namespace

RegionRole region_role_of(const Descriptor& operation, const LaunchPlan& plan) {
  const auto* transpose = operation.as<TransposeDescriptor>();
  if (const TensorInfo& y = plan.output().info; transpose != nullptr && y.rank() > 0) {
    const bool keeps_rows = transpose->dim_mappings[y.rank() - 1] == y.rank() - 1;
    if (!keeps_rows && !cost::fuses_transpose(y.channels())) {
      return RegionRole::None;
    }
  }
  return generated_role(operation, plan.inputs, plan.output().info);
}

void add_generated_kernel(LaunchPlan& plan, const RegionDescriptor& region) {
  const RegionSource source = write_region(plan, region, steps_of(region, plan.inputs));
  plan.in_place_inputs = source.in_place_inputs;
  // An offer is for dense tensors. A row stride keeps axes from merging, which must not leave too many.
  plan.allows_row_strides = std::ssize(source.shape) - std::ranges::count(source.shape, 1) < kRegionAxes;
  const Descriptor& last = region.nodes[last_computed_node(region)].descriptor;
  const auto* reduce = last.as<ReduceDescriptor>();
  const auto* normalize = last.as<NormalizeDescriptor>();
  RegionLayout layout(source, reduce != nullptr ? reduce->axes : normalize != nullptr ? normalize->axes : AxisSet());
  if (normalize != nullptr) {
    layout.keep_quads_within_segments();
  }
  if (reduce != nullptr || normalize != nullptr) {
    add_segment_kernel(plan, region_launch(plan, region, source, "region_segments.cl", layout), layout,
                       normalize != nullptr);
    return;
  }
  Launch launch = region_launch(plan, region, source, "region_map.cl", layout);
  launch.kernel = "map";
  launch.range = {layout.segments()};
  plan.add(std::move(launch));
}

}  // namespace tercel::opencl
