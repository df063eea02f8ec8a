#include <array>

#include "backends/cpu/workloads/convolution/convolution_methods.h"
#include "backends/cpu/workloads/products/dynamic_product.h"
#include "backends/cpu/workloads/products/product.h"
#include "core/errors.h"

namespace tercel::cpu {
namespace {

struct Layer {
  const Request& request;
  const ConvolutionDescriptor& convolution;
  const WindowGeometry& geometry;
};

Offer by_product(const Layer& layer, Method method) {
  return offer_as_product(layer.request, method, layer.convolution, with_longest_lines(layer.geometry));
}

/// A quantized layer is a product under every name, except where a depthwise kernel fits.
template <auto OfferFloat>
Offer by_sliding(const Layer& layer, Method method) {
  const auto& [request, convolution, geometry] = layer;
  if (!convolution.quantized) {
    return OfferFloat(request, convolution, geometry);
  }
  if (method == Method::Depthwise && fits_integer_depthwise(request, geometry)) {
    return offer_integer_depthwise(request, convolution, geometry);
  }
  if (method == Method::Depthwise && fits_wide_depthwise(request, geometry)) {
    return offer_wide_depthwise(request, convolution, geometry);
  }
  return by_product(layer, method);
}

struct Candidate {
  Method method;
  std::string_view needs;
  bool (*is_valid)(const Layer&);
  Offer (*offer)(const Layer&, Method);
  bool (*pays)(const Layer&) = [](const Layer&) { return true; };
};

template <int Size>
constexpr Candidate winograd(Method method) {
  return {
      method, "a 3x3 kernel, a stride and a dilation of 1, one group, and floats or small enough sums of bytes",
      [](const Layer& layer) { return fits_winograd(layer.request, layer.convolution, layer.geometry, Size); },
      [](const Layer& layer, Method) { return offer_winograd(layer.request, layer.convolution, layer.geometry, Size); },
      [](const Layer& layer) { return best_winograd_size(layer.request, layer.convolution, layer.geometry) == Size; }};
}

// The first that is valid and pays is the default.
constexpr std::array<Candidate, 9> kCandidates{{
    {Method::Filter, "floats, one input and one output channel, and a stride of 1 along the width",
     [](const Layer& layer) {
       return is_float(layer.request.input().type) && is_depthwise(layer.geometry, 1) &&
              layer.geometry.axes[2].stride == 1;
     },
     by_sliding<offer_filter>,
     // Each output at a border takes a call of its own.
     [](const Layer& layer) { return layer.geometry.input[2] >= 4 * layer.geometry.axes[2].span(); }},
    {Method::Depthwise, "one input and one output channel in each group",
     [](const Layer& layer) { return is_depthwise(layer.geometry, layer.convolution.groups); },
     by_sliding<offer_depthwise>},
    {Method::MultipliedDepthwise, "floats, and one input channel in each group",
     [](const Layer& layer) {
       return is_float(layer.request.input().type) && layer.convolution.groups == layer.geometry.input_channels;
     },
     by_sliding<offer_multiplied_depthwise>,
     // Its vectors run along the groups, and those of a product along one group's outputs.
     [](const Layer& layer) {
       const int64_t groups = layer.convolution.groups;
       return groups >= std::min<int64_t>(layer.geometry.output_channels / groups, layer.request.kernels().tiles.lanes);
     }},
    {Method::NarrowGroups, "float32 groups that have as many outputs as inputs, and divide a vector",
     [](const Layer& layer) { return has_narrow_groups(layer.request, layer.geometry, layer.convolution.groups); },
     by_sliding<offer_depthwise>},
    {Method::Planar, "float32, one group, one or two spatial axes, and a small window",
     [](const Layer& layer) { return fits_planar(layer.request, layer.convolution, layer.geometry); },
     by_sliding<offer_planar>,
     [](const Layer& layer) { return planar_pays(layer.request, layer.convolution, layer.geometry); }},
    {Method::Pointwise, "a kernel and a stride of 1, and no padding",
     [](const Layer& layer) { return is_pointwise(layer.geometry); }, by_product},
    winograd<4>(Method::Winograd4),
    winograd<2>(Method::Winograd2),
    {Method::IndirectGemm, "nothing", [](const Layer&) { return true; }, by_product},
}};

bool has_wide_groups(const WindowGeometry& geometry, int64_t groups) {
  return groups >= 2 && groups <= cost::kMostSeparateGroups &&
         std::min(geometry.input_channels, geometry.output_channels) >= cost::kLeastSeparateGroupChannels * groups;
}

Answer offer_by_method(const Request& request, const ConvolutionDescriptor& convolution,
                       const WindowGeometry& geometry) {
  const Layer layer{request, convolution, geometry};
  for (const Candidate& candidate : kCandidates) {
    const bool requested = request.method == candidate.method;
    if ((requested || request.method == Method::Any) && candidate.is_valid(layer) &&
        (requested || candidate.pays(layer))) {
      return candidate.offer(layer, candidate.method);
    }
    if (requested) {
      return Refusal{text("the method {} needs {}", quote(request.method_text), candidate.needs)};
    }
  }
  return Refusal{text("it has no convolution method {}, only {}", quote(request.method_text),
                      join(kCandidates, [](const Candidate& candidate) { return name_of(candidate.method); }))};
}

Product product_of(Method method, const WindowGeometry& geometry, int64_t groups) {
  return {method, convolution_matrices(geometry, groups), 1, [geometry](int64_t) { return Subproduct{geometry}; }};
}

}  // namespace

Offer offer_as_product(const Request& request, Method method, const ConvolutionDescriptor& convolution,
                       const WindowGeometry& geometry) {
  return offer_product(request, convolution, product_of(method, geometry, convolution.groups));
}

template <>
Answer offer(const Request& request, const ConvolutionDescriptor& convolution) {
  if (!computes_in(request.kernels(), request.input().type)) {
    return request.refuse_type();
  }
  const WindowGeometry geometry(convolution.window, request.input().shape, request.output().shape);
  if (request.method == Method::Any && has_wide_groups(geometry, convolution.groups)) {
    return Refusal{text("its {} groups are wide enough to run as separate convolutions", convolution.groups)};
  }
  return offer_by_method(request, convolution, geometry);
}

template <>
Answer offer_quantized(const Request& request, const ConvolutionDescriptor& convolution) {
  return offer_by_method(request, convolution, {convolution.window, request.input().shape, request.output().shape});
}

template <>
Answer offer(const Request& request, const DynamicConvolutionDescriptor& convolution) {
  if (!fits_dynamic_product(request)) {
    return Refusal{"its input is empty, or it has groups and a tensor of the weights' zero points"};
  }
  const WindowGeometry geometry(convolution.window, request.input().shape, request.output().shape);
  if (is_depthwise(geometry, convolution.groups) && fits_integer_depthwise(request, geometry)) {
    return offer_integer_depthwise(request, convolution, geometry);
  }
  const Method method = is_pointwise(geometry) ? Method::Pointwise : Method::IndirectGemm;
  return offer_product(request, convolution, product_of(method, with_longest_lines(geometry), convolution.groups));
}

}  // namespace tercel::cpu
