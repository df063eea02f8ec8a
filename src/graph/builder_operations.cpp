// The builder's conveniences, which bring NumPy's looser rules down to the core operations.

#include <algorithm>
#include <array>
#include <limits>
#include <numeric>

#include "core/arithmetic.h"
#include "core/errors.h"
#include "graph/axes.h"
#include "graph/builder.h"

namespace tercel {
namespace {

std::vector<Value> with_common_rank(Builder& b, std::vector<Value> operands) {
  const size_t rank = std::ranges::max(operands, {}, &Value::rank).rank();
  for (Value& operand : operands) {
    operand = b.with_rank(operand, rank);
  }
  return operands;
}

Shape without_axes(const Shape& shape, const AxisSet& axes) {
  Shape result;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (!axes[axis]) {
      result.push_back(shape[axis]);
    }
  }
  return result;
}

}  // namespace

SliceDescriptor whole_of(const Value& x) {
  return {.starts = PerAxis<int64_t>(x.rank(), 0), .steps = PerAxis<int64_t>(x.rank(), 1), .shape = x.shape()};
}

Value Builder::unary(UnaryOperation operation, const Value& x, float alpha, float beta) {
  if (operation == UnaryOperation::Identity) {
    return x;
  }
  return apply(ElementwiseUnaryDescriptor{.operation = operation, .alpha = alpha, .beta = beta}, {x});
}

Value Builder::binary(BinaryOperation operation, const Value& a, const Value& b) {
  return apply(ElementwiseBinaryDescriptor{.operation = operation}, with_common_rank(*this, {a, b}));
}

Value Builder::compare(ComparisonOperation operation, const Value& a, const Value& b) {
  return apply(ComparisonDescriptor{.operation = operation}, with_common_rank(*this, {a, b}));
}

Value Builder::select(const Value& condition, const Value& a, const Value& b) {
  return apply(SelectDescriptor{}, with_common_rank(*this, {condition, a, b}));
}

Value Builder::cast(const Value& x, DataType type) {
  return x.type() == type ? x : apply(CastDescriptor{.type = type}, {x});
}

Value Builder::relu(const Value& x) {
  return clamp(x, 0, std::numeric_limits<float>::infinity());
}

Value Builder::reshape(const Value& x, Shape shape) {
  if (const auto free = std::ranges::find(shape, -1); free != shape.end()) {
    const Shape asked = shape;
    *free = 1;
    const int64_t others = element_count(shape);
    if (others == 0 || x.elements() % others != 0) {
      invalid("the input {} has {} elements, which do not fit the new shape {}", to_string(x.shape()), x.elements(),
              to_string(asked));
    }
    *free = x.elements() / others;
  }
  return shape == x.shape() ? x : apply(ReshapeDescriptor{.shape = shape}, {x});
}

Value Builder::squeeze(const Value& x, std::span<const int64_t> axes) {
  for (const int64_t axis : axes) {
    if (x.extent(axis) != 1) {
      invalid("axis {} of {} cannot be squeezed: its extent must be 1", axis, to_string(x.shape()));
    }
  }
  return reshape(x, without_axes(x.shape(), normalize_axes(axes, x.rank())));
}

Value Builder::unsqueeze(const Value& x, std::span<const int64_t> axes) {
  const size_t rank = x.rank() + axes.size();
  const AxisSet added = normalize_axes(axes, rank);
  if (added.count() != axes.size()) {
    invalid("the new axes {} must all differ", to_string(Shape(axes)));
  }
  Shape shape = x.shape();
  for (size_t axis = 0; axis < rank; ++axis) {
    if (added[axis]) {
      shape.insert(axis, 1);
    }
  }
  return reshape(x, shape);
}

Value Builder::with_rank(const Value& x, size_t rank) {
  if (x.rank() >= rank) {
    return x;
  }
  Shape shape = x.shape();
  while (shape.size() < rank) {
    shape.insert(0, 1);
  }
  return reshape(x, shape);
}

