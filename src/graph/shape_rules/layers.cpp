#include <algorithm>
#include <cmath>

#include "core/arithmetic.h"
#include "core/limits.h"
#include "graph/axes.h"
#include "graph/definitions/requantize.h"
#include "graph/definitions/window.h"
#include "graph/shape_rules/operands.h"

namespace tercel {
namespace {

void check_window(const Window& window, const TensorInfo& x) {
  if (window.empty()) {
    invalid("the window has no spatial axis, and needs one to three");
  }
  expect_rank(x, window.size() + 2, "input");
  std::ranges::for_each(window, check_window_axis);
}

/// A window's number of outputs along one axis. With `ceil_mode` a last, partial window counts, unless it would start
/// beyond the input, in the padding.
int64_t window_positions(const WindowAxis& axis, int64_t extent, bool ceil_mode) {
  if (axis.pad_before < 0 || axis.pad_after < 0) {
    invalid("the pads {} and {} must not be negative", axis.pad_before, axis.pad_after);
  }
  const int64_t padded = extent + axis.pad_before + axis.pad_after;
  const int64_t travel = padded - axis.span() + (ceil_mode ? axis.stride - 1 : 0);
  if (travel < 0) {
    invalid("the input is too small: a window of {} does not fit in an extent of {}, or {} with its padding",
            axis.span(), extent, padded);
  }
  const int64_t last = travel / axis.stride;
  return ceil_mode && last * axis.stride >= extent + axis.pad_before ? last : last + 1;
}

TensorInfo checked_epilogue(const Epilogue& epilogue, const Operands& in, const TensorInfo& output) {
  in.expect_optional(Epilogue::kBiasInput, "bias", {output.type, {output.channels()}});
  in.expect_optional(Epilogue::kResidualInput, "residual", output);
  if (epilogue.activation.operation != UnaryOperation::Identity) {
    const TensorInfo* sum = &output;
    infer_outputs(epilogue.activation, {&sum, 1});
  }
  return output;
}

template <typename Convolution, typename OutputExtent>
TensorInfo infer_convolution(const Convolution& conv, const Operands& in, OutputExtent output_extent) {
  const TensorInfo& x = in.of_type(0, kFloats);
  const TensorInfo& weights = in.of_type(1, x.type);
  check_window(conv.window, x);
  expect_rank(weights, x.rank(), "weights");
  if (conv.groups < 1 || conv.groups > std::max<int64_t>(x.channels(), 1) || weights.shape[0] % conv.groups != 0) {
    invalid("{} input and {} output channels cannot form {} groups", x.channels(), weights.shape[0], conv.groups);
  }
  if (checked_mul(weights.channels(), conv.groups) != x.channels()) {
    invalid("the weights expect {} input channels, but the input {} has {}", weights.channels() * conv.groups,
            to_string(x.shape), x.channels());
  }
  TensorInfo output = x;
  output.shape.back() = weights.shape[0];
  for (size_t axis = 0; axis < conv.window.size(); ++axis) {
    if (conv.window[axis].kernel != weights.shape[1 + axis]) {
      invalid("the kernel has an extent of {}, but the weights have {}", conv.window[axis].kernel,
              weights.shape[1 + axis]);
    }
    output.shape[1 + axis] = output_extent(conv.window[axis], x.shape[1 + axis]);
  }
  return checked_epilogue(conv.epilogue, in, output);
}

void expect_something_to_sample(const TensorInfo& x, const TensorInfo& output) {
  if (x.elements() == 0 && output.elements() != 0) {
    invalid("the input {} is empty, so {} cannot be sampled from it", to_string(x.shape), to_string(output.shape));
  }
}

}  // namespace

template <>
Outputs infer(const ConvolutionDescriptor& conv, const Operands& in) {
  return infer_convolution(
      conv, in, [](const WindowAxis& axis, int64_t extent) { return window_positions(axis, extent, false); });
}

template <>
Outputs infer(const TransposeConvolutionDescriptor& conv, const Operands& in) {
  return infer_convolution(conv, in, [](const WindowAxis& axis, int64_t extent) {
    const int64_t full = (extent - 1) * axis.stride + axis.span();
    if (full < axis.pad_before + axis.pad_after) {
      invalid("the pads {} and {} crop more than the output's extent of {}", axis.pad_before, axis.pad_after, full);
    }
    return full - axis.pad_before - axis.pad_after;
  });
}

template <>
Outputs infer(const MatMulDescriptor& product, const Operands& in) {
  const TensorInfo& a = in.of_type(0, kNumbers);
  const TensorInfo& b = in.of_type(1, a.type);
  if (a.rank() < 2 || (b.rank() != 2 && b.rank() != a.rank())) {
    invalid("{} times {} needs two axes or more, and equal ranks or a matrix on the right", to_string(a.shape),
            to_string(b.shape));
  }
  const int64_t depth = b.shape[b.rank() - (product.transpose_b ? 1 : 2)];
  if (a.channels() != depth) {
    invalid("the left operand {} has {} columns, but the right operand {} needs {}", to_string(a.shape), a.channels(),
            to_string(b.shape), depth);
  }
  Shape shape = broadcast_shapes({a.shape.begin(), a.shape.end() - 2}, {b.shape.begin(), b.shape.end() - 2});
  shape.push_back(a.shape[a.rank() - 2]);
  shape.push_back(b.shape[b.rank() - (product.transpose_b ? 2 : 1)]);
  return checked_epilogue(product.epilogue, in, {a.type, shape});
}

template <>
Outputs infer(const PoolingDescriptor& pool, const Operands& in) {
  TensorInfo output = in.of_type(0, pool.operation == PoolingOperation::Average ? kFloats : kNumbers);
  check_window(pool.window, output);
  for (size_t axis = 0; axis < pool.window.size(); ++axis) {
    output.shape[1 + axis] = window_positions(pool.window[axis], output.shape[1 + axis], pool.ceil_mode);
  }
  output.type = pool.operation == PoolingOperation::ArgMax ? DataType::Int64 : output.type;
  return output;
}

template <>
Outputs infer(const ResizeDescriptor& resize, const Operands& in) {
  TensorInfo output = resize.interpolation == Interpolation::Nearest ? in[0] : in.of_type(0, kFloats);
  expect_rank(output, resize.axes.size(), "input");
  for (size_t axis = 0; axis < output.rank(); ++axis) {
    const ResizeAxis& resized = resize.axes[axis];
    if (resized.size != 0 && !(resized.scale > 0 && std::isfinite(resized.scale))) {
      invalid("the scale of axis {} is {}, but must be positive and finite", axis, resized.scale);
    }
    if (!std::isfinite(resized.roi_start) || !std::isfinite(resized.roi_end)) {
      invalid("the region of axis {} is {} to {}, but must be finite", axis, resized.roi_start, resized.roi_end);
    }
    if (resized.size > std::max(kMaxResizedExtent, output.shape[axis])) {
      unsupported("axis {} would be resized to {}, but the limit is {}", axis, resized.size, kMaxResizedExtent);
    }
    output.shape[axis] = resized.size;
  }
  expect_something_to_sample(in[0], output);
  return output;
}

template <>
Outputs infer(const GridSampleDescriptor& /*sample*/, const Operands& in) {
  const TensorInfo& x = in.of_type(0, kFloats);
  TensorInfo output = in.of_type(1, x.type);
  if (x.rank() < 3 || output.rank() != x.rank() || output.shape[0] != x.shape[0] ||
      output.channels() != static_cast<int64_t>(x.rank() - 2)) {
    invalid("the grid {} must have the input's rank and batch, and one coordinate for each spatial axis of {}",
            to_string(output.shape), to_string(x.shape));
  }
  output.shape.back() = x.channels();
  expect_something_to_sample(x, output);
  return output;
}

template <>
Outputs infer(const RoiPoolingDescriptor& pool, const Operands& in) {
  const TensorInfo& x = is_quantized_type(in[0].type) ? in[0] : in.of_type(0, kFloats);
  expect_rank(x, 4, "input");
  expect_rank(in[1], 2, "boxes");
  const DataType box_type = pool.convention == RoiConvention::ComputeLibrary ? DataType::UInt16
                            : in[1].type == DataType::Float16                ? DataType::Float16
                                                                             : DataType::Float32;
  in.expect(1, "boxes", {box_type, {in[1].shape[0], 5}});
  if (pool.height < 1 || pool.width < 1 || !(pool.spatial_scale > 0) || !std::isfinite(pool.spatial_scale)) {
    invalid("the output size {}x{} and the scale {} must be positive and finite", pool.height, pool.width,
            pool.spatial_scale);
  }
  return TensorInfo{x.type, {in[1].shape[0], pool.height, pool.width, x.channels()}};
}

template <>
Outputs infer(const RoiAlignDescriptor& align, const Operands& in) {
  const TensorInfo& x = in.of_type(0, kFloats);
  expect_rank(x, 4, "input");
  expect_rank(in[1], 2, "boxes");
  const int64_t boxes = in[1].shape[0];
  in.expect(1, "boxes", {x.type, {boxes, 4}});
  in.expect(2, "batch indices", {DataType::Int64, {boxes}});
  if (align.height < 1 || align.width < 1 || align.sampling_ratio < 0) {
    invalid("the output size {}x{} must be positive, and the sampling ratio {} not negative", align.height, align.width,
            align.sampling_ratio);
  }
  const TensorInfo output{x.type, {boxes, align.height, align.width, x.channels()}};
  expect_something_to_sample(x, output);
  return output;
}

template <>
Outputs infer(const NonMaxSuppressionDescriptor& suppression, const Operands& in) {
  const TensorInfo& scores = in.of_type(1, DataType::Float32);
  expect_rank(scores, 3, "scores");
  in.expect(0, "boxes", {DataType::Float32, {scores.shape[0], scores.shape[2], 4}});
  if (in.of_type(2, DataType::Float32).elements() != 1 ||
      (in.optional(3) != nullptr && in.of_type(3, DataType::Float32).elements() != 1)) {
    invalid("each threshold must be a single number");
  }
  const int64_t per_class = std::clamp<int64_t>(suppression.max_per_class, 0, scores.shape[2]);
  return {{DataType::Int64, {scores.shape[0] * scores.shape[1] * per_class, 3}}, {DataType::Int64, {}}};
}

}  // namespace tercel
