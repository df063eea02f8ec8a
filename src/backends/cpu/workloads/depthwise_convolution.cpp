#include <vector>

#include "backends/cpu/workloads/depthwise_plan.h"
#include "backends/cpu/workloads/integer_layer.h"
#include "backends/cpu/workloads/weighted_layer.h"
#include "core/errors.h"
#include "graph/requantize.h"

namespace tercel::cpu {
namespace {

template <typename T>
class DepthwiseConvolution final : public BaseWorkload<ConvolutionQueueDescriptor>, public IBandWorkload {
 public:
  DepthwiseConvolution(Queue queue, const DepthwisePlan<DepthwiseKernel<T>>& plan)
      : BaseWorkload(std::move(queue)), plan_(plan), zeros_(plan.channels()) {}

  void execute(IScheduler& scheduler) override {
    plan_.for_each_piece(scheduler, data_, read_rows<T>(data_.inputs.front()), zeros_.data(),
                         runner(ending_of<T>(data_, data_.parameters.epilogue, plan_.kernels())));
  }

  void execute_band(const Band& band) const override {
    if constexpr (std::is_same_v<T, float>) {
      plan_.for_each_piece(band, data_, zeros_.data(), runner(ending_of(data_, plan_.kernels(), band)));
    }
  }

 private:
  auto runner(const Ending<T>& ending) const {
    return [this, ending, weights = packed_weights<T>(data_),
            group_channels = plan_.channels() / data_.parameters.groups](const DepthwisePiece<T>& piece) {
      plan_.kernel()({piece.count,
                      plan_.channels(),
                      piece.input,
                      weights,
                      plan_.taps(),
                      {ending.bias, piece.own(ending.residual), piece.own(ending.output), ending.activation},
                      plan_.width(),
                      group_channels});
    };
  }

  DepthwisePlan<DepthwiseKernel<T>> plan_;
  std::vector<T> zeros_;
};

class IntegerDepthwiseConvolution final : public BaseWorkload<ConvolutionQueueDescriptor> {
 public:
  IntegerDepthwiseConvolution(Queue queue, const DepthwisePlan<IntegerDepthwiseKernel>& plan)
      : BaseWorkload(std::move(queue)),
        plan_(plan),
        flipped_(data_.inputs.front()->info().type, *data_.parameters.quantized, plan.channels()),
        lists_(*data_.parameters.quantized, plan.kernels().tiles, plan.channels()) {}

  void execute(IScheduler& scheduler) override {
    const float* weights = packed_weights<float>(data_);
    const IntegerEnding whole = lists_.update(data_);
    plan_.for_each_piece(
        scheduler, data_, read_bytes(*data_.inputs.front()), flipped_.padding.data(),
        [&](const DepthwisePiece<uint8_t>& piece) {
          IntegerEnding ending = whole;
          ending.output = piece.own(whole.output);
          plan_.kernel()({piece.count, plan_.channels(), piece.input, static_cast<uint8_t>(flipped_.flip),
                          flipped_.zero_point, weights, plan_.taps(), ending, plan_.width()});
        });
  }

