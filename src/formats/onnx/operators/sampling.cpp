// Operators that read an image between its pixels.

#include <algorithm>
#include <cmath>

#include "core/element_types.h"
#include "core/errors.h"
#include "formats/onnx/operators.h"
#include "formats/onnx/operators/axis_lists.h"

namespace tercel::onnx {
namespace {

Interpolation interpolation_of(const OnnxNode& node, Interpolation fallback) {
  using enum Interpolation;
  if (!node.has("mode")) {
    return fallback;
  }
  return node.choice<Interpolation>(
      "mode", {{"nearest", Nearest}, {"linear", Linear}, {"cubic", Cubic}, {"bilinear", Linear}, {"bicubic", Cubic}});
}

/// Opsets 11 and 12 give an empty tensor for an input that is absent.
bool has_values(const OnnxNode& node, size_t index) {
  return node.has_input(index) && node.stored_input(index).elements() > 0;
}

PerAxis<ResizeAxis> unchanged_axes(const Value& x) {
  PerAxis<ResizeAxis> axes;
  for (const int64_t extent : x.shape()) {
    axes.push_back({.size = extent});
  }
  return axes;
}

void apply_scales(ResizeDescriptor& resize, const PerAxis<size_t>& axes, std::span<const double> scales) {
  check_list_length("scales", scales.size(), axes.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    if (!(scales[i] > 0)) {
      invalid("the scale of axis {} is {}, but must be positive", axes[i], scales[i]);
    }
    // In float32, as ONNX infers shapes: 10 times the float nearest 0.7 is then 7, and not 6.
    ResizeAxis& along = resize.axes[axes[i]];
    along = {.size = convert<int64_t>(static_cast<float>(along.size) * static_cast<float>(scales[i])),
             .scale = scales[i]};
  }
}

void apply_sizes(const OnnxNode& node, ResizeDescriptor& resize, const PerAxis<size_t>& axes,
                 std::span<const int64_t> sizes) {
  enum class Aspect : uint8_t { Stretch, NotLarger, NotSmaller };
  const auto aspect = node.choice<Aspect>(
      "keep_aspect_ratio_policy",
      {{"stretch", Aspect::Stretch}, {"not_larger", Aspect::NotLarger}, {"not_smaller", Aspect::NotSmaller}});
  check_list_length("sizes", sizes.size(), axes.size());
  PerAxis<double> ratios;
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t extent = resize.axes[axes[i]].size;
    ratios.push_back(extent == 0 || sizes[i] == 0 ? 1 : static_cast<double>(sizes[i]) / static_cast<double>(extent));
  }
  const auto [least, greatest] = std::minmax_element(ratios.begin(), ratios.end());
  for (size_t i = 0; i < axes.size(); ++i) {
    ResizeAxis& along = resize.axes[axes[i]];
    if (aspect == Aspect::Stretch) {
      along = {.size = sizes[i], .scale = ratios[i]};
    } else {
      const double scale = aspect == Aspect::NotLarger ? *least : *greatest;
      along = {.size = convert<int64_t>(std::round(scale * static_cast<double>(along.size))), .scale = scale};
    }
  }
}

Value resized(Builder& b, const ResizeDescriptor& resize, const Value& x) {
  if (resize.axes == unchanged_axes(x)) {
    return x;
  }
  if (is_float(x.type()) || resize.interpolation == Interpolation::Nearest) {
    return b.apply(resize, {x});
  }
  const Value floats = b.cast(x, size_of(x.type()) <= 2 ? DataType::Float32 : DataType::Float64);
  return b.cast(b.unary(UnaryOperation::Round, b.apply(resize, {floats})), x.type());
}

/// Upsample, and Resize at opset 10.
Value import_upsample(Builder& b, const OnnxNode& node) {
  const Value x = node.input(0);
  const std::span<const float> attribute = node.reals("scales");
  const std::vector<double> scales = node.has_input_in_place_of("scales", 1)
                                         ? b.resolve_floats(node.input(1))
                                         : std::vector<double>(attribute.begin(), attribute.end());
  ResizeDescriptor resize{.axes = unchanged_axes(x),
                          .interpolation = interpolation_of(node, Interpolation::Nearest),
                          .coordinates = CoordinateMode::Asymmetric,
                          .rounding = NearestRounding::Floor};
  apply_scales(resize, listed_axes({}, x.rank(), x.rank()), scales);
  if (resize.interpolation != Interpolation::Nearest) {
    return resized(b, resize, x);
  }
  // These opsets do not say which pixel is nearest. ONNX Runtime rounds up along axes that shrink.
  ResizeDescriptor shrink = resize;
  shrink.rounding = NearestRounding::Ceil;
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    if (scales[axis] < 1) {
      resize.axes[axis].scale = 1;
    } else {
      shrink.axes[axis] = {.size = x.shape()[axis]};
    }
  }
  return resized(b, resize, resized(b, shrink, x));
}

