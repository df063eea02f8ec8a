// A quantized depthwise convolution of 16-bit inputs by 8-bit weights.

#include "backends/cpu/workloads/convolution/depthwise_plan.h"
#include "backends/cpu/workloads/products/integer_layer.h"
#include "backends/cpu/workloads/products/weighted_layer.h"
#include "backends/cpu/workloads/products/wide_epilogue.h"
#include "core/errors.h"

namespace tercel::cpu {
namespace {

// The sums are int32: 128 * 65,535 * 255 < 2^31.
constexpr int64_t kMostWideDepthwiseTaps = 128;

using WideDepthwisePlan = DepthwisePlan<WideDepthwiseKernel>;

int64_t padded_channels(const WideDepthwisePlan& plan) {
  return round_up(plan.channels(), plan.kernels().tiles.lanes);
}

ThreadScratch sums_scratch(const WideDepthwisePlan& plan) {
  return ThreadScratch(plan.chunk_pixels() * padded_channels(plan) * int64_t{sizeof(int32_t)});
}

class WideDepthwiseConvolution final : public BaseWorkload<QueueOf<ConvolutionDescriptor>> {
 public:
  /// The sums lie `sums_offset` bytes into the scratch.
  WideDepthwiseConvolution(Queue queue, const WideDepthwisePlan& plan, size_t sums_offset)
      : BaseWorkload(std::move(queue)),
        plan_(plan),
        sums_offset_(sums_offset),
        flipped_(data_.inputs.front()->info().type, data_.parameters.quantized->input_zero_points[0], plan.channels()),
        epilogue_(plan.kernels(), *data_.parameters.quantized, plan.channels()) {}

  void execute(IScheduler& scheduler) override {
    epilogue_.update(data_);
    const Rows<uint8_t> output = write_bytes(*data_.outputs.front());
    plan_.for_each_chunk(
        scheduler, data_, read_bytes(*data_.inputs.front()), flipped_.padding.data(),
        [&](const DepthwiseChunk<uint8_t>& chunk) {
          auto* own_scratch = sums_scratch(plan_).of<std::byte>(data_, chunk.thread) + sums_offset_;
          const Rows<int32_t> sums{reinterpret_cast<int32_t*>(own_scratch), padded_channels(plan_)};
          plan_.kernel()({chunk.count,
                          plan_.channels(),
                          chunk.input,
                          flipped_.flip,
                          flipped_.zero_point,
                          {packed_weights<int32_t>(data_), sums.stride},
                          sums});
          epilogue_.apply<int32_t>(chunk.count, plan_.channels(), {sums.data, sums.stride}, 0, 0, chunk.own(output));
        });
  }

 private:
  WideDepthwisePlan plan_;
  size_t sums_offset_;
  FlippedInput flipped_;
  WideEpilogue epilogue_;
};

Packing wide_depthwise_packing(const WideDepthwisePlan& plan, DataType type, const std::vector<int32_t>& zero_points) {
  const auto pack = [=, taps = plan.taps(), channels = plan.channels(), width = padded_channels(plan)](
                        const ITensorHandle& weights, ITensorHandle& packed, IScheduler&) {
    const auto* bytes = static_cast<const uint8_t*>(weights.map());
    auto* rows = static_cast<int32_t*>(packed.map_for_writing());
    std::fill_n(rows, taps * width, 0);
    for (int64_t at = 0; at < channels * taps; ++at) {
      const int32_t weight = type == DataType::Int8 ? static_cast<int8_t>(bytes[at]) : bytes[at];
      rows[at % taps * width + at / taps] = weight - for_channel(zero_points, at / taps);
    }
  };
  return {.input = kWeightsInput,
          .layout = text("cpu wide depthwise {} {}x{} {}, zero points{}", to_string(type), plan.taps(), plan.channels(),
                         padded_channels(plan), numbers_text(zero_points)),
          .bytes = static_cast<size_t>(plan.taps() * padded_channels(plan)) * sizeof(int32_t),
          .pack = pack};
}

}  // namespace

bool fits_wide_depthwise(const Request& request, const WindowGeometry& geometry) {
  return size_of(request.input().type) == 2 && size_of(request.input(kWeightsInput).type) == 1 &&
         geometry.taps() <= kMostWideDepthwiseTaps && geometry.input_channels >= request.kernels().tiles.lanes;
}

Offer offer_wide_depthwise(const Request& request, const ConvolutionDescriptor& convolution,
                           const WindowGeometry& geometry) {
  const auto one_tap_at_a_time = [&](int64_t width, int64_t stride) {
    return width == 1 && stride == 1 ? request.kernels().integer_layers.wide_depthwise : nullptr;
  };
  const WideDepthwisePlan plan(request.kernels(), one_tap_at_a_time, geometry);
  const size_t sums_offset = plan.scratch().total_bytes(request.target);
  Offer offer = offer_of<WideDepthwiseConvolution>(Method::Depthwise, convolution, plan, sums_offset);
  offer.scratch_bytes = sums_offset + sums_scratch(plan).total_bytes(request.target);
  offer.packings.push_back(
      wide_depthwise_packing(plan, request.input(kWeightsInput).type, convolution.quantized->weight_zero_points));
  return with_row_strides(std::move(offer), {0});
}

}  // namespace tercel::cpu