Value Builder::transpose(const Value& x, const PermutationVector& permutation) {
  if (permutation.size() == x.rank() && permutation.is_identity()) {
    return x;
  }
  return apply(TransposeDescriptor{.dim_mappings = permutation}, {x});
}

Value Builder::channels_last(const Value& x) {
  return transpose(x, PermutationVector::channels_last(x.rank()));
}

Value Builder::channels_first(const Value& x) {
  return transpose(x, PermutationVector::channels_last(x.rank()).inverse());
}

Value Builder::slice(const Value& x, const SliceDescriptor& slice) {
  SliceDescriptor canonical = slice;
  for (size_t axis = 0; axis < std::min(slice.shape.size(), slice.steps.size()); ++axis) {
    if (slice.shape[axis] == 1 && slice.steps[axis] != 0) {
      canonical.steps[axis] = 1;  // An unused step may be large enough to overflow a stride.
    }
  }
  return canonical == whole_of(x) ? x : apply(canonical, {x});
}

Value Builder::slice(const Value& x, int64_t axis, int64_t start, int64_t count, int64_t step) {
  const size_t along = normalize_axis(axis, x.rank());
  SliceDescriptor part = whole_of(x);
  part.starts[along] = start;
  part.steps[along] = step;
  part.shape[along] = count;
  return slice(x, part);
}

std::vector<Value> Builder::split(const Value& x, int64_t axis, std::vector<int64_t> sizes) {
  if (sizes.size() == 1 && sizes[0] == x.extent(axis)) {
    return {x};
  }
  return apply_many(SplitDescriptor{.axis = normalize_axis(axis, x.rank()), .sizes = std::move(sizes)}, {x});
}

Value Builder::concat(std::vector<Value> parts, int64_t axis) {
  if (parts.empty()) {
    invalid("there is nothing to concatenate");
  }
  // PyTorch lets an empty vector join a tensor of any rank, and its exports keep that.
  const auto adds_nothing = [&](const Value& part) { return part.shape() == Shape{0} || part.extent(axis) == 0; };
  if (!std::ranges::all_of(parts, adds_nothing)) {
    std::erase_if(parts, adds_nothing);
  }
  const size_t along = normalize_axis(axis, parts[0].rank());
  return parts.size() == 1 ? parts[0] : apply(ConcatDescriptor{.axis = along}, parts);
}

Value Builder::broadcast(const Value& x, const Shape& shape) {
  const Value ranked = with_rank(x, shape.size());
  return ranked.shape() == shape ? ranked : apply(BroadcastDescriptor{.shape = shape}, {ranked});
}

Value Builder::move_axis(const Value& x, int64_t from, int64_t to) {
  Shape order(x.rank(), 0);
  std::iota(order.begin(), order.end(), 0);
  const size_t moved = normalize_axis(from, x.rank());
  order.erase(moved);
  order.insert(normalize_axis(to, x.rank()), static_cast<int64_t>(moved));
  return transpose(x, PermutationVector(order));
}

Value Builder::along_axis(const Value& values, size_t axis, size_t rank) {
  Shape shape(rank, 1);
  shape[axis] = values.elements();
  return reshape(values, shape);
}

Value Builder::tile(const Value& x, std::span<const int64_t> repeats) {
  if (repeats.size() != x.rank()) {
    invalid("there are {} repeats, but {} has {} axes", repeats.size(), to_string(x.shape()), x.rank());
  }
  Value y = x;
  for (size_t axis = x.rank(); axis-- > 0;) {
    if (repeats[axis] != 1) {
      Shape shape = y.shape();
      const int64_t outer = extent_product(shape, 0, axis);
      const int64_t run = extent_product(shape, axis, shape.size());
      shape[axis] = checked_mul(shape[axis], repeats[axis]);
      element_count(shape);
      y = reshape(broadcast(reshape(y, {outer, 1, run}), {outer, repeats[axis], run}), shape);
    }
  }
  return y;
}

