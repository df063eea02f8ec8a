#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "formats/onnx/node.h"

// The attributes that convolutions and pools share.

namespace tercel::onnx {

inline constexpr std::string_view kWindowAttributes =
    "auto_pad:string=NOTSET||VALID|SAME_UPPER|SAME_LOWER dilations:ints kernel_shape:ints pads:ints strides:ints";

enum class AutoPad : uint8_t { NotSet, Valid, SameUpper, SameLower };

AutoPad auto_pad(const OnnxNode& node);

/// The extents after the batch and the channels, or after the first two axes of weights.
inline std::span<const int64_t> spatial_extents(const Value& x) {
  return std::span<const int64_t>(x.shape()).subspan(2);
}

/// The first input, which must be [N, C] and one to three spatial axes.
Value image_input(const OnnxNode& node);

/// A window with the node's strides, dilations and explicit pads.
Window explicit_window(const OnnxNode& node, std::span<const int64_t> kernel);

/// Throws if the node has `auto_pad`, and also `pads` that are neither all zero nor the ones in `padded`.
void expect_pads_match_auto_pad(const OnnxNode& node, const Window& padded);

/// `explicit_window`, but padded for `x` [N, C, spatial...] if `auto_pad` says so.
Window window_over(const OnnxNode& node, const Value& x, std::span<const int64_t> kernel);

}  // namespace tercel::onnx
