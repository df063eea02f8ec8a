#include <vector>

#include "backends/cpu/workloads/convolution_methods.h"
#include "backends/cpu/workloads/weighted_layer.h"
#include "backends/cpu/workloads/window_reader.h"

namespace tercel::cpu {
namespace {

// A longer line is cut into pieces, which keeps the table in the first-level cache.
constexpr int64_t kMaxPieceTiles = 16;

/// The same pixels as one line, so that short lines leave no tiles half empty.
WindowGeometry as_one_line(WindowGeometry geometry) {
  geometry.input = geometry.output = {1, 1, geometry.batch * geometry.output_pixels()};
  geometry.batch = 1;
  return geometry;
}

/// How lines of the output are cut and read. A kernel that slides takes a line of taps from each segment; where there
/// is none for the window, each tap is a segment.
struct DepthwisePlan {
  DepthwisePlan(const Kernels& set, const WindowGeometry& layer)
      : kernels(&set), geometry(is_pointwise(layer) ? as_one_line(layer) : layer) {
    const WindowAxis& width = geometry.axes[2];
    kernel = width.dilation == 1 ? set.find_depthwise(width.kernel, width.stride) : nullptr;
    slides = kernel != nullptr;
    if (!slides) {
      kernel = set.find_depthwise(1, 1);
    }
    const int64_t tile = set.tiles.depthwise_pixels;
    piece_pixels =
        std::min(tile * std::min(items_per_task(tile * geometry.input_channels), kMaxPieceTiles), geometry.output[2]);
    segments = slides ? geometry.taps() / width.kernel : geometry.taps();
  }

  /// Entries in a segment, for a piece of this many pixels.
  int64_t entries(int64_t pixels) const {
    const int64_t whole_tiles = round_up(pixels, kernels->tiles.depthwise_pixels);
    return slides ? (whole_tiles - 1) * geometry.axes[2].stride + geometry.axes[2].kernel : whole_tiles;
  }

  const Kernels* kernels;
  WindowGeometry geometry;
  DepthwiseKernel kernel;
  bool slides;
  int64_t piece_pixels;
  int64_t segments;
};

class DepthwiseConvolution final : public BaseWorkload<ConvolutionQueueDescriptor> {
 public:
  DepthwiseConvolution(Queue queue, const DepthwisePlan& plan, ThreadScratch scratch)
      : BaseWorkload(std::move(queue)), plan_(plan), scratch_(scratch), zeros_(plan.geometry.input_channels) {}

  void execute(IScheduler& scheduler) override {
    const WindowGeometry& geometry = plan_.geometry;
    const WindowReader reader(geometry, read_rows(data_.inputs.front()), zeros_.data());
    const float* weights = packed_weights(data_);
    const Ending ending = ending_of(data_, data_.parameters.epilogue, *plan_.kernels);
    const int64_t width = geometry.output[2];
    const int64_t channels = geometry.input_channels;
    const int64_t per_line = ceil_div(width, plan_.piece_pixels);
    const int64_t pieces = geometry.batch * geometry.output[0] * geometry.output[1] * per_line;

    // An output costs more than one element of a copy does.
    for_each_range(scheduler, pieces, 2 * plan_.piece_pixels * channels, [&](int64_t first, int64_t end, int thread) {
      for (int64_t piece = first; piece < end; ++piece) {
        const int64_t x = piece % per_line * plan_.piece_pixels;
        const PixelRun run{piece / per_line, x, std::min(plan_.piece_pixels, width - x), 0};
        plan_.kernel({run.count, channels, read(reader, run, scratch_.of<int64_t>(data_, thread)), weights,
                      geometry.taps(), ending_from(ending, run.line * width + x)});
      }
    });
  }

 private:
  /// Leaves out the lines of the kernel that lie in the padding.
  Segments read(const WindowReader& reader, const PixelRun& run, int64_t* parts) const {
    const WindowAxis& width = plan_.geometry.axes[2];
    const int64_t entries = plan_.entries(run.count);
    const int64_t per_line = plan_.slides ? 1 : width.kernel;
    auto* table = reinterpret_cast<const float**>(parts + plan_.segments);
    int64_t count = 0;
    reader.for_each_kernel_line(run.line, [&](int64_t index, const float* line) {
      for (int64_t tap = 0; line != nullptr && tap < per_line; ++tap, ++count) {
        reader.point(table + count * entries, entries, line, reader.input_x(run.x, tap),
                     plan_.slides ? 1 : width.stride);
        parts[count] = index * per_line + tap;
      }
    });
    return {count, {table, entries}, parts};
  }

  DepthwisePlan plan_;
  ThreadScratch scratch_;
  std::vector<float> zeros_;
};

}  // namespace

Offer offer_depthwise(const Request& request, const ConvolutionDescriptor& convolution,
                      const WindowGeometry& geometry) {
  const DepthwisePlan plan(request.kernels(), geometry);
  const ThreadScratch scratch(plan.segments * (sizeof(int64_t) + plan.entries(plan.piece_pixels) * sizeof(float*)));
  Offer offer = offer_of<DepthwiseConvolution>(kDepthwise, convolution, plan, scratch);
  offer.scratch_bytes = scratch.total_bytes(request.target);
  if (is_pointwise(geometry)) {
    offer.in_place_inputs = {0};
  }
  return with_panels(std::move(offer), request.kernels(),
                     depthwise_layout(request.kernels(), geometry.taps(), geometry.input_channels));
}

}  // namespace tercel::cpu
