#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <vector>

#include "backends/cpu/workloads/convolution/convolution_methods.h"
#include "backends/cpu/workloads/convolution/window_reader.h"
#include "backends/cpu/workloads/products/gemm_plan.h"
#include "backends/cpu/workloads/products/integer_product.h"

namespace tercel::cpu {
namespace {

/// Along an axis, outputs that are one stride apart take the same taps. So they are an ordinary convolution of stride 1
/// with those taps, which runs backwards over the input.
struct PhaseAxis {
  int64_t first_tap = 0;
  int64_t tap_step = 1;
  int64_t outputs = 0;
  WindowAxis window = {.kernel = 0};
};

std::vector<PhaseAxis> phases_along(const WindowAxis& axis, int64_t outputs) {
  const int64_t common = std::gcd(axis.stride, axis.dilation);
  std::vector<PhaseAxis> phases(std::min(axis.stride, outputs));
  for (int64_t start = 0; start < std::ssize(phases); ++start) {
    phases[start].tap_step = axis.stride / common;
    phases[start].outputs = ceil_div(outputs - start, axis.stride);
    phases[start].window.dilation = -axis.dilation / common;
  }
  for (int64_t tap = 0; tap < axis.kernel; ++tap) {
    const int64_t reached = tap * axis.dilation - axis.pad_before;  // The output that this tap of input 0 adds to.
    const int64_t start = (reached % axis.stride + axis.stride) % axis.stride;
    if (start < std::ssize(phases) && phases[start].window.kernel++ == 0) {
      phases[start].first_tap = tap;
      phases[start].window.pad_before = (reached - start) / axis.stride;
    }
  }
  return phases;
}

/// One phase of each axis.
struct Phase {
  WindowGeometry geometry;
  std::array<int64_t, 3> start = {};
  std::array<const PhaseAxis*, 3> axes = {};
};

class Phases {
 public:
  explicit Phases(const WindowGeometry& geometry) : geometry_(geometry) {
    for (size_t axis = 0; axis < along_.size(); ++axis) {
      along_[axis] = phases_along(geometry.axes[axis], geometry.output[axis]);
    }
  }

  int64_t count() const { return std::ssize(along_[0]) * std::ssize(along_[1]) * std::ssize(along_[2]); }

  Phase at(int64_t index) const {
    Phase phase{geometry_};
    for (size_t axis = along_.size(); axis-- > 0; index /= std::ssize(along_[axis])) {
      phase.start[axis] = index % std::ssize(along_[axis]);
      phase.axes[axis] = &along_[axis][phase.start[axis]];
      phase.geometry.axes[axis] = phase.axes[axis]->window;
      phase.geometry.output[axis] = phase.axes[axis]->outputs;
    }
    return phase;
  }

 private:
  WindowGeometry geometry_;
  std::array<std::vector<PhaseAxis>, 3> along_;
};

/// A task's sums are dense, in scratch. They are spread over the output as they are finished.
template <typename T>
class TransposedConvolution final : public BaseWorkload<QueueOf<TransposeConvolutionDescriptor>> {
 public:
  TransposedConvolution(Queue queue, const WindowGeometry& geometry, const GemmPlan& plan, ThreadScratch scratch)
      : BaseWorkload(std::move(queue)),
        geometry_(geometry),
        plan_(plan),
        scratch_(scratch),
        depthwise_(is_depthwise(geometry, data_.parameters.groups)
                       ? real_kernels<T>(plan.kernels()).find_depthwise(1, 1)
                       : nullptr),
        zeros_(geometry.input_channels),
        phases_(geometry) {}

  /// For a task's sums; its table of pointers and its list of taps; and another table and list, for one row.
  static ThreadScratch scratch_for(const WindowGeometry& geometry, const GemmPlan& plan) {
    const int64_t pointers = entries(plan, plan.block_rows()) + entries(plan, 1);
    return ThreadScratch(plan.block_rows() * plan.block_columns() * sizeof(T) +
                         geometry.taps() * (pointers * sizeof(T*) + 2 * sizeof(int64_t)));
  }

