// MediaPipe's custom operators: pooling that remembers its maxima, and the crops and transforms of its landmark models.
// Its transposed convolution is among the convolutions.

#include <cstring>

#include "core/arithmetic.h"
#include "core/errors.h"
#include "formats/tflite/flex_options.h"
#include "formats/tflite/operators.h"
#include "graph/axes.h"
#include "graph/definitions/window.h"

namespace tercel::tflite {
namespace {

/// The bytes of the C struct TfLitePoolParams.
struct PoolParameters {
  int32_t padding;  // 1 is SAME, and 2 is VALID.
  int32_t stride_width;
  int32_t stride_height;
  int32_t filter_width;
  int32_t filter_height;
  int32_t activation;
  int32_t computed_padding[4];  // The interpreter's own notes.

  Window window() const {
    Window axes{{.kernel = filter_height, .stride = stride_height}, {.kernel = filter_width, .stride = stride_width}};
    std::ranges::for_each(axes, check_window_axis);
    return axes;
  }
};

PoolParameters pool_parameters(const TfliteNode& node) {
  PoolParameters parameters{};
  const size_t size = std::min(node.custom_options().size(), sizeof(parameters));
  if (size < offsetof(PoolParameters, computed_padding)) {
    invalid("the options have {} bytes, but need {}", size, offsetof(PoolParameters, computed_padding));
  }
  std::memcpy(&parameters, node.custom_options().data(), size);
  return parameters;
}

Value integer_scalar(Builder& b, int64_t value) {
  return b.literal({DataType::Int64, {}}, &value);
}

/// Where each of `count` windows starts along one of an image's two axes.
Value window_starts(Builder& b, const Window& window, size_t axis, int64_t count) {
  const Value starts = b.mul(b.iota(count), integer_scalar(b, window[axis].stride));
  return b.along_axis(b.sub(starts, integer_scalar(b, window[axis].pad_before)), axis + 1, 4);
}

/// Each maximum's place in its window is a float, with a tenth added so that truncating it is safe.
std::vector<Value> import_pooling_with_places(Builder& b, const TfliteNode& node) {
  const Value& x = node.input(0, 4);
  const PoolParameters parameters = pool_parameters(node);
  if ((parameters.padding != 1 && parameters.padding != 2) || parameters.activation < 0 || parameters.activation > 3) {
    invalid("the padding is {} and the activation {}, but must be 1 or 2, and from 0 to 3", parameters.padding,
            parameters.activation);
  }
  Window window = parameters.window();
  for (size_t axis = 0; axis < 2 && parameters.padding == 1; ++axis) {
    pad_same(window[axis], x.shape()[axis + 1]);
  }
  const Value y = b.apply(PoolingDescriptor{.operation = PoolingOperation::Max, .window = window}, {x});
  // The taps are compared from the last to the first, so that the first maximum's place remains.
  const int64_t taps = window[0].kernel * window[1].kernel;
  const Value padded = b.pad(x,
                             {.before = {0, window[0].pad_before, window[1].pad_before, 0},
                              .after = {0, window[0].pad_after, window[1].pad_after, 0}},
                             b.scalar_like(x, NAN));
  Value places = b.scalar_like(x, 0.1F);
  for (int64_t tap = taps; tap-- > 0;) {
    const Value tapped = b.slice(padded, {.starts = {0, tap / window[1].kernel, tap % window[1].kernel, 0},
                                          .steps = {1, window[0].stride, window[1].stride, 1},
                                          .shape = y.shape()});
    places = b.select(b.compare(ComparisonOperation::Equal, tapped, y),
                      b.scalar_like(x, static_cast<float>(tap) + 0.1F), places);
  }
  return {activate(b, y, static_cast<schema::ActivationFunctionType>(parameters.activation)), places};
}

/// The image grows by the window's size. A value whose place lies outside it is dropped.
Value import_unpooling(Builder& b, const TfliteNode& node) {
  const Value& x = node.input(0, 4);
  const Value places = b.reshape(b.cast(node.input(1, 4), DataType::Int64), x.shape());
  Window window = pool_parameters(node).window();
  Shape shape = x.shape();
  Value pixels = integer_scalar(b, 0);
  Value is_inside = b.scalar(DataType::Bool, 1);
  for (size_t axis = 0; axis < 2; ++axis) {
    WindowAxis& along = window[axis];
    const int64_t count = x.shape()[axis + 1];
    const int64_t extent = shape[axis + 1] = checked_mul(count, along.kernel);
    along.pad_before = std::max<int64_t>(((count - 1) * along.stride + along.kernel - extent) / 2, 0);
    const Value within =
        b.binary(axis == 0 ? BinaryOperation::Div : BinaryOperation::Mod, places, integer_scalar(b, window[1].kernel));
    const Value position = b.add(window_starts(b, window, axis, count), within);
    const Value nearest = b.min(b.max(position, integer_scalar(b, 0)), integer_scalar(b, extent - 1));
    is_inside = b.binary(BinaryOperation::And, is_inside, b.compare(ComparisonOperation::Equal, position, nearest));
    pixels = b.add(b.mul(pixels, integer_scalar(b, extent)), nearest);
  }
  const int64_t area = extent_product(shape, 1, 3);
  const Shape rows{shape[0], extent_product(x.shape(), 1, 3), shape[3]};
  const Value spread =
      b.apply(ScatterElementsDescriptor{.axis = 1},
              {b.full(x.type(), {shape[0], area + 1, shape[3]}, 0),
               b.reshape(b.select(is_inside, pixels, integer_scalar(b, area)), rows), b.reshape(x, rows)});
  return b.reshape(b.slice(spread, 1, 0, area), shape);
}

Value float_vector(Builder& b, std::initializer_list<double> values) {
  return b.cast(b.literal({DataType::Float64, {std::ssize(values)}}, values.begin()), DataType::Float32);
}

Value image_size(Builder& b, const Value& image) {
  return float_vector(b, {static_cast<double>(image.extent(2)), static_cast<double>(image.extent(1))});
}

/// Bilinear samples at points [..., (x, y)] in pixels, with zeros around the image.
Value sample_at_pixels(Builder& b, const Value& image, const Value& points) {
  const Value one = b.scalar_like(points, 1);
  return b.apply(GridSampleDescriptor{},
                 {image, b.sub(b.div(b.add(b.add(points, points), one), image_size(b, image)), one)});
}

Value import_resampler(Builder& b, const TfliteNode& node) {
  return sample_at_pixels(b, node.input(0, 4), node.input(1, 4));
}

/// Points [..., (x, y)] through the top two rows of a 4 x 4 matrix.
Value transformed_points(Builder& b, const Value& points, const Value& given) {
  const Value matrix = b.slice(b.reshape(given, {4, 4}), 0, 0, 2);
  return b.add(b.matmul(points, b.move_axis(b.slice(matrix, 1, 0, 2), 0, 1)), b.reshape(b.slice(matrix, 1, 3, 1), {2}));
}

Value import_transform_landmarks(Builder& b, const TfliteNode& node) {
  const Value& landmarks = node.input(0, 3);
  return b.concat({transformed_points(b, b.slice(landmarks, 2, 0, 2), node.input(1)),
                   b.slice(landmarks, 2, 2, landmarks.extent(2) - 2)},
                  2);
}

constexpr std::string_view kTransformTensorKeys[] = {"mode", "output_height", "output_width"};

/// The matrix maps the centres of the result's pixels to the image. A point beyond its outermost centres gives 0.
Value import_transform_tensor(Builder& b, const TfliteNode& node) {
  const FlexOptions options(node.custom_options());
  if (const std::string mode = options.string_or_empty("mode"); mode != "bilinear" && !mode.empty()) {
    unsupported("the mode is {}, but must be 'bilinear'", quote(mode));
  }
  const Value& image = node.input(0, 4);
  const Shape shape{1, options.count("output_height"), options.count("output_width"), 1};
  const auto centres = [&](size_t axis) {
    const Value positions = b.cast(b.along_axis(b.iota(shape[axis]), axis, 4), DataType::Float32);
    return b.broadcast(b.add(positions, b.scalar_like(positions, 0.5)), shape);
  };
  const Value points =
      b.sub(transformed_points(b, b.concat({centres(2), centres(1)}, 3), node.input(1)), b.scalar_like(image, 0.5));
  const Value nearest = b.min(b.relu(points), b.sub(image_size(b, image), b.scalar_like(image, 1)));
  const Value distance = b.reduce(ReduceOperation::Max, b.abs(b.sub(points, nearest)), axis_range(3, 4), true);
  const Value zero = b.scalar_like(image, 0);
  return b.select(b.compare(ComparisonOperation::Greater, distance, zero), zero, sample_at_pixels(b, image, nearest));
}

constexpr std::string_view kCropKeys[] = {
    "left_rotation_idx", "output_height", "output_width", "right_rotation_idx",
    "scale_x",           "scale_y",       "subset_idxs",  "target_rotation_radians"};

/// The matrix from a crop's pixels to the image. The crop is the box around some landmarks, enlarged, in a frame that
/// is turned so that the line between two of them has the target's angle.
Value import_landmarks_to_crop(Builder& b, const TfliteNode& node) {
  const CustomNode options{.inputs = {}, .attributes = read_attributes(node.custom_options())};
  const Value points = b.slice(b.reshape(node.input(0), {-1, 3}), 1, 0, 2);
  const auto point = [&](const char* key) { return b.slice(points, 0, options.attribute<int64_t>(key), 1); };
  const std::vector<Value> line = b.split(b.sub(point("right_rotation_idx"), point("left_rotation_idx")), 1, {1, 1});
  const Value angle = b.sub(b.scalar_like(points, options.attribute<double>("target_rotation_radians", 0)),
                            b.binary(BinaryOperation::Atan2, line[1], line[0]));
  const Value cosine = b.unary(UnaryOperation::Cos, angle);
  const Value sine = b.unary(UnaryOperation::Sin, angle);
  const Value turn_back = b.concat({b.concat({cosine, sine}, 1), b.concat({b.neg(sine), cosine}, 1)}, 0);

  const Value subset = b.gather(points, b.integers(options.attribute<std::vector<int64_t>>("subset_idxs")), 0);
  const Value turned = b.matmul(subset, turn_back);
  const Value low = b.reduce(ReduceOperation::Min, turned, axis_range(0, 1), false);
  const Value high = b.reduce(ReduceOperation::Max, turned, axis_range(0, 1), false);
  const Value size = b.mul(
      b.sub(high, low), float_vector(b, {options.attribute<double>("scale_x"), options.attribute<double>("scale_y")}));
  const Value corner =
      b.matmul(turn_back, b.reshape(b.mul(b.sub(b.add(low, high), size), b.scalar_like(size, 0.5)), {2, 1}));
  const Value pixels =
      float_vector(b, {options.attribute<double>("output_width"), options.attribute<double>("output_height")});
  const Value top = b.concat({b.mul(turn_back, b.div(size, pixels)), b.full(DataType::Float32, {2, 1}, 0), corner}, 1);
  return b.with_rank(b.concat({top, b.reshape(float_vector(b, {0, 0, 1, 0, 0, 0, 0, 1}), {2, 4})}, 0), 3);
}

constexpr std::string_view kTransformLandmarksKeys[] = {"dimensions"};

constexpr OperatorImporter kMediapipeImporters[] = {
    {.code = Code::CUSTOM,
     .import = import_pooling_with_places,
     .reads = {.inputs = 1, .outputs = 2, .custom_bytes = sizeof(PoolParameters)},
     .custom_code = "MaxPoolingWithArgmax2D"},
    {.code = Code::CUSTOM,
     .import = import_unpooling,
     .reads = {.inputs = 2, .custom_bytes = sizeof(PoolParameters)},
     .custom_code = "MaxUnpooling2D"},
    {.code = Code::CUSTOM, .import = import_resampler, .reads = {.inputs = 2}, .custom_code = "Resampler"},
    {.code = Code::CUSTOM,
     .import = import_landmarks_to_crop,
     .reads = {.inputs = 1, .custom_keys = kCropKeys},
     .custom_code = "Landmarks2TransformMatrix",
     .only_version = 2},
    {.code = Code::CUSTOM,
     .import = import_transform_landmarks,
     .reads = {.inputs = 2, .custom_keys = kTransformLandmarksKeys},
     .custom_code = "TransformLandmarks",
     .only_version = 2},
    {.code = Code::CUSTOM,
     .import = import_transform_tensor,
     .reads = {.inputs = 2, .custom_keys = kTransformTensorKeys},
     .custom_code = "TransformTensorBilinear",
     .only_version = 2},
};

}  // namespace

Family mediapipe_operators() {
  return kMediapipeImporters;
}

}  // namespace tercel::tflite
