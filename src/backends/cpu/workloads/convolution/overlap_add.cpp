// A transposed convolution with few output channels, as a matrix product and col2im (overlap-add). The phases of
// transposed_convolution.cpp would leave most lanes of their vectors empty. Here the product's columns are all the taps
// of all the channels: each input pixel gives a patch of the output, and the patches are added where they overlap.
//
// For example, an inverse STFT with 514 channels, 512 taps and one output channel is [frames, 514] x [514, 512].

#include <algorithm>
#include <type_traits>

#include "backends/cpu/workloads/convolution/convolution_methods.h"
#include "backends/cpu/workloads/convolution/window_reader.h"
#include "backends/cpu/workloads/products/gemm_caller.h"
#include "backends/cpu/workloads/products/gemm_plan.h"
#include "backends/cpu/workloads/products/weighted_layer.h"
#include "core/errors.h"

namespace tercel::cpu {
namespace {

template <typename T>
class OverlapAdd final : public BaseWorkload<QueueOf<TransposeConvolutionDescriptor>> {
 public:
  OverlapAdd(Queue queue, const Kernels* kernels, const WindowGeometry& geometry, const PanelLayout& layout)
      : BaseWorkload(std::move(queue)),
        kernels_(*kernels),
        gemm_(kernels_, base_product(kernels_, kNumberType<T>)),
        geometry_(geometry),
        layout_(layout),
        tasks_(gemm_.kernel(), geometry.batch * geometry.input_pixels(), 1, layout.depth, layout.columns) {}

  void execute(IScheduler& scheduler) override {
    const Rows<T> patches{static_cast<T*>(data_.scratch->map_for_writing()), layout_.columns};
    scheduler.parallel_for(tasks_.count(), [&](int64_t index, int) { multiply(tasks_.at(index), patches); });

    const FloatEpilogue<T> epilogue = epilogue_of<T>(data_, data_.parameters.epilogue, kernels_);
    const int64_t width = geometry_.output[2];
    const int64_t pixels = geometry_.batch * geometry_.output_pixels();
    const int64_t terms = ceil_div(geometry_.input_pixels() * layout_.columns, geometry_.output_pixels());
    for_each_range(scheduler, pixels, terms, [&](int64_t first, int64_t end, int) {
      for_each_run(first, end - first, width, [&](const PixelRun& run) {
        add_patches(run, patches, epilogue_from(epilogue, first + run.position));
      });
    });
  }

 private:
  void multiply(const GemmTask& task, Rows<T> patches) const {
    const RowPointers rows(rows_from(read_rows<T>(data_.inputs.front()), task.first_row), task.rows);
    gemm_(GemmArgs<T>{
        .rows = task.rows,
        .columns = task.columns,
        .depth = layout_.depth,
        .input = rows.segments(),
        .offset = 0,
        .weights = packed_weights<T>(data_) + layout_.offset(0, task.first_column),
        .panel_depth = layout_.depth,
        .epilogue = {nullptr, {}, rows_from(patches, task.first_row, task.first_column), no_activation(kernels_)}});
  }

  /// Calls `visit(input, tap)` for each pair of them that reaches one position of the output along an axis.
  template <typename Visit>
  void for_each_source(size_t index, int64_t position, const Visit& visit) const {
    const WindowAxis& axis = geometry_.axes[index];
    for (int64_t tap = 0; tap < axis.kernel; ++tap) {
      const int64_t reach = position + axis.pad_before - tap * axis.dilation;
      if (reach >= 0 && reach % axis.stride == 0 && reach / axis.stride < geometry_.input[index]) {
        visit(reach / axis.stride, tap);
      }
    }
  }

  /// Each output adds its terms in the same order, however the line is cut into runs.
  void add_patches(const PixelRun& run, Rows<T> patches, const FloatEpilogue<T>& epilogue) const {
    const int64_t channels = geometry_.output_channels;
    for (int64_t channel = 0; channel < channels; ++channel) {
      const T bias = epilogue.bias != nullptr ? epilogue.bias[channel] : T{};
      for (int64_t x = 0; x < run.count; ++x) {
        *rows_from(epilogue.output, x, channel).data = bias;
      }
    }
    const int64_t plane = run.line / geometry_.output[1];
    for_each_source(0, plane % geometry_.output[0], [&](int64_t z, int64_t z_tap) {
      for_each_source(1, run.line % geometry_.output[1], [&](int64_t y, int64_t y_tap) {
        const int64_t line = (plane / geometry_.output[0] * geometry_.input[0] + z) * geometry_.input[1] + y;
        const int64_t first_tap = (z_tap * geometry_.axes[1].kernel + y_tap) * geometry_.axes[2].kernel;
        add_line({run.x, run.x + run.count}, rows_from(patches, line * geometry_.input[2], first_tap * channels),
                 epilogue.output.data);
      });
    });
    if (data_.parameters.epilogue != Epilogue{} || epilogue.residual.data != nullptr) {
      real_kernels<T>(kernels_).apply_epilogue(run.count, channels, epilogue.output, epilogue);
    }
  }