  void execute(IScheduler& scheduler) override {
    const Rows<const T> input = read_rows<T>(data_.inputs.front());
    const Ending<T> ending = ending_of<T>(data_, data_.parameters.epilogue, plan_.kernels());
    const int64_t phases = phases_.count();

    scheduler.parallel_for(plan_.tasks() * phases, [&](int64_t index, int thread) {
      const Phase phase = phases_.at(index % phases);
      GemmTask task = plan_.task(index / phases);
      // The plan is for the first phase, and others may have fewer outputs.
      task.rows = std::min(task.rows, geometry_.batch * phase.geometry.output_pixels() - task.first_row);
      if (task.rows > 0) {
        const Ending<T> columns = ending_from(ending, 0, task.first_column);
        spread(phase, task, sum(phase, task, input, columns.bias, scratch_.of<T>(data_, thread)), columns);
      }
    });
  }

 private:
  /// In each segment of a table. A depthwise kernel reads whole tiles.
  static int64_t entries(const GemmPlan& plan, int64_t rows) {
    return round_up(rows, plan.kernels().tiles.depthwise_pixels);
  }

  /// Leaves the task's sums, with their bias, at the start of `scratch`.
  Rows<T> sum(const Phase& phase, const GemmTask& task, Rows<const T> input, const T* bias, T* scratch) const {
    const int64_t segments = phase.geometry.taps();
    const Rows<T> sums{scratch, plan_.block_columns()};
    const Rows<const T*> table{reinterpret_cast<const T**>(rows_from(sums, task.rows).data), entries(plan_, task.rows)};
    auto* taps = reinterpret_cast<int64_t*>(rows_from(table, segments).data);
    list_taps(phase, taps);
    if (depthwise_ != nullptr) {
      std::fill_n(table.data, segments * table.stride, zeros_.data());
      input = rows_from(input, 0, task.first_column);
    }
    WindowReader(phase.geometry, input, zeros_.data()).point_at_taps(table, task.first_row, task.rows);

    const Segments<T> pixels{segments, {table.data, table.stride}, taps};
    multiply(task, pixels, bias, sums);
    redo_spoilt_borders(task, pixels, bias, sums, taps + segments);
    return sums;
  }

  void multiply(const GemmTask& task, const Segments<T>& pixels, const T* bias, Rows<T> sums) const {
    const Ending<T> unfinished{bias, {}, sums, no_activation(plan_.kernels())};
    const T* weights = packed_weights<T>(data_);
    if (depthwise_ != nullptr) {
      depthwise_({task.rows, task.columns, pixels, weights + task.first_column * geometry_.taps(), geometry_.taps(),
                  unfinished, 1});
    } else {
      plan_.run(task, pixels, geometry_.input_channels / data_.parameters.groups, weights, unfinished);
    }
  }

  /// A tap that has no input meets zeros, which makes NaN of an infinite weight that does not reach this output. So a
  /// row that has such a tap and a NaN is summed again, over its other taps alone.
  void redo_spoilt_borders(const GemmTask& task, const Segments<T>& pixels, const T* bias, Rows<T> sums,
                           int64_t* scratch) const {
    const Rows<const T*> table{reinterpret_cast<const T**>(scratch + pixels.count), entries(plan_, 1)};
    const auto is_nan = [](T sum) { return std::isnan(static_cast<float>(sum)); };
    for (int64_t row = 0; row < task.rows && pixels.count != 0; ++row) {
      const auto pixel = [&](int64_t segment) { return *rows_from(pixels.pixels, segment, row).data; };
      const T* own_sums = rows_from(sums, row).data;
      // The first and the last tap are the outermost along every axis.
      const bool is_inside = pixel(0) != zeros_.data() && pixel(pixels.count - 1) != zeros_.data();
      if (is_inside || std::none_of(own_sums, own_sums + task.columns, is_nan)) {
        continue;
      }
      int64_t present = 0;
      for (int64_t segment = 0; segment < pixels.count; ++segment) {
        if (pixel(segment) != zeros_.data()) {
          std::fill_n(rows_from(table, present).data, table.stride, pixel(segment));
          scratch[present++] = pixels.parts[segment];
        }
      }
      GemmTask alone = task;
      alone.rows = 1;
      multiply(alone, {present, {table.data, table.stride}, scratch}, bias, rows_from(sums, row));
    }
  }

