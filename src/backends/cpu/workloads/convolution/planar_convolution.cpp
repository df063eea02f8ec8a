// Vectors along the width, for a layer with few output channels: the first of a small network, or the last of one that
// makes an image. A product's vectors run along those channels, and would be mostly empty.
//
// A task transposes a block of the input into planes, one for each channel, with the padding written out. With a
// stride, each phase has a plane of its own, so that neighbouring outputs always read neighbouring values. For one
// channel, three taps and a stride of 2:
//
//   the padded line   0 a b c d e      the planes   0 b d      the outputs   w0 * [0 b] + w1 * [a c] + w2 * [b d]
//                                                   a c e
//
// A tap is then one constant offset into the planes, and a vector may run on from one line into the next, which keeps
// it full on a narrow image. The sums between lines are thrown away, as the others are transposed back.

#include <algorithm>
#include <cstring>
#include <limits>
#include <vector>

#include "backends/cpu/workloads/convolution/convolution_methods.h"
#include "backends/cpu/workloads/convolution/window_reader.h"
#include "backends/cpu/workloads/products/weighted_layer.h"

namespace tercel::cpu {
namespace {

/// How many more values than outputs a plane needs along this axis.
int64_t halo_of(const WindowAxis& axis) {
  return (axis.span() - 1) / axis.stride;
}

/// So that planes start on cache lines, and in different sets of the cache.
int64_t odd_cache_lines(int64_t floats) {
  constexpr int64_t kLineFloats = 16;
  return (ceil_div(floats, kLineFloats) | 1) * kLineFloats;
}

/// The largest block of outputs, and its place in a thread's scratch: the planes of the input, and then of the sums.
struct PlanarBlock {
  PlanarBlock(const Kernels& kernels, const WindowGeometry& geometry, int64_t threads, int64_t most_lines)
      : tile(int64_t{kernels.tiles.lanes} * kernels.tiles.gemm_vectors),
        planes(geometry.axes[1].stride * geometry.axes[2].stride * geometry.input_channels),
        width(ceil_div(geometry.output[2], ceil_div(geometry.output[2], cost::most_planar_width(planes)))),
        pitch(width + halo_of(geometry.axes[2])),
        lines(cost::planar_block_lines(std::min(geometry.output[1], most_lines), pitch, planes,
                                       halo_of(geometry.axes[1]),
                                       ceil_div(threads, geometry.batch * ceil_div(geometry.output[2], width)))),
        plane_floats(odd_cache_lines((lines + halo_of(geometry.axes[1])) * pitch + tile)),
        sum_floats(odd_cache_lines(round_up(lines * pitch, tile))),
        scratch((planes * plane_floats + geometry.output_channels * sum_floats) * int64_t{sizeof(float)}) {}

  int64_t tile;  ///< The positions that the kernel takes at a time.
  int64_t planes;
  int64_t width;
  int64_t pitch;  ///< From one line of a plane to the next.
  int64_t lines;
  int64_t plane_floats;
  int64_t sum_floats;
  ThreadScratch scratch;
};

class PlanarConvolution final : public BaseWorkload<QueueOf<ConvolutionDescriptor>>, public ILineWorkload {
 public:
  PlanarConvolution(Queue queue, const Kernels* kernels, const WindowGeometry& geometry, const PlanarBlock& block)
      : BaseWorkload(std::move(queue)), kernels_(*kernels), geometry_(geometry), block_(block) {
    const auto& [deep, high, wide] = geometry.axes;
    for (int64_t y = 0; y < high.span(); y += high.dilation) {
      for (int64_t x = 0; x < wide.span(); x += wide.dilation) {
        for (int64_t channel = 0; channel < geometry.input_channels; ++channel) {
          const int64_t plane = (y % high.stride * wide.stride + x % wide.stride) * geometry.input_channels + channel;
          offsets_.push_back(plane * block.plane_floats + y / high.stride * block.pitch + x / wide.stride);
        }
      }
    }
  }

