#include <array>

#include "backends/cpu/workloads/convolution/convolution_methods.h"
#include "backends/cpu/workloads/products/integer_product.h"
#include "core/errors.h"

namespace tercel::cpu {
namespace {

struct Layer {
  const Request& request;
  const ConvolutionDescriptor& convolution;
  const WindowGeometry& geometry;
};

/// The methods of a quantized layer are all one product, except where a depthwise kernel fits.
template <auto OfferFloat>
Offer offer_direct(const Layer& layer, std::string_view method) {
  const auto& [request, convolution, geometry] = layer;
  if (!convolution.quantized) {
    return OfferFloat(request, convolution, geometry);
  }
  if (method == kDepthwise && fits_integer_depthwise(request, geometry)) {
    return offer_integer_depthwise(request, convolution, geometry);
  }
  WeightMatrices matrices = convolution_matrices(geometry, convolution.groups);
  for (int64_t tap = 0; tap < matrices.taps; ++tap) {
    matrices.tap_offsets.push_back(tap * matrices.channels);
  }
  return offer_integer_product(request, method, convolution, std::move(matrices),
                               {1, [part = ProductPart{with_longest_lines(geometry)}](int64_t) { return part; }});
}

struct Method {
  std::string_view name;
  std::string_view needs;
  bool (*is_valid)(const Layer&);
  Offer (*offer)(const Layer&, std::string_view name);
  bool (*pays)(const Layer&) = [](const Layer&) { return true; };
};

template <int Size>
constexpr Method winograd(std::string_view name) {
  return {
      name, "a 3x3 kernel, a stride and a dilation of 1, one group, and float32 or small enough sums of bytes",
      [](const Layer& layer) { return fits_winograd(layer.request, layer.convolution, layer.geometry, Size); },
      [](const Layer& layer, std::string_view) {
        return offer_winograd(layer.request, layer.convolution, layer.geometry, Size);
      },
      [](const Layer& layer) { return best_winograd_size(layer.request, layer.convolution, layer.geometry) == Size; }};
}

// The first that is valid and pays is the default.
constexpr std::array<Method, 7> kMethods{{
    {kDepthwise, "one input and one output channel in each group",
     [](const Layer& layer) { return is_depthwise(layer.geometry, layer.convolution.groups); },
     offer_direct<offer_depthwise>},
    {kMultipliedDepthwise, "float32, and one input channel in each group",
     [](const Layer& layer) {
       return layer.request.input().type == DataType::Float32 &&
              layer.convolution.groups == layer.geometry.input_channels;
     },
     offer_direct<offer_multiplied_depthwise>,
     // Its vectors run along the groups, and those of a product along one group's outputs.
     [](const Layer& layer) {
       const int64_t groups = layer.convolution.groups;
       return groups >= std::min<int64_t>(layer.geometry.output_channels / groups, layer.request.kernels().tiles.lanes);
     }},
    {kNarrowGroups, "float32 groups that have as many outputs as inputs, and divide a vector",
     [](const Layer& layer) { return has_narrow_groups(layer.request, layer.geometry, layer.convolution.groups); },
     offer_direct<offer_depthwise>},
    {kPointwise, "a kernel and a stride of 1, and no padding",
     [](const Layer& layer) { return is_pointwise(layer.geometry); }, offer_direct<offer_pointwise>},
    winograd<4>(kWinograd4),
    winograd<2>(kWinograd2),
    {kIndirectGemm, "nothing", [](const Layer&) { return true; }, offer_direct<offer_indirect>},
}};

/// Such groups are as well run as convolutions of their own, on views of the input and the output.
bool has_wide_groups(const WindowGeometry& geometry, int64_t groups) {
  return groups >= 2 && groups <= 8 && std::min(geometry.input_channels, geometry.output_channels) >= 32 * groups;
}

Answer offer_by_method(const Request& request, const ConvolutionDescriptor& convolution,
                       const WindowGeometry& geometry) {
  const Layer layer{request, convolution, geometry};
  for (const Method& method : kMethods) {
    const bool requested = request.method == method.name;
    if ((requested || request.method.empty()) && method.is_valid(layer) && (requested || method.pays(layer))) {
      return method.offer(layer, method.name);
    }
    if (requested) {
      return Refusal{text("the method {} needs {}", quote(method.name), method.needs)};
    }
  }
  return Refusal{text("it has no convolution method {}, only {}", quote(request.method),
                      join(kMethods, [](const Method& method) { return method.name; }))};
}

}  // namespace

template <>
Answer offer(const Request& request, const ConvolutionDescriptor& convolution) {
  if (!computes_in(request.kernels(), request.input().type)) {
    return request.refuse_type();
  }
  const WindowGeometry geometry(convolution.window, request.input().shape, request.output().shape);
  if (request.method.empty() && has_wide_groups(geometry, convolution.groups)) {
    return Refusal{text("its {} groups are wide enough to run as separate convolutions", convolution.groups)};
  }
  return offer_by_method(request, convolution, geometry);
}

template <>
Answer offer_quantized(const Request& request, const ConvolutionDescriptor& convolution) {
  return offer_by_method(request, convolution, {convolution.window, request.input().shape, request.output().shape});
}

}  // namespace tercel::cpu