  /// The positions of the phase's taps in the whole kernel.
  void list_taps(const Phase& phase, int64_t* taps) const {
    const auto tap = [&](size_t axis, int64_t index) {
      return phase.axes[axis]->first_tap + index * phase.axes[axis]->tap_step;
    };
    for (int64_t z = 0; z < phase.geometry.axes[0].kernel; ++z) {
      for (int64_t y = 0; y < phase.geometry.axes[1].kernel; ++y) {
        for (int64_t x = 0; x < phase.geometry.axes[2].kernel; ++x) {
          *taps++ = (tap(0, z) * geometry_.axes[1].kernel + tap(1, y)) * geometry_.axes[2].kernel + tap(2, x);
        }
      }
    }
  }

  void spread(const Phase& phase, const GemmTask& task, Rows<T> sums, const Ending<T>& ending) const {
    const auto place = [&](size_t axis, int64_t index) {
      return phase.start[axis] + index * geometry_.axes[axis].stride;
    };
    const std::array<int64_t, 3>& extents = phase.geometry.output;
    for_each_run(task.first_row, task.rows, extents[2], [&](const PixelRun& run) {
      const int64_t plane = run.line / extents[1];
      const int64_t output_plane = plane / extents[0] * geometry_.output[0] + place(0, plane % extents[0]);
      const int64_t output_line = output_plane * geometry_.output[1] + place(1, run.line % extents[1]);
      Ending<T> spaced = ending_from(ending, output_line * geometry_.output[2] + place(2, run.x));
      spaced.residual.stride *= geometry_.axes[2].stride;
      spaced.output.stride *= geometry_.axes[2].stride;
      real_kernels<T>(plan_.kernels()).finish(run.count, task.columns, rows_from(sums, run.position), spaced);
    });
  }

  WindowGeometry geometry_;
  GemmPlan plan_;
  ThreadScratch scratch_;
  DepthwiseKernel<T> depthwise_;  // Takes the place of the matrix product, if it is not null.
  std::vector<T> zeros_;
  Phases phases_;
};

/// A quantized layer has a weight matrix for each first tap that a phase can have, whatever the image's size. All have
/// the longest phase's kernel, filled out with absent taps. A last one, with no taps at all, is for phases with none.
class PhaseMatrices {
 public:
  explicit PhaseMatrices(const WindowGeometry& geometry) : geometry_(geometry), phases_(geometry) {
    const Phase any = phases_.at(0);
    for (size_t axis = 0; axis < step_.size(); ++axis) {
      step_[axis] = any.axes[axis]->tap_step;
      firsts_[axis] = std::min(step_[axis], geometry.axes[axis].kernel);
      kernel_[axis] = ceil_div(geometry.axes[axis].kernel, step_[axis]);
    }
  }

  WeightMatrices matrices(int64_t groups) const {
    WeightMatrices matrices = convolution_matrices(geometry_, groups);
    matrices.taps = volume(kernel_);
    for (int64_t matrix = 0; matrix < volume(firsts_); ++matrix) {
      for (int64_t tap = 0; tap < matrices.taps; ++tap) {
        matrices.tap_offsets.push_back(offset_of(unravel(matrix, firsts_), unravel(tap, kernel_), matrices.channels));
      }
    }
    if (firsts_ != Triple{geometry_.axes[0].stride, geometry_.axes[1].stride, geometry_.axes[2].stride}) {
      matrices.tap_offsets.resize(matrices.tap_offsets.size() + matrices.taps, WeightMatrices::kAbsent);
    }
    return matrices;
  }