  /// Adds one line of taps, for all the pixels of an input line. `sums` is at the first of `outputs`.
  void add_line(Span outputs, Rows<T> patches, T* sums) const {
    const WindowAxis& axis = geometry_.axes[2];
    const int64_t channels = geometry_.output_channels;
    const int64_t run = axis.dilation == 1 ? axis.kernel : 1;  // Of taps whose outputs are neighbours.
    // The runs of inputs this far apart do not overlap, so they are the rows of one addition.
    const int64_t phases = ceil_div(run, axis.stride);
    for (int64_t tap = 0; tap < axis.kernel; tap += run) {
      const int64_t offset = tap * axis.dilation - axis.pad_before;
      const Span inputs = steps_within({outputs.first - run + 1, outputs.end}, offset, axis.stride, geometry_.input[2]);
      const Span whole = steps_within({outputs.first, outputs.end - run + 1}, offset, axis.stride, geometry_.input[2]);
      for (int64_t phase = 0; phase < phases; ++phase) {
        for (int64_t x = inputs.first + (phase + phases - inputs.first % phases) % phases; x < inputs.end;) {
          const int64_t rows = x >= whole.first && x < whole.end ? ceil_div(whole.end - x, phases) : 1;
          const int64_t start = x * axis.stride + offset;
          const int64_t first = std::max(start, outputs.first);
          const Rows<T> to{sums + (first - outputs.first) * channels, rows > 1 ? phases * axis.stride * channels : 0};
          const T* terms = rows_from(patches, x, (tap + first - start) * channels).data;
          add_rows(rows, (std::min(start + run, outputs.end) - first) * channels, {terms, phases * patches.stride}, to);
          x += rows * phases;
        }
      }
    }
  }

  void add_rows(int64_t rows, int64_t columns, Rows<const T> terms, Rows<T> sums) const {
    if constexpr (std::is_same_v<T, float>) {
      // A vector that holds so short a row reaches into the next, whose load would then wait for this one's store.
      if (constexpr int64_t kMostScalarColumns = 8; columns <= kMostScalarColumns && columns < kernels_.tiles.lanes) {
        for (int64_t column = 0; column < columns; ++column) {
#pragma GCC unroll 4
          for (int64_t row = 0; row < rows; ++row) {
            sums.data[row * sums.stride + column] += terms.data[row * terms.stride + column];
          }
        }
        return;
      }
    }
    real_kernels<T>(kernels_).binary.add({rows, columns, {sums.data, sums.stride}, terms, sums, Repeated::Neither});
  }

  const Kernels& kernels_;
  GemmCaller gemm_;
  WindowGeometry geometry_;
  PanelLayout layout_;
  GemmPlan tasks_;
};

/// The weights are [outputs, taps, depth], and the columns go through each tap's outputs, as the output's pixels do.
template <typename T>
Packing panels_by_tap(const PanelLayout& layout, int64_t outputs) {
  const auto pack = [=](const ITensorHandle& weights, ITensorHandle& packed, IScheduler&) {
    auto* panels = static_cast<T*>(packed.map_for_writing());
    std::fill_n(panels, layout.offset(1), T{});
    for (int64_t column = 0; column < layout.columns; ++column) {
      const int64_t first = column / layout.width * layout.width;
      const int64_t width = round_up(std::min(layout.columns - first, layout.width), layout.lanes);
      const T* from = read_rows<T>(&weights).data +
                      (column % outputs * (layout.columns / outputs) + column / outputs) * layout.depth;
      for (int64_t k = 0; k < layout.depth; ++k) {
        panels[layout.offset(0, first) + k * width + column - first] = from[k];
      }
    }
  };
  return {.input = kWeightsInput,
          .layout = text("cpu taps {}x{}x{} {} {} {}", layout.depth, layout.columns, outputs, layout.width,
                         layout.lanes, sizeof(T)),
          .bytes = static_cast<size_t>(layout.offset(1)) * sizeof(T),
          .pack = pack};
}

template <typename T>
Offer offer_overlap_add_of(const Request& request, const TransposeConvolutionDescriptor& convolution,
                           const WindowGeometry& geometry) {
  const PanelLayout layout = gemm_layout(base_product(request.kernels(), kNumberType<T>), 1, geometry.input_channels,
                                         geometry.output_channels * geometry.taps());
  Offer offer = offer_of<OverlapAdd<T>>(Method::OverlapAdd, convolution, &request.kernels(), geometry, layout);
  offer.scratch_bytes = checked_mul(geometry.batch * geometry.input_pixels(), layout.columns * int64_t{sizeof(T)});
  offer.packings.push_back(panels_by_tap<T>(layout, geometry.output_channels));
  offer.strided_inputs = {0, Epilogue::kResidualInput};
  return offer;
}

}  // namespace

Offer offer_overlap_add(const Request& request, const TransposeConvolutionDescriptor& convolution,
                        const WindowGeometry& geometry) {
  return visit_real(request.input().type,
                    [&]<typename T> { return offer_overlap_add_of<T>(request, convolution, geometry); });
}

}  // namespace tercel::cpu