Value import_resize(Builder& b, const OnnxNode& node) {
  using enum CoordinateMode;
  using enum NearestRounding;
  const Value x = node.input(0);
  ResizeDescriptor resize{
      .axes = unchanged_axes(x),
      .interpolation = interpolation_of(node, Interpolation::Nearest),
      .coordinates = node.choice<CoordinateMode>("coordinate_transformation_mode",
                                                 {{"half_pixel", HalfPixel},
                                                  {"half_pixel_symmetric", HalfPixelSymmetric},
                                                  {"pytorch_half_pixel", PytorchHalfPixel},
                                                  {"align_corners", AlignCorners},
                                                  {"asymmetric", Asymmetric},
                                                  {"tf_half_pixel_for_nn", TfHalfPixelForNearest},
                                                  {"tf_crop_and_resize", TfCropAndResize}}),
      .rounding = node.choice<NearestRounding>(
          "nearest_mode",
          {{"round_prefer_floor", HalfDown}, {"round_prefer_ceil", HalfUp}, {"floor", Floor}, {"ceil", Ceil}}),
      .antialias = node.flag("antialias"),
      .exclude_outside = node.flag("exclude_outside"),
      .cubic_coefficient = node.real("cubic_coeff_a", -0.75F),
      .extrapolation_value = node.real("extrapolation_value", 0)};

  const PerAxis<size_t> axes = listed_axes(node.integers("axes"), x.rank(), x.rank());
  if (has_values(node, 2) == has_values(node, 3)) {
    invalid("it must have either scales or sizes, and not both");
  }
  if (has_values(node, 2)) {
    apply_scales(resize, axes, b.resolve_floats(node.input(2)));
  } else {
    apply_sizes(node, resize, axes, b.resolve_integers(node.input(3)));
  }
  if (resize.coordinates == TfCropAndResize && has_values(node, 1)) {
    const std::vector<double> roi = b.resolve_floats(node.input(1));
    check_list_length("roi", roi.size(), 2 * axes.size());
    for (size_t i = 0; i < axes.size(); ++i) {
      resize.axes[axes[i]].roi_start = static_cast<float>(roi[i]);
      resize.axes[axes[i]].roi_end = static_cast<float>(roi[axes.size() + i]);
    }
  }
  return resized(b, resize, x);
}

Value import_grid_sample(Builder& b, const OnnxNode& node) {
  using enum GridPadding;
  const Value x = node.input_of_rank_at_least(0, 3);
  const GridSampleDescriptor sample{
      .interpolation = interpolation_of(node, Interpolation::Linear),
      .padding =
          node.choice<GridPadding>("padding_mode", {{"zeros", Zeros}, {"border", Border}, {"reflection", Reflection}}),
      .align_corners = node.flag("align_corners")};
  const DataType type = is_float(x.type()) ? x.type() : DataType::Float64;
  const Value y = b.apply(sample, {b.channels_last(b.cast(x, type)), b.cast(node.input(1), type)});
  return b.cast(b.channels_first(y), x.type());
}

