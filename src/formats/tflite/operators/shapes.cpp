#include <algorithm>
#include <cmath>

#include "core/arithmetic.h"
#include "core/element_types.h"
#include "core/errors.h"
#include "formats/tflite/operators.h"
#include "graph/axes.h"

namespace tercel::tflite {
namespace {

Value import_shape(Builder& b, const TfliteNode& node) {
  return b.cast(b.integers(node.input(0).shape()), node.output_type());
}

Value import_rank(Builder& b, const TfliteNode& node) {
  return b.scalar(DataType::Int32, static_cast<double>(node.input(0).rank()));
}

Value import_reshape(Builder& b, const TfliteNode& node) {
  if (const Value shape = node.optional_input(1); shape && shape.rank() == 1) {
    return b.reshape(node.input(0), Shape(b.resolve_integers(shape)));
  }
  const std::span<const int32_t> extents = view(node.options<schema::ReshapeOptions>().new_shape());
  const Shape shape(extents.begin(), extents.end());
  // In the options, [0] stands for a scalar.
  return b.reshape(node.input(0), shape == Shape{0} ? Shape() : shape);
}

Value import_squeeze(Builder& b, const TfliteNode& node) {
  const Value& x = node.input(0);
  const std::span<const int32_t> axes = view(node.options<schema::SqueezeOptions>().squeeze_dims());
  if (!axes.empty()) {
    return b.squeeze(x, PerAxis<int64_t>(axes.begin(), axes.end()));
  }
  Shape shape;
  std::ranges::remove_copy(x.shape(), std::back_inserter(shape), 1);
  return b.reshape(x, shape);
}

Value import_expand_dims(Builder& b, const TfliteNode& node) {
  return b.unsqueeze(node.input(0), resolve_exactly(b, node.input(1), 1));
}

Value import_broadcast_args(Builder& b, const TfliteNode& node) {
  const Shape first = resolve_shape(b, node.input(0));
  const Shape second = resolve_shape(b, node.input(1));
  return b.cast(b.integers(broadcast_shapes(first, second)), node.output_type());
}

Value import_broadcast_to(Builder& b, const TfliteNode& node) {
  return b.broadcast(node.input(0), resolve_shape(b, node.input(1)));
}

Value import_fill(Builder& b, const TfliteNode& node) {
  return b.broadcast(b.reshape(node.input(1), {}), resolve_shape(b, node.input(0)));
}

Value import_zeros_like(Builder& b, const TfliteNode& node) {
  return b.full(node.input(0).type(), node.input(0).shape(), 0);
}

/// How many steps of `delta` from `start` come before `limit`, in the arithmetic of their type.
template <typename T>
int64_t range_length(T start, T limit, T delta) {
  if (!((delta > 0 && start <= limit) || (delta < 0 && start >= limit))) {
    invalid("steps of {} do not lead from {} to {}", delta, start, limit);
  }
  if constexpr (std::is_floating_point_v<T>) {
    return convert<int64_t>(std::ceil((limit - start) / delta));
  } else {
    const int64_t distance = checked_add(std::max(start, limit), checked_mul(std::min(start, limit), -1));
    return std::abs(distance / delta) + (distance % delta != 0 ? 1 : 0);
  }
}

Value import_range(Builder& b, const TfliteNode& node) {
  const Value start = b.reshape(node.input(0), {1});
  const Value delta = b.reshape(node.input(2), {1});
  const Value operands = b.concat({start, b.reshape(node.input(1), {1}), delta}, 0);  // For one graph break, not three.
  int64_t length = 0;
  if (is_float(start.type())) {
    const std::vector<double> values = b.resolve_floats(operands);
    length = range_length<float>(convert<float>(values[0]), convert<float>(values[1]), convert<float>(values[2]));
  } else {
    const std::vector<int64_t> values = b.resolve_integers(operands);
    length = range_length(values[0], values[1], values[2]);
  }
  return b.add(b.mul(b.cast(b.iota(length), start.type()), delta), start);
}

constexpr OperatorImporter kShapesImporters[] = {
    {Code::SHAPE, import_shape, reads(1), Scales::Ignored},
    {Code::RANK, import_rank, reads(1), Scales::Ignored},
    {Code::RESHAPE, import_reshape, reads<schema::ReshapeOptions>(2), Scales::Ignored},
    {Code::SQUEEZE, import_squeeze, reads<schema::SqueezeOptions>(1), Scales::Ignored},
    {Code::EXPAND_DIMS, import_expand_dims, reads(2), Scales::Ignored},
    {Code::BROADCAST_ARGS, import_broadcast_args, reads(2), Scales::Ignored},
    {Code::BROADCAST_TO, import_broadcast_to, reads(2), Scales::Ignored},
    {Code::FILL, import_fill, reads(2), Scales::Ignored},
    {Code::ZEROS_LIKE, import_zeros_like, reads(1), Scales::Shared},
    {Code::RANGE, import_range, reads(3), Scales::Ignored},
};

}  // namespace

Family shape_operators() {
  return kShapesImporters;
}

}  // namespace tercel::tflite