  void execute(IScheduler& scheduler) override {
    const FloatEpilogue<float> epilogue = epilogue_of<float>(data_, data_.parameters.epilogue, kernels_);
    const Input input{read_rows<float>(data_.inputs.front()), kWholeInput};
    const int64_t height = geometry_.output[1];
    const int64_t down = ceil_div(height, block_.lines);
    const int64_t across = ceil_div(geometry_.output[2], block_.width);
    const int64_t work = block_.lines * block_.width * (block_.planes + geometry_.output_channels);
    for_each_range(scheduler, geometry_.batch * down * across, work, [&](int64_t first, int64_t end, int thread) {
      for (int64_t index = first; index < end; ++index) {
        const int64_t y = index / across % down * block_.lines;
        const int64_t line = index / across / down * height + y;
        run_block(input, {line, line + std::min(block_.lines, height - y)}, index % across * block_.width,
                  epilogue_from(epilogue, line * geometry_.output[2]), thread);
      }
    });
  }

  void execute_lines(const LineRange& range) override {
    const FloatEpilogue<float> epilogue = epilogue_of<float>(data_, data_.parameters.epilogue, kernels_, range);
    const Input input{rows_as<const float>(range.input), range.buffer_lines};
    for (int64_t y = 0; y < range.lines; y += block_.lines) {
      for (int64_t x = 0; x < geometry_.output[2]; x += block_.width) {
        run_block(input, {range.first_line + y, range.first_line + std::min(y + block_.lines, range.lines)}, x,
                  epilogue_from(epilogue, y * geometry_.output[2]), range.thread);
      }
    }
  }

 private:
  struct Input {
    Rows<const float> pixels;
    int64_t buffer_lines;
  };

  /// `lines` are of one image, and the epilogue starts at the first pixel of the first.
  void run_block(const Input& input, Span lines, int64_t x, const FloatEpilogue<float>& epilogue, int thread) const {
    const int64_t count = lines.end - lines.first;
    const int64_t width = std::min(block_.width, geometry_.output[2] - x);
    const int64_t channels = geometry_.output_channels;
    auto* planes = block_.scratch.of<float>(data_, thread);
    const Rows<float> sums{planes + block_.planes * block_.plane_floats, block_.sum_floats};
    fill_planes(input, lines, x, planes);

    constexpr float kInfinity = std::numeric_limits<float>::infinity();
    const bool only_clamps = epilogue.activation.is_clamp && epilogue.residual.data == nullptr;
    kernels_.convolve_planes({.positions = (count - 1) * block_.pitch + width,
                              .channels = channels,
                              .depth = std::ssize(offsets_),
                              .planes = planes,
                              .offsets = offsets_.data(),
                              .weights = read_rows<float>(data_.inputs[kWeightsInput]).data,
                              .bias = epilogue.bias,
                              .low = only_clamps ? epilogue.activation.alpha : -kInfinity,
                              .high = only_clamps ? epilogue.activation.beta : kInfinity,
                              .output = sums});

    // With no halo, whole lines follow one another in the sums as they do in the output.
    const int64_t joined = block_.pitch == geometry_.output[2] && width == block_.pitch ? count : 1;
    for (int64_t line = 0; line < count; line += joined) {
      const FloatEpilogue<float> own = epilogue_from(epilogue, line * geometry_.output[2] + x);
      transpose(joined * width, channels, {sums.data + line * block_.pitch, sums.stride}, own.output);
      if (!only_clamps) {
        kernels_.floats.apply_epilogue(joined * width, channels, own.output, own);
      }
    }
  }

  void fill_planes(const Input& input, Span lines, int64_t x, float* planes) const {
    const auto& [deep, high, wide] = geometry_.axes;
    const int64_t channels = geometry_.input_channels;
    const int64_t image = lines.first / geometry_.output[1];
    const int64_t top = (lines.first - image * geometry_.output[1]) * high.stride - high.pad_before;
    const int64_t left = x * wide.stride - wide.pad_before;
    const int64_t height = (lines.end - lines.first - 1) * high.stride + high.span();
    const Span present = steps_within({0, geometry_.input[1]}, top, 1, height);
    // The entries of a line whose pixels, one for each phase, all lie inside the input; and those that have any.
    const Span whole = steps_within({0, geometry_.input[2] - wide.stride + 1}, left, wide.stride, block_.pitch);
    const Span any = steps_within({1 - wide.stride, geometry_.input[2]}, left, wide.stride, block_.pitch);
    if (present.end - present.first < height || whole.end - whole.first < block_.pitch) {
      std::memset(planes, 0, block_.planes * block_.plane_floats * sizeof(float));
    }
    for (int64_t y = present.first; y < present.end; ++y) {
      const int64_t line = image * geometry_.input[1] + top + y;
      const int64_t place = line < input.buffer_lines ? line : line % input.buffer_lines;
      const Rows<const float> pixels = rows_from(input.pixels, place * geometry_.input[2]);
      const Rows<float> target{
          planes + y % high.stride * wide.stride * channels * block_.plane_floats + y / high.stride * block_.pitch,
          block_.plane_floats};
      const int64_t dense_phases = pixels.stride == channels ? wide.stride : 1;
      for (int64_t phase = 0; phase < wide.stride && whole.first < whole.end; phase += dense_phases) {
        transpose(dense_phases * channels, whole.end - whole.first,
                  {rows_from(pixels, left + whole.first * wide.stride + phase).data, wide.stride * pixels.stride},
                  rows_from(target, phase * channels, whole.first));
      }
      for (const Span border : {Span{any.first, std::min(whole.first, any.end)}, Span{whole.end, any.end}}) {
        for (int64_t entry = border.first; entry < border.end; ++entry) {
          const int64_t first = left + entry * wide.stride;
          for (int64_t at = std::max<int64_t>(first, 0); at < std::min(first + wide.stride, geometry_.input[2]); ++at) {
            transpose(channels, 1, rows_from(pixels, at), rows_from(target, (at - first) * channels, entry));
          }
        }
      }
    }
  }