Value Builder::pad(const Value& x, PadDescriptor pad, const Value& value) {
  if (pad.before.size() != x.rank() || pad.after.size() != x.rank()) {
    invalid("there are pads for {} axes, but {} has {}", pad.before.size(), to_string(x.shape()), x.rank());
  }
  SliceDescriptor kept = whole_of(x);
  bool grows = false;
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    const int64_t extent = x.shape()[axis];
    const int64_t before = std::min<int64_t>(pad.before[axis], 0);
    const int64_t after = std::min<int64_t>(pad.after[axis], 0);
    if (before < -extent || after < -extent - before) {
      invalid("the pads {} and {} crop more than all of axis {} of {}", before, after, axis, to_string(x.shape()));
    }
    kept.starts[axis] = -before;
    kept.shape[axis] += before + after;
    pad.before[axis] -= before;
    pad.after[axis] -= after;
    grows = grows || pad.before[axis] != 0 || pad.after[axis] != 0;
  }
  const Value cropped = slice(x, kept);
  return grows ? apply(pad, {cropped, value ? value : scalar_like(x, 0)}) : cropped;
}

Value Builder::gather(const Value& x, const Value& indices, int64_t axis, size_t batch_dims) {
  if (!is_integer(indices.type())) {
    invalid("the indices are {}, but must be integers", to_string(indices.info()));
  }
  return apply(GatherDescriptor{.axis = normalize_axis(axis, x.rank()), .batch_dims = batch_dims},
               {x, cast(indices, DataType::Int64)});
}

Value Builder::reverse_sequences(const Value& x, const Value& lengths, size_t time_axis) {
  const Value steps = along_axis(iota(x.shape()[time_axis]), time_axis, x.rank());
  const Value mirrored = sub(sub(lengths, scalar_like(lengths, 1)), steps);
  const Value sources = select(compare(ComparisonOperation::Less, steps, lengths), mirrored, steps);

  // The axes after those along which the sources vary move whole, as the rows of a matrix.
  Shape leading = x.shape();
  int64_t width = 1;
  for (size_t axis = x.rank() - 1; axis > time_axis && sources.shape()[axis] == 1; --axis) {
    width *= std::exchange(leading[axis], 1);
  }
  const int64_t rows = element_count(leading);
  const Value picked =
      apply(GatherElementsDescriptor{.axis = time_axis}, {reshape(iota(rows), leading), broadcast(sources, leading)});
  return reshape(gather(reshape(x, {rows, width}), reshape(picked, {rows}), 0), x.shape());
}

Value Builder::matmul(const Value& a, const Value& b) {
  if (a.rank() == 0 || b.rank() == 0) {
    invalid("{} times {} is not a matrix product: each needs an axis", to_string(a.shape()), to_string(b.shape()));
  }
  if (b.rank() == 1) {
    return squeeze(matmul(a, unsqueeze(b, Shape{-1})), Shape{-1});
  }
  if (a.rank() == 1) {
    return squeeze(matmul(with_rank(a, 2), b), Shape{-2});
  }
  return apply(MatMulDescriptor{}, b.rank() == 2 ? std::vector{a, b} : with_common_rank(*this, {a, b}));
}

Value Builder::reduce(ReduceOperation operation, const Value& x, const AxisSet& axes, bool keep_axes) {
  const Value reduced = axes.none() ? x : apply(ReduceDescriptor{.operation = operation, .axes = axes}, {x});
  return keep_axes ? reduced : reshape(reduced, without_axes(x.shape(), axes));
}

Value Builder::softmax(const Value& x, int64_t axis, bool logarithm) {
  return apply(SoftmaxDescriptor{.axis = normalize_axis(axis, x.rank()), .logarithm = logarithm}, {x});
}

Value Builder::counted_rows(const std::vector<Value>& rows_and_count) {
  return slice(rows_and_count.at(0), 0, 0, resolve_integer(rows_and_count.at(1)));
}

}  // namespace tercel
