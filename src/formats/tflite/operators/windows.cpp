#include "formats/tflite/operators/windows.h"

#include "core/errors.h"
#include "formats/tflite/operators.h"
#include "graph/axes.h"

namespace tercel::tflite {
namespace {

/// The tensor as a table of rows, where a row is the trailing axes that every window covers whole.
struct WindowRows {
  Value table;    // The tensor, as [rows, length].
  Value indices;  // The indices of each window's rows in turn. A row outside the tensor is one past the last.
};

WindowRows find_rows(Builder& b, const Value& x, const Windows& windows) {
  const Shape& shape = x.shape();
  size_t rank = shape.size();
  while (rank > 0 && !windows.starts[rank - 1] && windows.extents[rank - 1] == shape[rank - 1]) {
    --rank;
  }
  const auto number = [&](int64_t value) { return b.literal({DataType::Int64, {}}, &value); };
  const int64_t rows = extent_product(shape, 0, rank);
  Value indices = b.along_axis(b.full(DataType::Int64, {windows.count}, 0), 0, rank + 1);
  Value inside = b.scalar(DataType::Bool, 1);
  for (size_t axis = 0; axis < rank; ++axis) {
    Value positions = b.along_axis(b.iota(windows.extents[axis]), axis + 1, rank + 1);
    if (windows.starts[axis]) {
      positions = b.add(b.along_axis(windows.starts[axis], 0, rank + 1), positions);
    }
    if (windows.may_overhang) {
      const Value nearest = b.min(b.max(positions, number(0)), number(shape[axis] - 1));
      inside = b.binary(BinaryOperation::And, inside, b.compare(ComparisonOperation::Equal, positions, nearest));
    }
    indices = b.add(indices, b.mul(positions, number(extent_product(shape, axis + 1, rank))));
  }
  if (windows.may_overhang) {
    indices = b.select(inside, indices, number(rows));
  }
  return {b.reshape(x, {rows, extent_product(shape, rank, shape.size())}), b.reshape(indices, {indices.elements()})};
}

}  // namespace

Windows moved_inside(Builder& b, Windows windows, const Shape& shape) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (windows.extents[axis] < 0 || windows.extents[axis] > shape[axis]) {
      invalid("a window of {} does not fit in {}", to_string(windows.extents), to_string(shape));
    }
    const int64_t room = shape[axis] - windows.extents[axis];
    Value& start = windows.starts[axis];
    start = start && room > 0 ? b.min(b.max(start, b.scalar_like(start, 0)), b.integers({&room, 1})) : Value();
  }
  windows.may_overhang = false;
  return windows;
}

Value gather_windows(Builder& b, const Value& x, const Windows& windows) {
  const WindowRows rows = find_rows(b, x, windows);
  Shape shape = windows.extents;
  shape.insert(0, windows.count);
  return b.reshape(b.gather(rows.table, rows.indices, 0), shape);
}

Value scatter_windows(Builder& b, ScatterOperation operation, const Value& x, const Windows& windows,
                      const Value& updates) {
  const WindowRows rows = find_rows(b, x, windows);
  const int64_t count = rows.indices.elements();
  const Value table = b.pad(rows.table, {.before = {0, 0}, .after = {windows.may_overhang ? 1 : 0, 0}});
  const Value updated =
      b.apply(ScatterNdDescriptor{.operation = operation},
              {table, b.reshape(rows.indices, {count, 1}), b.reshape(updates, {count, table.extent(1)})});
  return b.reshape(b.slice(updated, 0, 0, rows.table.extent(0)), x.shape());
}

}  // namespace tercel::tflite