  void transpose(int64_t rows, int64_t columns, Rows<const float> input, Rows<float> output) const {
    if ((rows == 1 && input.stride == 1) || (columns == 1 && output.stride == 1)) {
      std::memcpy(output.data, input.data, rows * columns * sizeof(float));
    } else {
      kernels_.transpose(rows, columns, input, output);
    }
  }

  const Kernels& kernels_;
  WindowGeometry geometry_;
  PlanarBlock block_;
  std::vector<int64_t> offsets_;  // Into the planes, in the order of a filter's weights.
};

Offer offer_in_blocks(const Request& request, const ConvolutionDescriptor& convolution, const WindowGeometry& geometry,
                      const PlanarBlock& block) {
  Offer offer = offer_of<PlanarConvolution>(Method::Planar, convolution, &request.kernels(), geometry, block);
  offer.scratch_bytes = block.scratch.total_bytes(request.target);
  return with_row_strides(std::move(offer), {0, Epilogue::kResidualInput});
}

}  // namespace

bool fits_planar(const Request& request, const ConvolutionDescriptor& convolution, const WindowGeometry& geometry) {
  constexpr double kMostWindowValues = 1 << 14;  // This bounds a thread's scratch.
  const auto& [deep, high, wide] = geometry.axes;
  const auto reach = [](const WindowAxis& axis) { return static_cast<double>(axis.span() + axis.stride); };
  return request.input().type == DataType::Float32 && convolution.groups == 1 && request.input().elements() != 0 &&
         request.output().elements() != 0 && geometry.input[0] == 1 && geometry.output[0] == 1 && deep.kernel == 1 &&
         deep.pad_before == 0 &&
         reach(high) * reach(wide) * static_cast<double>(geometry.input_channels) <= kMostWindowValues;
}

bool planar_pays(const Request& request, const ConvolutionDescriptor& convolution, const WindowGeometry& geometry) {
  const PlanarBlock block(request.kernels(), geometry, 1, INT64_MAX);
  const auto per_output = [&](int64_t values) {
    return static_cast<double>(values) / static_cast<double>(block.lines * block.width);
  };
  return cost::planar_pays(
      {.lanes = request.kernels().tiles.lanes,
       .depth = geometry.taps() * geometry.input_channels,
       .columns = geometry.output_channels,
       .segments = is_pointwise(geometry) ? 0 : geometry.axes[1].kernel,
       .planes = block.planes,
       .width = block.width,
       .sums_per_output = per_output(round_up((block.lines - 1) * block.pitch + block.width, block.tile)),
       .staged_per_output = per_output((block.lines + halo_of(geometry.axes[1])) * block.pitch),
       .has_winograd = best_winograd_size(request, convolution, geometry) != 0});
}

Offer offer_planar(const Request& request, const ConvolutionDescriptor& convolution, const WindowGeometry& geometry) {
  return offer_in_blocks(request, convolution, geometry,
                         {request.kernels(), geometry, request.target.threads, INT64_MAX});
}

Offer offer_planar_lines(const Request& request, const ConvolutionDescriptor& convolution,
                         const WindowGeometry& geometry, int64_t most_lines) {
  return offer_in_blocks(request, convolution, geometry, {request.kernels(), geometry, 1, most_lines});
}

}  // namespace tercel::cpu
