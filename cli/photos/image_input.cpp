#include "photos/image_input.h"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "input_files.h"
#include "input_shapes.h"
#include "text.h"

namespace tercel::cli {
namespace {

constexpr int kLongestFreeSide = 960;
constexpr int kFreeSideStep = 32;  // Most networks halve the image five times.
constexpr uint8_t kLetterboxGrey = 114;

bool is_channel_count(int64_t extent) {
  return extent == 1 || extent == 3;
}

float for_colour(const std::vector<float>& values, size_t colour) {
  return values[values.size() == 3 ? colour : 0];
}

}  // namespace

ImageInput::ImageInput(const Model& model, const Arguments& arguments, const ImageMetadata& metadata)
    : is_bgr_(arguments.photo.bgr) {
  if (model.inputs().size() != 1) {
    refuse("a photo needs a model with one input, but this one has " + describe_inputs(model));
  }
  const TensorSpec& spec = model.inputs().front();
  name_ = spec.name;
  type_ = arguments.session.float_io && spec.quantization ? DataType::Float32 : spec.type;
  shape_ = arguments.shapes.empty() ? spec.shape.value_or(Shape()) : resolve_shapes(model, arguments.shapes).at(name_);
  const size_t rank = shape_.size();
  if ((rank != 3 && rank != 4) || !(is_channel_count(shape_.back()) || is_channel_count(shape_[rank - 3])) ||
      std::ranges::count(shape_, 0) > 0) {
    refuse("input " + quote(name_) + " is " + to_string(spec) +
           ", which is not an image of 1 or 3 channels; give it an array, or a --shape");
  }
  channel_axis_ = is_channel_count(shape_.back()) ? rank - 1 : rank - 3;
  height_axis_ = channel_axis_ == rank - 1 ? rank - 3 : rank - 2;
  check_image_size("input " + quote(name_), shape_[height_axis_ + 1], shape_[height_axis_]);
  if (rank == 4) {
    shape_[0] = std::max<int64_t>(shape_[0], 1);
  }
  if (rank == 4 && shape_[0] != 1) {
    refuse("input " + quote(name_) + " is " + to_string(spec) + ", but photos go through one at a time");
  }

  const PhotoArguments& photo = arguments.photo;
  const bool has_flags = photo.imagenet || !photo.mean.empty() || !photo.deviation.empty();
  if (!is_float(type_)) {
    normalization_ = {{type_ == DataType::Int8 ? 128.0F : 0}, {1}, "as integers take them"};
    if (has_flags) {
      refuse(fmt::format("input {} is {}, and takes pixels as they are; to normalise them, add --float-io",
                         quote(name_), to_string(type_)));
    }
  } else if (photo.imagenet) {
    normalization_ = {{123.675F, 116.28F, 103.53F}, {58.395F, 57.12F, 57.375F}, "as for ImageNet"};
  } else if (has_flags) {
    normalization_ = {photo.mean.empty() ? std::vector{0.0F} : photo.mean,
                      photo.deviation.empty() ? std::vector{1.0F} : photo.deviation, "from the flags"};
  } else if (!metadata.mean.empty() && !metadata.deviation.empty()) {
    normalization_ = {metadata.mean, metadata.deviation, "from the metadata"};
  }
  if (const Normalization used = normalization_for(Head::Unknown); !is_channel_count(std::ssize(used.mean)) ||
                                                                   !is_channel_count(std::ssize(used.deviation)) ||
                                                                   std::ranges::count(used.deviation, 0) > 0) {
    refuse("the mean and the deviation " + used.source +
           " must each be one number or three, and a deviation must not be 0");
  }
}

ImageInput::Normalization ImageInput::normalization_for(Head head) const {
  return normalization_.value_or(
      Normalization{{0}, {head == Head::YoloX ? 1.0F : 255}, "by default; --mean and --std set others"});
}

Frame ImageInput::frame_for(const Image& photo) const {
  const double scale = std::min(1.0, double{kLongestFreeSide} / std::max(photo.width, photo.height));
  const auto side = [&](int64_t declared, int own) {
    return static_cast<int>(declared != kFreeAxis
                                ? declared
                                : std::max<int64_t>(std::lround(own * scale / kFreeSideStep), 1) * kFreeSideStep);
  };
  return {side(shape_[height_axis_ + 1], photo.width), side(shape_[height_axis_], photo.height)};
}

Shape ImageInput::shape_for(Frame frame) const {
  Shape shape = shape_;
  shape[height_axis_] = frame.height;
  shape[height_axis_ + 1] = frame.width;
  return shape;
}

Fit ImageInput::fit(const Image& photo, Frame frame, Head head) {
  if (!is_yolo(head)) {
    return {0, 0, frame};
  }
  const double scale =
      std::min(static_cast<double>(frame.width) / photo.width, static_cast<double>(frame.height) / photo.height);
  const auto scaled = [&](int side) { return std::max(static_cast<int>(std::lround(side * scale)), 1); };
  const Frame size{scaled(photo.width), scaled(photo.height)};
  return head == Head::YoloX ? Fit{0, 0, size}
                             : Fit{(frame.width - size.width) / 2, (frame.height - size.height) / 2, size};
}

TensorMap ImageInput::blank(Frame frame) const {
  return {{name_, Tensor(type_, shape_for(frame))}};
}

TensorMap ImageInput::tensors_of(const Image& photo, Frame frame, Head head) const {
  const Tensor tensor(DataType::Float32, shape_for(frame));
  const std::span<float> values = tensor.mutable_values<float>();
  const auto [left, top, size] = fit(photo, frame, head);
  const Image image = resized(photo, size.width, size.height);
  const Normalization normalization = normalization_for(head);
  const auto channels = static_cast<size_t>(shape_[channel_axis_]);
  const size_t pixels = values.size() / channels;
  for (size_t pixel = 0; pixel < pixels; ++pixel) {
    const int x = static_cast<int>(pixel % frame.width) - left;
    const int y = static_cast<int>(pixel / frame.width) - top;
    const bool is_inside = x >= 0 && x < size.width && y >= 0 && y < size.height;
    const Colour rgb = is_inside ? image.at(x, y) : Colour{kLetterboxGrey, kLetterboxGrey, kLetterboxGrey};
    for (size_t channel = 0; channel < channels; ++channel) {
      const size_t colour = is_bgr(head) ? channels - 1 - channel : channel;
      const int level = channels == 1 ? (299 * rgb[0] + 587 * rgb[1] + 114 * rgb[2] + 500) / 1000 : rgb[colour];
      values[channel_axis_ > height_axis_ ? pixel * channels + channel : channel * pixels + pixel] =
          (static_cast<float>(level) - for_colour(normalization.mean, colour)) /
          for_colour(normalization.deviation, colour);
    }
  }
  return {{name_, tensor.cast(type_)}};
}

std::string ImageInput::describe(Frame frame, Head head) const {
  const Normalization normalization = normalization_for(head);
  return fmt::format("{} to {}x{}, {} {}, {}; (pixel - {}) / {}, {}", is_yolo(head) ? "letterboxed" : "stretched",
                     frame.width, frame.height, channel_axis_ > height_axis_ ? "HWC" : "CHW",
                     shape_[channel_axis_] == 1 ? "grey"
                     : is_bgr(head)             ? "BGR"
                                                : "RGB",
                     to_string(type_), fmt::join(normalization.mean, ","), fmt::join(normalization.deviation, ","),
                     normalization.source);
}

}  // namespace tercel::cli
