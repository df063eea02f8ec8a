// A depthwise convolution that makes several outputs of each input channel.

#include <vector>

#include "backends/cpu/workloads/convolution/depthwise_plan.h"
#include "backends/cpu/workloads/products/weighted_layer.h"
#include "core/errors.h"

namespace tercel::cpu {
namespace {

struct MultipliedPlan {
  DepthwisePlan<DepthwiseKernel<float>> chunks;
  PanelLayout layout;    ///< A group for each of a channel's outputs.
  int64_t table_floats;  ///< The room that all the threads' tables take.

  int64_t chunk_floats() const { return chunks.chunk_pixels() * layout.groups * layout.columns; }

  /// After the tables: a chunk's sums, and then those interleaved.
  ThreadScratch sums() const { return ThreadScratch(checked_mul(chunk_floats(), 2 * sizeof(float))); }
};

/// Runs the depthwise kernel for each of a channel's outputs, and interleaves the sums.
class MultipliedDepthwise final : public BaseWorkload<QueueOf<ConvolutionDescriptor>> {
 public:
  MultipliedDepthwise(Queue queue, const MultipliedPlan& plan)
      : BaseWorkload(std::move(queue)), plan_(plan), zeros_(plan.layout.columns) {}

  void execute(IScheduler& scheduler) override {
    const FloatEpilogue<float> epilogue = epilogue_of<float>(data_, data_.parameters.epilogue, plan_.chunks.kernels());
    plan_.chunks.for_each_chunk(scheduler, data_, read_rows(data_.inputs.front()), zeros_.data(),
                                [&](const DepthwiseChunk<float>& chunk) { run(chunk, epilogue); });
  }

 private:
  void run(const DepthwiseChunk<float>& chunk, const FloatEpilogue<float>& epilogue) const {
    const Kernels& kernels = plan_.chunks.kernels();
    const auto [multiplier, taps, channels, width, lanes] = plan_.layout;
    float* scratch = plan_.sums().of<float>(data_, chunk.thread) + plan_.table_floats;
    const int64_t plane = chunk.count * channels;
    for (int64_t output = 0; output < multiplier; ++output) {
      plan_.chunks.kernel()({chunk.count,
                             channels,
                             chunk.input,
                             packed_weights<float>(data_) + plan_.layout.offset(output),
                             taps,
                             {nullptr, {}, {scratch + output * plane, channels}, no_activation(kernels)},
                             plan_.chunks.width()});
    }
    const Rows<float> sums{scratch + plan_.chunk_floats(), channels * multiplier};
    kernels.transpose(plane, multiplier, {scratch, plane}, {sums.data, multiplier});
    if (epilogue.bias != nullptr) {
      kernels.floats.binary.add(
          {chunk.count, sums.stride, {sums.data, sums.stride}, {epilogue.bias, 0}, sums, Repeated::Neither});
    }
    kernels.floats.apply_epilogue(
        chunk.count, sums.stride, sums,
        {nullptr, chunk.own(epilogue.residual), chunk.own(epilogue.output), epilogue.activation});
  }

  MultipliedPlan plan_;
  std::vector<float> zeros_;
};

Packing panels_by_output(const PanelLayout& layout) {
  const auto pack = [=](const ITensorHandle& weights, ITensorHandle& packed, IScheduler&) {
    auto* next = static_cast<float*>(packed.map_for_writing());
    const auto* source = weights.data<float>();
    for (int64_t output = 0; output < layout.groups; ++output) {
      for (int64_t panel = 0; panel < layout.columns; panel += layout.lanes) {
        for (int64_t tap = 0; tap < layout.depth; ++tap) {
          for (int64_t channel = panel; channel < panel + layout.lanes; ++channel) {
            *next++ = channel < layout.columns ? source[(channel * layout.groups + output) * layout.depth + tap] : 0;
          }
        }
      }
    }
  };
  return {.input = kWeightsInput,
          .layout = text("cpu multiplied {}x{}x{} {}", layout.groups, layout.depth, layout.columns, layout.lanes),
          .bytes = static_cast<size_t>(layout.offset(layout.groups)) * sizeof(float),
          .pack = pack};
}

}  // namespace

Offer offer_multiplied_depthwise(const Request& request, const ConvolutionDescriptor& convolution,
                                 const WindowGeometry& geometry) {
  const DepthwisePlan<DepthwiseKernel<float>> chunks(request.kernels(), request.kernels().floats.find_depthwise,
                                                     geometry);
  PanelLayout layout = depthwise_layout(request.kernels(), DataType::Float32, geometry.taps(), geometry.input_channels);
  layout.groups = geometry.output_channels / geometry.input_channels;
  const size_t table_bytes = chunks.scratch().total_bytes(request.target);
  const MultipliedPlan plan{chunks, layout, static_cast<int64_t>(table_bytes / sizeof(float))};
  Offer offer = offer_of<MultipliedDepthwise>(Method::MultipliedDepthwise, convolution, plan);
  offer.scratch_bytes = table_bytes + plan.sums().total_bytes(request.target);
  offer.packings.push_back(panels_by_output(layout));
  return with_row_strides(std::move(offer), {0, Epilogue::kResidualInput});
}

}  // namespace tercel::cpu