  ProductParts parts() const {
    return {phases_.count(), [*this](int64_t index) { return part_at(index); }};
  }

 private:
  using Triple = std::array<int64_t, 3>;

  static int64_t volume(const Triple& extents) { return extents[0] * extents[1] * extents[2]; }

  static Triple unravel(int64_t index, const Triple& extents) {
    return {index / extents[2] / extents[1], index / extents[2] % extents[1], index % extents[2]};
  }

  int64_t offset_of(const Triple& first, const Triple& tap, int64_t channels) const {
    int64_t index = 0;
    for (size_t axis = 0; axis < step_.size(); ++axis) {
      const int64_t position = first[axis] + tap[axis] * step_[axis];
      if (position >= geometry_.axes[axis].kernel) {
        return WeightMatrices::kAbsent;
      }
      index = index * geometry_.axes[axis].kernel + position;
    }
    return index * channels;
  }

  ProductPart part_at(int64_t index) const {
    const Phase phase = phases_.at(index);
    ProductPart part{phase.geometry};
    std::array<int64_t, 4> steps{geometry_.output_pixels()};
    int64_t rows = geometry_.output_pixels();
    for (size_t axis = 0; axis < step_.size(); ++axis) {
      rows /= geometry_.output[axis];
      steps[axis + 1] = rows * std::min(geometry_.axes[axis].stride, geometry_.output[axis]);
      part.first_output_row += phase.start[axis] * rows;
      part.matrix = part.matrix * firsts_[axis] + phase.axes[axis]->first_tap;
      part.geometry.axes[axis].kernel = kernel_[axis];
    }
    part.output_steps = steps;
    if (phase.geometry.taps() == 0) {
      part.matrix = volume(firsts_);
    }
    return part;
  }

  WindowGeometry geometry_;
  Phases phases_;
  Triple step_ = {};
  Triple firsts_ = {};
  Triple kernel_ = {};
};

}  // namespace

template <>
Answer offer(const Request& request, const TransposeConvolutionDescriptor& convolution) {
  if (!computes_in(request.kernels(), request.input().type)) {
    return request.refuse_type();
  }
  const WindowGeometry geometry(convolution.window, request.input().shape, request.output().shape);
  int64_t phase_rows = geometry.batch;
  for (size_t axis = 0; axis < geometry.axes.size(); ++axis) {
    phase_rows *= ceil_div(geometry.output[axis], geometry.axes[axis].stride);
  }
  const Kernels& kernels = request.kernels();
  const DataType type = request.input().type;
  const int64_t groups = convolution.groups;
  const bool depthwise = is_depthwise(geometry, groups);
  const int64_t depth = geometry.taps() * (geometry.input_channels / groups);
  const GemmPlan plan = depthwise
                            ? GemmPlan(kernels, type, phase_rows, 1, depth, groups)
                            : GemmPlan(kernels, type, phase_rows, groups, depth, geometry.output_channels / groups);
  Offer offer = visit_real(type, [&]<typename T> {
    const ThreadScratch scratch = TransposedConvolution<T>::scratch_for(geometry, plan);
    Offer made = offer_of<TransposedConvolution<T>>(depthwise ? kDepthwise : kIndirectGemm, convolution, geometry, plan,
                                                    scratch);
    made.scratch_bytes = scratch.total_bytes(request.target);
    return made;
  });
  const PanelLayout layout = depthwise ? depthwise_layout(kernels, type, depth, groups) : plan.layout();
  return over_residual(with_panels(std::move(offer), request, layout));
}

template <>
Answer offer_quantized(const Request& request, const TransposeConvolutionDescriptor& convolution) {
  const WindowGeometry geometry(convolution.window, request.input().shape, request.output().shape);
  const PhaseMatrices phases(geometry);
  return offer_integer_product(request, is_depthwise(geometry, convolution.groups) ? kDepthwise : kIndirectGemm,
                               convolution, phases.matrices(convolution.groups), phases.parts());
}

}  // namespace tercel::cpu
