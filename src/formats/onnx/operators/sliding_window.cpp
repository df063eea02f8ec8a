#include "formats/onnx/operators/sliding_window.h"

#include <algorithm>

#include "core/errors.h"
#include "formats/onnx/operators/axis_lists.h"
#include "graph/definitions/window.h"

namespace tercel::onnx {
namespace {

constexpr size_t kMaxSpatialRank = 3;

std::span<const int64_t> optional_list(const OnnxNode& node, std::string_view name, size_t length) {
  const std::span<const int64_t> list = node.integers(name);
  if (!list.empty()) {
    check_list_length(name, list.size(), length);
  }
  return list;
}

}  // namespace

AutoPad auto_pad(const OnnxNode& node) {
  using enum AutoPad;
  if (node.string("auto_pad", "").empty()) {
    return NotSet;
  }
  return node.choice<AutoPad>(
      "auto_pad", {{"NOTSET", NotSet}, {"VALID", Valid}, {"SAME_UPPER", SameUpper}, {"SAME_LOWER", SameLower}});
}

Value image_input(const OnnxNode& node) {
  Value x = node.input_of_rank_at_least(0, 3);
  if (x.rank() > 2 + kMaxSpatialRank) {
    unsupported("{} has {} spatial axes, but at most {} are supported", node.describe_input(0), x.rank() - 2,
                kMaxSpatialRank);
  }
  return x;
}

Window explicit_window(const OnnxNode& node, std::span<const int64_t> kernel) {
  const size_t rank = kernel.size();
  const auto strides = optional_list(node, "strides", rank);
  const auto dilations = optional_list(node, "dilations", rank);
  const auto pads =
      auto_pad(node) == AutoPad::NotSet ? optional_list(node, "pads", 2 * rank) : std::span<const int64_t>();
  Window window;
  for (size_t axis = 0; axis < rank; ++axis) {
    window.push_back({.kernel = kernel[axis],
                      .stride = strides.empty() ? 1 : strides[axis],
                      .dilation = dilations.empty() ? 1 : dilations[axis],
                      .pad_before = pads.empty() ? 0 : pads[axis],
                      .pad_after = pads.empty() ? 0 : pads[rank + axis]});
    check_window_axis(window.back());
  }
  return window;
}

void expect_pads_match_auto_pad(const OnnxNode& node, const Window& padded) {
  const std::span<const int64_t> given = node.integers("pads");
  if (auto_pad(node) == AutoPad::NotSet || std::ranges::count(given, 0) == std::ssize(given)) {
    return;
  }
  Shape implied(2 * padded.size(), 0);
  for (size_t axis = 0; axis < padded.size(); ++axis) {
    implied[axis] = padded[axis].pad_before;
    implied[padded.size() + axis] = padded[axis].pad_after;
  }
  check_list_length("pads", given.size(), implied.size());
  if (Shape(given) != implied) {
    invalid("attribute 'pads' is {}, but attribute 'auto_pad' is {}, which pads {} by {}; give only one of the two",
            to_string(Shape(given)), quote(node.string("auto_pad")), node.describe_input(0), to_string(implied));
  }
}

Window window_over(const OnnxNode& node, const Value& x, std::span<const int64_t> kernel) {
  const std::span<const int64_t> extents = spatial_extents(x);
  check_list_length("kernel_shape", kernel.size(), extents.size());
  Window window = explicit_window(node, kernel);
  const AutoPad padding = auto_pad(node);
  if (padding == AutoPad::SameUpper || padding == AutoPad::SameLower) {
    for (size_t axis = 0; axis < window.size(); ++axis) {
      pad_same(window[axis], extents[axis], padding == AutoPad::SameUpper);
    }
  }
  expect_pads_match_auto_pad(node, window);
  return window;
}

}  // namespace tercel::onnx