 private:
  DepthwisePlan<IntegerDepthwiseKernel> plan_;
  FlippedInput flipped_;
  EndingLists lists_;
};

/// As IntegerDepthwiseArgs describes.
Packing integer_panels(const PanelLayout& layout, DataType type, const std::vector<int32_t>& zero_points) {
  const auto pack = [=](const ITensorHandle& weights, ITensorHandle& packed, IScheduler&) {
    const auto* bytes = static_cast<const uint8_t*>(weights.map());
    auto* next = static_cast<float*>(packed.map_for_writing());
    for (int64_t panel = 0; panel < layout.columns; panel += layout.lanes) {
      const int64_t first = std::min(panel, layout.columns - layout.lanes);
      for (int64_t tap = 0; tap < layout.depth; ++tap) {
        for (int64_t channel = first; channel < first + layout.lanes; ++channel) {
          const uint8_t byte = bytes[channel * layout.depth + tap];
          const int weight = type == DataType::Int8 ? static_cast<int8_t>(byte) : byte;
          *next++ = static_cast<float>(weight - for_channel(zero_points, channel));
        }
      }
    }
  };
  return {.input = kWeightsInput,
          .layout = text("cpu depthwise {} {}x{} {}, zero points{}", to_string(type), layout.depth, layout.columns,
                         layout.lanes, numbers_text(zero_points)),
          .bytes = static_cast<size_t>(layout.offset(1)) * sizeof(float),
          .pack = pack};
}

/// As DepthwiseArgs describes.
Packing narrow_group_panels(const PanelLayout& layout, int64_t group_channels) {
  const int64_t taps = layout.depth / group_channels;
  const auto pack = [=](const ITensorHandle& weights, ITensorHandle& packed, IScheduler&) {
    auto* next = static_cast<float*>(packed.map_for_writing());
    const auto* source = weights.data<float>();
    for (int64_t panel = 0; panel < layout.columns; panel += layout.lanes) {
      for (int64_t row = 0; row < layout.depth; ++row) {
        for (int64_t channel = panel; channel < panel + layout.lanes; ++channel) {
          *next++ =
              channel < layout.columns ? source[channel * layout.depth + row % taps * group_channels + row / taps] : 0;
        }
      }
    }
  };
  return {.input = kWeightsInput,
          .layout = text("cpu narrow groups {}x{}x{} {}", group_channels, taps, layout.columns, layout.lanes),
          .bytes = static_cast<size_t>(layout.offset(1)) * sizeof(float),
          .pack = pack};
}

template <typename Workload, typename Kernel>
Offer offer_with(const Request& request, const ConvolutionDescriptor& convolution, const WindowGeometry& geometry,
                 Kernel (*find)(int64_t, int64_t)) {
  const DepthwisePlan plan(request.kernels(), find, geometry);
  Offer offer = offer_of<Workload>(kDepthwise, convolution, plan);
  offer.scratch_bytes = plan.scratch().total_bytes(request.target);
  return offer;
}

}  // namespace

bool fits_integer_depthwise(const Request& request, const WindowGeometry& geometry) {
  return size_of(request.input().type) == 1 && geometry.taps() <= kMaxIntegerDepthwiseTaps &&
         geometry.input_channels >= request.kernels().tiles.lanes;
}

bool has_narrow_groups(const Request& request, const WindowGeometry& geometry, int64_t groups) {
  const int64_t group_channels = geometry.input_channels / groups;
  return request.input().type == DataType::Float32 && geometry.input_channels == geometry.output_channels &&
         groups > 1 && group_channels > 1 && request.kernels().tiles.lanes % group_channels == 0;
}

Offer offer_depthwise(const Request& request, const ConvolutionDescriptor& convolution,
                      const WindowGeometry& geometry) {
  const Kernels& kernels = request.kernels();
  const int64_t group_channels = geometry.input_channels / convolution.groups;
  const PanelLayout layout =
      depthwise_layout(kernels, request.input().type, geometry.taps() * group_channels, geometry.input_channels);
  if (group_channels > 1) {
    Offer offer = offer_with<DepthwiseConvolution<float>>(request, convolution, geometry, kernels.find_narrow_groups);
    offer.method = kNarrowGroups;
    offer.packings.push_back(narrow_group_panels(layout, group_channels));
    return with_gaps(std::move(offer), {0, Epilogue::kResidualInput});
  }
  if (convolution.quantized) {
    Offer offer =
        offer_with<IntegerDepthwiseConvolution>(request, convolution, geometry, kernels.integer_layers.find_depthwise);
    offer.packings.push_back(
        integer_panels(layout, request.input(kWeightsInput).type, convolution.quantized->weight_zero_points));
    return with_gaps(std::move(offer), {0});
  }
  Offer offer = visit_real(request.input().type, [&]<typename T> {
    return offer_with<DepthwiseConvolution<T>>(request, convolution, geometry, real_kernels<T>(kernels).find_depthwise);
  });
  if (is_pointwise(geometry)) {
    offer.in_place_inputs = {0};
  }
  return with_panels(std::move(offer), request, layout);
}

}  // namespace tercel::cpu
