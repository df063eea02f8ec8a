#pragma once

#include "commands.h"
#include "photos/findings.h"
#include "photos/image.h"
#include "photos/metadata.h"

namespace tercel::cli {

/// Where a photo lies in the model's frame.
struct Fit {
  int left;
  int top;
  Frame size;
};

/// A model's one input, as an image.
class ImageInput {
 public:
  /// Throws unless the input has the shape of an image.
  ImageInput(const Model& model, const Arguments& arguments, const ImageMetadata& metadata);

  /// Where the model leaves the size free, the photo's own, within limits.
  Frame frame_for(const Image& photo) const;

  /// A photo is letterboxed for YOLO, and stretched to fill the frame for other models.
  static Fit fit(const Image& photo, Frame frame, Head head);

  TensorMap blank(Frame frame) const;
  TensorMap tensors_of(const Image& photo, Frame frame, Head head) const;

  /// All that is assumed, in words.
  std::string describe(Frame frame, Head head) const;

 private:
  struct Normalization {
    std::vector<float> mean;
    std::vector<float> deviation;
    std::string source;
  };

  Normalization normalization_for(Head head) const;
  bool is_bgr(Head head) const { return is_bgr_ || head == Head::YoloX; }
  Shape shape_for(Frame frame) const;

  std::string name_;
  DataType type_;
  Shape shape_;
  size_t channel_axis_;
  size_t height_axis_;
  bool is_bgr_;
  std::optional<Normalization> normalization_;
};

}  // namespace tercel::cli
