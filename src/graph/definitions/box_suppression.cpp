#include "graph/definitions/box_suppression.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <memory>

#include "core/arithmetic.h"
#include "core/cancellation.h"

namespace tercel {
namespace {

struct Box {
  Box(const float* values, bool centred) {
    for (size_t axis = 0; axis < 2; ++axis) {
      const float a = values[axis];
      const float b = values[axis + 2];
      low[axis] = centred ? a - b / 2 : std::min(a, b);
      high[axis] = centred ? a + b / 2 : std::max(a, b);
    }
  }

  float area() const { return (high[0] - low[0]) * (high[1] - low[1]); }

  std::array<float, 2> low{};
  std::array<float, 2> high{};
};

/// In float32, as the detectors' own code has it, so that the same boxes fall on either side of a threshold.
float intersection_over_union(const Box& a, const Box& b) {
  float intersection = 1;
  for (size_t axis = 0; axis < 2; ++axis) {
    intersection *= std::max(std::min(a.high[axis], b.high[axis]) - std::max(a.low[axis], b.low[axis]), 0.0F);
  }
  return intersection > 0 ? intersection / (a.area() + b.area() - intersection) : 0;
}

/// NaN is above every number.
bool is_above(float a, float b) {
  return a > b || (std::isnan(a) && !std::isnan(b));
}

}  // namespace

size_t suppression_scratch_bytes(int64_t box_count) {
  return static_cast<size_t>(checked_mul(box_count, sizeof(int64_t) + sizeof(Box)));
}

void suppress_boxes(const QueueOf<NonMaxSuppressionDescriptor>& queue, void* scratch) {
  const Shape& shape = queue.inputs[1]->shape();
  const int64_t classes = shape[1];
  const int64_t box_count = shape[2];
  const float iou_threshold = *queue.inputs[2]->data<float>();
  const ITensorHandle* given_threshold = queue.optional_input(3);
  const float* score_threshold = given_threshold != nullptr ? given_threshold->data<float>() : nullptr;
  auto* rows = queue.outputs[0]->mutable_data<int64_t>();
  const int64_t capacity = queue.outputs[0]->shape()[0];
  std::fill_n(rows, 3 * capacity, 0);

  int64_t found = 0;
  CancellationPoll poll;
  auto* candidates = static_cast<int64_t*>(scratch);
  auto* kept = reinterpret_cast<Box*>(candidates + box_count);
  for (int64_t list = 0; list < shape[0] * classes && capacity > 0; ++list) {
    const float* boxes = queue.inputs[0]->data<float>() + list / classes * box_count * 4;
    const float* scores = queue.inputs[1]->data<float>() + list * box_count;
    poll.advance(box_count);
    int64_t* end = candidates;
    for (int64_t box = 0; box < box_count; ++box) {
      if (score_threshold == nullptr || scores[box] > *score_threshold) {
        *end++ = box;
      }
    }

    // A heap and not a sort, since `max_per_class` is usually reached long before the candidates run out.
    const auto comes_later = [&](int64_t i, int64_t j) {
      return i > j ? !is_above(scores[i], scores[j]) : is_above(scores[j], scores[i]);
    };
    std::make_heap(candidates, end, poll.counting(comes_later));
    for (int64_t count = 0; end != candidates && count < queue.parameters.max_per_class;) {
      poll.advance(count);
      std::pop_heap(candidates, end--, poll.counting(comes_later));
      const Box box(boxes + 4 * *end, queue.parameters.centre_boxes);
      const auto suppresses = [&](const Box& other) { return intersection_over_union(box, other) > iou_threshold; };
      if (std::none_of(kept, kept + count, suppresses)) {
        std::construct_at(kept + count++, box);
        std::ranges::copy(std::array{list / classes, list % classes, *end}, rows + 3 * found++);
      }
    }
  }
  *queue.outputs[1]->mutable_data<int64_t>() = found;
}

}  // namespace tercel