Value import_affine_grid(Builder& b, const OnnxNode& node) {
  const Value theta = node.input(0);
  const Shape size(b.resolve_integers(node.input(1)));
  const auto rank = static_cast<int64_t>(size.size()) - 2;
  if (rank < 1 || theta.shape() != Shape{size[0], rank, rank + 1}) {
    invalid("{} is not one affine matrix for each image of the size {}", node.describe_input(0), to_string(size));
  }
  Shape grid(size.begin() + 2, size.end());
  grid.push_back(1);

  // Each pixel's homogeneous coordinates, innermost axis first.
  std::vector<Value> coordinates;
  for (int64_t axis = rank - 1; axis >= 0; --axis) {
    const auto extent = static_cast<double>(grid[axis]);
    const double step = 2 / (node.flag("align_corners") ? std::max(extent - 1, 1.0) : extent);
    const double first = node.flag("align_corners") ? -1 : step / 2 - 1;
    const Value positions = b.cast(b.iota(grid[axis]), theta.type());
    const Value line = b.add(b.mul(positions, b.scalar_like(theta, step)), b.scalar_like(theta, first));
    Shape along(grid.size(), 1);
    along[axis] = grid[axis];
    coordinates.push_back(b.broadcast(b.reshape(line, along), grid));
  }
  coordinates.push_back(b.full(theta.type(), grid, 1));
  const Value points = b.reshape(b.concat(coordinates, -1), {1, element_count(grid), rank + 1});
  grid.back() = rank;
  grid.insert(0, size[0]);
  return b.reshape(b.apply(MatMulDescriptor{.transpose_b = true}, {points, theta}), grid);
}

Value import_max_roi_pool(Builder& b, const OnnxNode& node) {
  const std::span<const int64_t> size = node.integers("pooled_shape");
  if (size.size() != 2) {
    invalid("pooled_shape has {} values, but needs a height and a width", size.size());
  }
  const RoiPoolingDescriptor pool{.height = size[0], .width = size[1], .spatial_scale = node.real("spatial_scale", 1)};
  const Value x = b.channels_last(node.input_of_rank_at_least(0, 4));
  return b.channels_first(b.apply(pool, {x, b.cast(node.input(1), DataType::Float32)}));
}

Value import_roi_align(Builder& b, const OnnxNode& node) {
  const RoiAlignDescriptor align{
      .height = node.integer("output_height", 1),
      .width = node.integer("output_width", 1),
      .sampling_ratio = node.integer("sampling_ratio", 0),
      .spatial_scale = node.real("spatial_scale", 1),
      .half_pixel = node.string("coordinate_transformation_mode",
                                node.opset() < 16 ? "output_half_pixel" : "half_pixel") == "half_pixel",
      .take_max = node.choice<bool>("mode", {{"avg", false}, {"max", true}})};
  const Value x = b.channels_last(node.input_of_rank_at_least(0, 4));
  return b.channels_first(b.apply(align, {x, node.input(1), b.cast(node.input(2), DataType::Int64)}));
}

constexpr std::string_view kInterpolationMode = "mode:string=nearest|linear|cubic|bilinear|bicubic";

constexpr Operator kSamplingOperators[] = {
    {"AffineGrid", import_affine_grid, {.inputs = 2, .attributes = "align_corners:flag"}},
    {"GridSample",
     import_grid_sample,
     {.inputs = 2,
      .attributes = "align_corners:flag padding_mode:string=zeros|border|reflection",
      .shared_attributes = kInterpolationMode}},
    {"MaxRoiPool", import_max_roi_pool, {.inputs = 2, .attributes = "pooled_shape:ints spatial_scale:float"}},
    {"Resize", import_upsample, {.inputs = 2, .attributes = kInterpolationMode}},
    {"Resize",
     import_resize,
     {.since = 11,
      .inputs = 4,
      .attributes = "antialias:flag axes:ints coordinate_transformation_mode:string=half_pixel|half_pixel_symmetric|"
                    "pytorch_half_pixel|align_corners|asymmetric|tf_half_pixel_for_nn|tf_crop_and_resize "
                    "cubic_coeff_a:float exclude_outside:flag extrapolation_value:float "
                    "keep_aspect_ratio_policy:string=stretch|not_larger|not_smaller "
                    "nearest_mode:string=round_prefer_floor|round_prefer_ceil|floor|ceil",
      .shared_attributes = kInterpolationMode}},
    {"RoiAlign",
     import_roi_align,
     {.inputs = 3,
      .attributes = "coordinate_transformation_mode:string=half_pixel|output_half_pixel mode:string=avg|max "
                    "output_height:int output_width:int sampling_ratio:int spatial_scale:float"}},
    {"Upsample",
     import_upsample,
     {.inputs = 2, .attributes = "scales:floats", .shared_attributes = kInterpolationMode}},
};

}  // namespace

std::span<const Operator> sampling_operators() {
  return kSamplingOperators;
}

}  // namespace tercel::onnx
