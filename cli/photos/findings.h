#pragma once

// What a vision model's outputs mean, told from their shapes.

#include <array>
#include <vector>

#include "photos/labels.h"
#include "tercel/model.h"

namespace tercel::cli {

enum class Head : uint8_t {
  Unknown,
  Classes,
  PostProcess,  ///< TFLite's four outputs: boxes, classes, scores and a count.
  Yolo,         ///< [4 + classes, anchors], from version 8 on.
  YoloV5,       ///< [3 anchors, 5 + classes]
  YoloX,        ///< [anchors, 5 + classes], still relative to the grid.
  YoloList,     ///< [boxes, 6], after suppression.
  Mask,
};

/// The extents of the model's image.
struct Frame {
  int width;
  int height;
};

Head head_of(const TensorMap& outputs, Frame frame);

inline bool is_yolo(Head head) {
  return head >= Head::Yolo && head <= Head::YoloList;
}

struct Finding {
  int64_t index;
  float score;  ///< Of a class in a mask, its share of the pixels.

  /// Left, top, right and bottom, in pixels.
  std::array<float, 4> box = {};
};

struct Findings {
  std::vector<Finding> list;  ///< The highest score first.
  Frame mask_frame = {};
  std::vector<int64_t> mask = {};
};

/// The outputs are float32, and boxes come out in the frame. The threshold applies only to boxes.
Findings decode(Head head, const TensorMap& outputs, Frame frame, float threshold, const Labels& labels);

}  // namespace tercel::cli
