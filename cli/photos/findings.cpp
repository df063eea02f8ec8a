#include "photos/findings.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>

namespace tercel::cli {
namespace {

constexpr std::array kGridStrides{8, 16, 32};
constexpr float kMostOverlap = 0.45F;
constexpr int64_t kLeastMaskSide = 8;

using Floats = std::span<const float>;

/// A strided view: numbers that lie `step` apart.
struct Run {
  float operator[](int64_t index) const { return values[first + index * step]; }

  int64_t largest(int64_t from, int64_t end) const {
    int64_t best = from;
    for (int64_t index = from; index < end; ++index) {
      best = (*this)[index] > (*this)[best] ? index : best;
    }
    return best;
  }

  Floats values;
  int64_t first;
  int64_t step;
};

int64_t grid_cells(Frame frame, int stride) {
  return int64_t{frame.width / stride} * (frame.height / stride);
}

int64_t class_number(float value) {
  return value >= 0 && value < 1e9F ? std::lround(value) : -1;
}

bool are_probabilities(Floats values) {
  return std::ranges::all_of(values, [](float value) { return value >= 0 && value <= 1.001F; });
}

std::vector<Finding> classes_of(Floats scores) {
  const bool are_logits = !are_probabilities(scores);
  const float largest = std::ranges::max(scores);
  const double total = std::accumulate(scores.begin(), scores.end(), 0.0,
                                       [&](double sum, float score) { return sum + std::exp(score - largest); });
  std::vector<Finding> list;
  for (const float score : scores) {
    list.push_back({std::ssize(list), are_logits ? static_cast<float>(std::exp(score - largest) / total) : score});
  }
  return list;
}

/// Converters order the four outputs in several ways. Of the two lists, the classes are the whole numbers.
std::vector<Finding> post_processed(const TensorMap& outputs, Frame frame) {
  Floats corners;
  std::vector<Floats> lists;
  int64_t count = 0;
  for (const auto& [name, tensor] : outputs) {
    if (tensor.shape().size() == 3) {
      corners = tensor.values<float>();
    } else if (tensor.shape().size() == 2) {
      lists.push_back(tensor.values<float>());
    } else {
      count = class_number(tensor.values<float>()[0]);
    }
  }
  count = std::clamp<int64_t>(count, 0, std::ssize(lists[0]));
  if (!std::ranges::all_of(lists[0].first(count), [](float value) { return value == std::round(value); })) {
    std::swap(lists[0], lists[1]);
  }
  const auto width = static_cast<float>(frame.width);
  const auto height = static_cast<float>(frame.height);
  std::vector<Finding> list;
  for (int64_t index = 0; index < count; ++index) {
    const Run box{corners, 4 * index, 1};
    list.push_back({class_number(lists[0][index]),
                    lists[1][index],
                    {box[1] * width, box[0] * height, box[3] * width, box[2] * height}});
  }
  return list;
}

/// YOLOX gives an offset from its cell and the logarithm of a size, both in cells.
std::array<float, 4> off_the_grid(std::array<float, 4> box, int64_t anchor, Frame frame) {
  for (const int stride : kGridStrides) {
    if (anchor < grid_cells(frame, stride)) {
      const auto [line, column] = std::div(anchor, int64_t{frame.width / stride});
      const auto size = static_cast<float>(stride);
      return {(box[0] + static_cast<float>(column)) * size, (box[1] + static_cast<float>(line)) * size,
              std::exp(box[2]) * size, std::exp(box[3]) * size};
    }
    anchor -= grid_cells(frame, stride);
  }
  return box;
}

std::vector<Finding> yolo_boxes(Head head, const Tensor& output, Frame frame, const Labels& labels) {
  const int64_t anchors = output.shape()[head == Head::Yolo ? 2 : 1];
  const int64_t length = output.shape()[head == Head::Yolo ? 1 : 2];
  const int64_t first_class = head == Head::Yolo ? 4 : 5;
  if (head != Head::YoloList) {
    labels.check_count(length - first_class);
  }
  std::vector<Finding> list;
  float farthest = 0;
  for (int64_t anchor = 0; anchor < anchors; ++anchor) {
    const Run row{output.values<float>(), head == Head::Yolo ? anchor : anchor * length,
                  head == Head::Yolo ? anchors : 1};
    std::array box{row[0], row[1], row[2], row[3]};
    if (head == Head::YoloList) {
      list.push_back({class_number(row[5]), row[4], box});
    } else {
      const auto [x, y, width, height] = head == Head::YoloX ? off_the_grid(box, anchor, frame) : box;
      const int64_t best = row.largest(first_class, length);
      list.push_back({best - first_class,
                      row[best] * (head == Head::Yolo ? 1 : row[4]),
                      {x - width / 2, y - height / 2, x + width / 2, y + height / 2}});
    }
    farthest = std::max(farthest, list.back().box[2]);
  }
  // TFLite exports give normalised coordinates, from 0 to 1.
  for (Finding& found : list) {
    for (size_t side = 0; side < 4 && farthest < 3; ++side) {
      found.box[side] *= static_cast<float>(side % 2 == 0 ? frame.width : frame.height);
    }
  }
  return list;
}

float overlap_of(const std::array<float, 4>& a, const std::array<float, 4>& b) {
  const auto area = [](const std::array<float, 4>& box) {
    return std::max(box[2] - box[0], 0.0F) * std::max(box[3] - box[1], 0.0F);
  };
  const float shared = area({std::max(a[0], b[0]), std::max(a[1], b[1]), std::min(a[2], b[2]), std::min(a[3], b[3])});
  return shared / (area(a) + area(b) - shared);
}

std::vector<Finding> without_overlaps(const std::vector<Finding>& sorted) {
  std::vector<Finding> kept;
  for (const Finding& found : sorted) {
    if (std::ranges::none_of(kept, [&](const Finding& better) {
          return better.index == found.index && overlap_of(better.box, found.box) > kMostOverlap;
        })) {
      kept.push_back(found);
    }
  }
  return kept;
}

struct MaskLayout {
  Frame frame;
  int64_t classes;
  bool is_planar;
};

/// A mask has the proportions of the image.
std::optional<MaskLayout> mask_layout(const Shape& shape, Frame frame) {
  for (size_t axis = 1; axis + 1 < shape.size() && shape.size() <= 4; ++axis) {
    const int64_t height = shape[axis];
    const int64_t width = shape[axis + 1];
    if (std::min(height, width) >= kLeastMaskSide && width <= frame.width &&
        std::abs(width * frame.height - height * frame.width) <= frame.width + frame.height) {
      return MaskLayout{
          {static_cast<int>(width), static_cast<int>(height)}, element_count(shape) / (width * height), axis == 2};
    }
  }
  return std::nullopt;
}

/// One channel holds class numbers, or else the probability or the logit of class 1.
Findings mask_of(const Tensor& output, const MaskLayout& layout, const Labels& labels) {
  const Floats values = output.values<float>();
  const int64_t pixels = int64_t{layout.frame.width} * layout.frame.height;
  const bool has_numbers =
      std::ranges::all_of(values, [](float value) { return value >= 0 && value == std::round(value); });
  const float cut = are_probabilities(values) ? 0.5F : 0;
  if (layout.classes > 1) {
    labels.check_count(layout.classes);
  }
  Findings findings{.mask_frame = layout.frame};
  std::map<int64_t, int64_t> counts;
  for (int64_t pixel = 0; pixel < pixels; ++pixel) {
    const Run scores{values, layout.is_planar ? pixel : pixel * layout.classes, layout.is_planar ? pixels : 1};
    findings.mask.push_back(layout.classes > 1 ? scores.largest(0, layout.classes)
                            : has_numbers      ? class_number(scores[0])
                                               : int64_t{scores[0] > cut});
    ++counts[findings.mask.back()];
  }
  for (const auto& [index, count] : counts) {
    findings.list.push_back({index, static_cast<float>(count) / static_cast<float>(pixels)});
  }
  return findings;
}

bool is_post_process(const TensorMap& outputs) {
  std::vector<Shape> shapes;
  for (const NamedTensor& output : outputs) {
    shapes.push_back(output.tensor.shape());
  }
  std::ranges::sort(shapes, {}, [](const Shape& shape) { return shape.size(); });
  const int64_t boxes = shapes.size() == 4 && shapes[1].size() == 2 ? shapes[1][1] : 0;
  return boxes > 0 && shapes == std::vector<Shape>{{1}, {1, boxes}, {1, boxes}, {1, boxes, 4}};
}

}  // namespace

Head head_of(const TensorMap& outputs, Frame frame) {
  if (is_post_process(outputs)) {
    return Head::PostProcess;
  }
  if (outputs.size() == 0) {
    return Head::Unknown;
  }
  const Shape& shape = outputs[0].tensor.shape();
  const int64_t elements = element_count(shape);
  if (outputs.size() == 1 && elements > 1 && std::ranges::count(shape, elements) == 1) {
    return Head::Classes;
  }
  if (elements == 0 || shape.size() < 3 || shape[0] != 1) {
    return Head::Unknown;
  }
  if (shape.size() == 3 && outputs.size() == 1) {
    const int64_t cells = grid_cells(frame, 8) + grid_cells(frame, 16) + grid_cells(frame, 32);
    if (shape[2] == cells && shape[1] > 4) {
      return Head::Yolo;
    }
    if (shape[2] > 5 && (shape[1] == cells || shape[1] == 3 * cells)) {
      return shape[1] == cells ? Head::YoloX : Head::YoloV5;
    }
    if (shape[2] == 6) {
      return Head::YoloList;
    }
  }
  return mask_layout(shape, frame) ? Head::Mask : Head::Unknown;
}

Findings decode(Head head, const TensorMap& outputs, Frame frame, float threshold, const Labels& labels) {
  const Tensor& first = outputs[0].tensor;
  Findings findings;
  if (head == Head::Classes) {
    labels.check_count(element_count(first.shape()));
    findings.list = classes_of(first.values<float>());
  } else if (const std::optional<MaskLayout> layout = mask_layout(first.shape(), frame); layout && head == Head::Mask) {
    findings = mask_of(first, *layout, labels);
  } else {
    findings.list = is_yolo(head) ? yolo_boxes(head, first, frame, labels) : post_processed(outputs, frame);
  }
  const float least = head == Head::Classes || head == Head::Mask ? 0 : threshold;
  std::erase_if(findings.list, [&](const Finding& found) { return !(found.score >= least); });
  std::ranges::stable_sort(findings.list, std::greater(), &Finding::score);
  if (is_yolo(head) && head != Head::YoloList) {
    findings.list = without_overlaps(findings.list);
  }
  return findings;
}

}  // namespace tercel::cli
