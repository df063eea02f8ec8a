#include <algorithm>
#include <array>
#include <limits>

#include "core/arithmetic.h"
#include "core/errors.h"
#include "core/limits.h"
#include "formats/tflite/flex_options.h"
#include "formats/tflite/operators.h"

namespace tercel::tflite {
namespace {

// The outputs have fixed shapes, with zeros after the last detection. So the number of detections causes no graph
// break, except in Soft-NMS, which is a loop.

constexpr size_t kSoftNmsSigmaInput = 5;

int64_t checked_detection_count(int64_t places) {
  if (places < 0 || places > kMaxDetections) {
    invalid("the outputs would hold {} detections, but may hold from 0 to the limit of {}", places, kMaxDetections);
  }
  return places;
}

/// A float just below `threshold`, so that `x > limit` means `x >= threshold`. It avoids denormals, for GPUs' sake.
Value just_below(Builder& b, const Value& threshold) {
  constexpr double kOverHalfAnUlp = 6e-8;
  const Value step = b.mul(b.abs(threshold), b.scalar_like(threshold, kOverHalfAnUlp));
  return b.sub(threshold, b.max(step, b.scalar_like(threshold, std::numeric_limits<float>::min())));
}

/// The boxes that survive, class by class and best first. Only the first `count` entries mean anything.
struct Survivors {
  Value classes;
  Value boxes;
  Value count;
};

/// For boxes [M, 4] and scores [classes, M].
Survivors suppress(Builder& b, const Value& boxes, const Value& scores, int64_t max_per_class, const Value& iou_limit,
                   const Value& score_limit) {
  const std::vector<Value> kept = b.apply_many(NonMaxSuppressionDescriptor{.max_per_class = max_per_class},
                                               {b.with_rank(boxes, 3), b.with_rank(scores, 3), iou_limit, score_limit});
  const auto column = [&](int64_t index) { return b.reshape(b.slice(kept[0], 1, index, 1), {kept[0].extent(0)}); };
  return {.classes = column(1), .boxes = column(2), .count = kept[1]};
}

/// `rows`, with `filler` in all but the first `count`.
Value keep_rows(Builder& b, const Value& rows, const Value& count, double filler = 0) {
  const Value kept = b.compare(ComparisonOperation::Less, b.iota(rows.extent(0)), count);
  return b.select(b.along_axis(kept, 0, rows.rank()), rows, b.scalar_like(rows, filler));
}

/// `x`, followed by zeros up to this extent.
Value extend(Builder& b, const Value& x, size_t axis, int64_t extent) {
  PadDescriptor pad{.before = PerAxis<int64_t>(x.rank(), 0), .after = PerAxis<int64_t>(x.rank(), 0)};
  pad.after[axis] = extent - x.shape()[axis];
  return b.pad(x, pad);
}

/// The intersection over union of boxes [M, 4] with one of them.
Value overlaps_with(Builder& b, const Value& boxes, const Value& index) {
  const std::vector<Value> corners = b.split(b.transpose(boxes, {1, 0}), 0, {2, 2});
  const Value low = b.min(corners[0], corners[1]);
  const Value high = b.max(corners[0], corners[1]);
  const auto its = [&](const Value& columns) { return b.gather(columns, index, 1); };
  const auto area = [&](const Value& sides) { return b.mul(b.slice(sides, 0, 0, 1), b.slice(sides, 0, 1, 1)); };
  const Value common = area(b.relu(b.sub(b.min(high, its(high)), b.max(low, its(low)))));
  const Value areas = area(b.sub(high, low));
  const Value ratios = b.div(common, b.sub(b.add(areas, its(areas)), common));
  return b.reshape(b.select(b.cast(common, DataType::Bool), ratios, common), {boxes.extent(0)});
}

/// Gaussian Soft-NMS (Bodla et al., 2017). It takes the best box repeatedly, and each time multiplies the other boxes'
/// scores by exp(-IoU^2 / (2 sigma)). The loop carries the chosen indices, their scores, their count, and all scores.
std::vector<Value> soft_nms(Builder& b, const TfliteNode& node, int64_t size, double sigma) {
  const Value& boxes = node.input(0, 2);
  const Value& iou_limit = node.input(3);  // Here, since the loop's body may never be built.
  const auto real = [&](double value) { return b.scalar(DataType::Float32, value); };
  const Value dropped = real(-std::numeric_limits<double>::infinity());
  const auto state_of = [&](const Value& indices, const Value& kept, const Value& count, const Value& all_scores) {
    const Value scores =
        b.select(b.compare(ComparisonOperation::Greater, all_scores, node.input(4)), all_scores, dropped);
    const Value best = b.reduce(ReduceOperation::Max, scores, AxisSet(1), /*keep_axes=*/true);
    const Value has_room = b.compare(ComparisonOperation::Less, count, b.integers({&size, 1}));
    return LoopState{
        .goes_on = b.binary(BinaryOperation::And, has_room, b.compare(ComparisonOperation::Greater, best, dropped)),
        .carried = {indices, kept, count, scores}};
  };
  const auto take_best = [&](const LoopState& state) {
    const Value& count = state.carried[2];
    const Value& scores = state.carried[3];
    const Value best = b.apply(ArgReduceDescriptor{}, {scores});
    const auto put = [&](const Value& list, const Value& place, const Value& item) {
      return b.apply(ScatterElementsDescriptor{}, {list, place, b.cast(b.reshape(item, {1}), list.type())});
    };
    const Value overlaps = overlaps_with(b, boxes, best);
    const Value lowered = b.mul(scores, b.exp(b.mul(b.mul(overlaps, overlaps), real(-0.5 / sigma))));
    const Value stays = b.compare(ComparisonOperation::Less, overlaps, iou_limit);
    return state_of(put(state.carried[0], count, best), put(state.carried[1], count, b.gather(scores, best, 0)),
                    b.add(count, b.scalar_like(count, 1)), put(b.select(stays, lowered, dropped), best, dropped));
  };
  const LoopState end = b.loop(state_of(b.full(DataType::Int32, {size}, 0), b.full(DataType::Float32, {size}, 0),
                                        b.full(DataType::Int64, {1}, 0), node.input(1, 1)),
                               take_best);
  return {end.carried[0], end.carried[1], b.reshape(b.cast(end.carried[2], DataType::Int32), {})};
}

template <bool WithScores>
std::vector<Value> import_non_max_suppression(Builder& b, const TfliteNode& node) {
  const Value& scores = node.input(1, 1);
  const int64_t size = checked_detection_count(b.resolve_integer(node.input(2)));
  if (const double sigma = WithScores ? b.resolve_float(node.input(kSoftNmsSigmaInput)) : 0; sigma > 0) {
    return soft_nms(b, node, size, sigma);
  }
  // This operator also drops a box whose overlap equals the threshold.
  const Survivors kept = suppress(b, node.input(0, 2), scores, size, just_below(b, b.reshape(node.input(3), {})),
                                  b.reshape(node.input(4), {}));
  std::vector<Value> outputs{extend(b, b.cast(kept.boxes, DataType::Int32), 0, size)};
  if (WithScores) {
    outputs.push_back(extend(b, keep_rows(b, b.gather(scores, kept.boxes, 0), kept.count), 0, size));
  }
  outputs.push_back(b.cast(kept.count, DataType::Int32));
  return outputs;
}

/// SSD's box decoding: corners [M, 4] as (y1, x1, y2, x2), from offsets to anchors. Both of those are (y, x, h, w).
Value decode_boxes(Builder& b, const Value& encodings, const Value& anchors, const FlexOptions& options) {
  const auto scaled_pair = [&](int64_t first, const char* y_scale, const char* x_scale) {
    const std::array scales{options.number(y_scale), options.number(x_scale)};
    const Value divisors = b.cast(b.literal({DataType::Float64, {2}}, scales.data()), encodings.type());
    return b.div(b.slice(encodings, 1, first, 2), divisors);
  };
  const Value anchor_sizes = b.slice(anchors, 1, 2, 2);
  const Value centres = b.add(b.mul(scaled_pair(0, "y_scale", "x_scale"), anchor_sizes), b.slice(anchors, 1, 0, 2));
  const Value half_anchors = b.mul(anchor_sizes, b.scalar_like(anchors, 0.5));
  const Value half_sizes = b.mul(b.exp(scaled_pair(2, "h_scale", "w_scale")), half_anchors);
  return b.concat({b.sub(centres, half_sizes), b.add(centres, half_sizes)}, 1);
}

/// Boxes [M, 4] with their scores [M, classes], and the limits that select among them.
struct Candidates {
  Value boxes;
  Value scores;
  Value iou_limit;
  Value score_limit;
  int64_t max_detections;
};

/// Positions among the candidates, each with one or more classes and their scores. The first `count` are real.
struct Detections {
  Value boxes;    // [D]
  Value classes;  // [D, labels]
  Value scores;   // [D, labels]
  Value count;
};

/// "Fast" NMS: one class-agnostic suppression, by each box's best score. A box that survives reports its best classes.
Detections suppress_across_classes(Builder& b, const Candidates& all, int64_t labels) {
  const Value best = b.reduce(ReduceOperation::Max, all.scores, AxisSet().set(1), false);
  const Survivors kept = suppress(b, all.boxes, best, all.max_detections, all.iou_limit, all.score_limit);
  const TopKDescriptor best_classes{.axis = 1, .k = std::min(labels, all.scores.extent(1))};
  const std::vector<Value> top = b.apply_many(best_classes, {b.gather(all.scores, kept.boxes, 0)});
  return {.boxes = kept.boxes, .classes = top[1], .scores = top[0], .count = kept.count};
}

/// "Regular" NMS: a suppression for each class, and then the best of all that survive.
Detections suppress_within_classes(Builder& b, const Candidates& all, int64_t max_per_class) {
  const Survivors kept = suppress(b, all.boxes, b.transpose(all.scores, {1, 0}),
                                  std::min(max_per_class, all.max_detections), all.iou_limit, all.score_limit);
  const int64_t rows = kept.boxes.extent(0);
  const Value places = b.concat({b.reshape(kept.boxes, {rows, 1}), b.reshape(kept.classes, {rows, 1})}, 1);
  const Value scores = keep_rows(b, b.apply(GatherNdDescriptor{}, {all.scores, places}), kept.count,
                                 -std::numeric_limits<double>::infinity());
  const int64_t size = std::min(all.max_detections, rows);
  const std::vector<Value> top = b.apply_many(TopKDescriptor{.k = size}, {scores});
  return {.boxes = b.gather(kept.boxes, top[1], 0),
          .classes = b.reshape(b.gather(kept.classes, top[1], 0), {size, 1}),
          .scores = b.reshape(top[0], {size, 1}),
          .count = b.min(kept.count, b.scalar_like(kept.count, static_cast<double>(size)))};
}

constexpr std::string_view kDetectionKeys[] = {"detections_per_class",
                                               "h_scale",
                                               "max_classes_per_detection",
                                               "max_detections",
                                               "nms_iou_threshold",
                                               "nms_score_threshold",
                                               "num_classes",
                                               "use_regular_nms",
                                               "w_scale",
                                               "x_scale",
                                               "y_scale"};

/// SSD's post-processing. From box offsets [1, M, 4 or more], scores [1, M, classes] and anchors [M, 4], it gives the
/// detections' boxes, classes and scores, and their number.
std::vector<Value> import_detection_post_process(Builder& b, const TfliteNode& node) {
  const FlexOptions options(node.custom_options());
  constexpr std::array<int64_t, 1> kBatchAxis{0};
  const Value encodings = b.squeeze(node.input(0, 3), kBatchAxis);
  const Value scores = b.squeeze(node.input(1, 3), kBatchAxis);
  const int64_t classes = options.count("num_classes");
  const int64_t background = scores.extent(1) - classes;
  if (background != 0 && background != 1) {
    invalid("the scores are {}, but must cover {} classes and at most a background", to_string(scores.shape()),
            classes);
  }
  const Candidates all{.boxes = decode_boxes(b, encodings, node.input(2, 2), options),
                       .scores = b.slice(scores, 1, background, classes),
                       .iou_limit = b.scalar_like(scores, options.number("nms_iou_threshold")),
                       .score_limit = just_below(b, b.scalar_like(scores, options.number("nms_score_threshold"))),
                       .max_detections = options.count("max_detections")};
  const int64_t max_labels = options.count("max_classes_per_detection");
  const bool regular = options.number("use_regular_nms", 0) != 0;
  const Detections found = regular ? suppress_within_classes(b, all, options.count("detections_per_class", 100))
                                   : suppress_across_classes(b, all, max_labels);

  // Each label of each detection takes a place in the outputs.
  const int64_t places = checked_detection_count(checked_mul(all.max_detections, max_labels));
  const auto lay_out = [&](const Value& values) {
    const Value spaced = extend(b, keep_rows(b, values, found.count), 1, regular ? 1 : max_labels);
    Shape shape = spaced.shape();
    shape[1] *= std::exchange(shape[0], 1);
    return extend(b, b.reshape(spaced, shape), 1, places);
  };
  const Value box_of_label = b.broadcast(b.along_axis(found.boxes, 0, 2), found.scores.shape());
  return {lay_out(b.gather(all.boxes, box_of_label, 0)), lay_out(b.cast(found.classes, DataType::Float32)),
          lay_out(found.scores), b.reshape(b.cast(found.count, DataType::Float32), {1})};
}

constexpr OperatorImporter kDetectionImporters[] = {
    {Code::NON_MAX_SUPPRESSION_V4, import_non_max_suppression<false>, reads(5, 2)},
    {Code::NON_MAX_SUPPRESSION_V5, import_non_max_suppression<true>, reads(6, 3)},
    {.code = Code::CUSTOM,
     .import = import_detection_post_process,
     .reads = {.inputs = 3, .outputs = 4, .custom_keys = kDetectionKeys},
     .custom_code = "TFLite_Detection_PostProcess"},
};

}  // namespace

Family detection_operators() {
  return kDetectionImporters;
}

}  // namespace tercel::tflite
