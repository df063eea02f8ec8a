#include <algorithm>
#include <bit>
#include <optional>

#include "core/arithmetic.h"
#include "core/errors.h"
#include "formats/tflite/operators.h"
#include "graph/axes.h"

namespace tercel::tflite {
namespace {

Value import_slice(Builder& b, const TfliteNode& node) {
  const Value& x = node.input(0);
  const Value& begin = node.input(1);
  SliceDescriptor slice = whole_of(x);
  slice.shape = Shape(resolve_exactly(b, node.input(2), x.rank()));
  // A size of -1 runs to the end, and only then does `begin` set the shape.
  if (!begin.is_constant() && std::ranges::count(slice.shape, -1) == 0) {
    return b.apply(slice, {x, b.cast(begin, DataType::Int64)});
  }
  slice.starts = PerAxis<int64_t>(resolve_exactly(b, begin, x.rank()));
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    if (slice.shape[axis] == -1) {
      slice.shape[axis] = x.shape()[axis] - std::max<int64_t>(slice.starts[axis], 0);
    }
  }
  return b.slice(x, slice);
}

/// Python's `start:stop:step`.
struct Range {
  std::optional<int64_t> start;
  std::optional<int64_t> stop;
  int64_t step = 1;
  bool stop_is_offset = false;  // From the start.
};

/// Narrows a whole axis of `slice` to a range.
void narrow(SliceDescriptor& slice, size_t axis, const Range& range) {
  const int64_t extent = slice.shape[axis];
  const int64_t step = std::clamp(range.step, -extent - 1, extent + 1);
  if (step == 0) {
    invalid("the stride along axis {} is 0", axis);
  }
  const int64_t low = step > 0 ? 0 : -1;
  const int64_t high = low + extent;
  const auto position = [&](int64_t bound) { return std::clamp(bound < 0 ? bound + extent : bound, low, high); };
  const int64_t start = range.start ? position(*range.start) : (step > 0 ? low : high);
  const int64_t origin = range.stop_is_offset ? start : 0;
  const int64_t stop = range.stop ? position(checked_add(origin, *range.stop)) : (step > 0 ? high : low);
  const int64_t count = ceil_div(std::max<int64_t>(step > 0 ? stop - start : start - stop, 0), std::abs(step));
  slice.starts[axis] = count > 0 ? start : 0;
  slice.steps[axis] = count > 1 ? step : 1;
  slice.shape[axis] = count;
}

/// NumPy's basic indexing. Entry `i` of the three vectors is a range, unless bit `i` of a mask says otherwise.
Value import_strided_slice(Builder& b, const TfliteNode& node) {
  const auto& options = node.options<schema::StridedSliceOptions>();
  Value x = node.input(0);
  const auto count = static_cast<size_t>(node.input(1, 1).elements());
  if (count > 2 * kMaxRank) {
    invalid("there are {} indices for {}", count, to_string(x.shape()));
  }
  const uint32_t entries = (1U << count) - 1;
  const uint32_t ellipses = entries & options.ellipsis_mask();
  const uint32_t on_axes = entries & ~ellipses & ~options.new_axis_mask();
  const uint32_t ranges = on_axes & ~options.shrink_axis_mask();
  const int indexed_axes = std::popcount(on_axes);
  if (std::popcount(ellipses) > 1 || indexed_axes > static_cast<int>(x.rank())) {
    invalid("there are {} indices and {} ellipses for {}", indexed_axes, std::popcount(ellipses), to_string(x.shape()));
  }

  // Only the bounds of ranges determine the shape. In x[i, :] the index stays run-time data, and needs no graph break.
  const bool begin_is_known = (ranges & ~options.begin_mask()) != 0 || node.input(1).is_constant();
  const bool end_matters = (ranges & ~options.end_mask()) != 0;
  const auto begin = begin_is_known ? b.resolve_integers(node.input(1)) : std::vector<int64_t>();
  const Value& ends = node.input(2);
  const auto end = end_matters ? resolve_exactly(b, ends, count) : std::vector<int64_t>();
  const auto strides = resolve_exactly(b, node.input(3), count);

  SliceDescriptor slice = whole_of(x);
  Shape result;
  size_t axis = 0;
  const auto keep_axes = [&](size_t axes) {
    for (size_t kept = 0; kept < axes; ++kept) {
      result.push_back(slice.shape[axis++]);
    }
  };
  for (size_t entry = 0; entry < count; ++entry) {
    const auto in = [entry](uint32_t mask) { return ((mask >> entry) & 1) != 0; };
    const auto bound = [&](const std::vector<int64_t>& bounds, uint32_t open) {
      return in(open) ? std::nullopt : std::optional(bounds[entry]);
    };
    if (in(ellipses)) {
      keep_axes(x.rank() - indexed_axes);
    } else if (!in(on_axes)) {
      result.push_back(1);
    } else if (in(ranges)) {
      narrow(slice, axis,
             {bound(begin, options.begin_mask()), bound(end, options.end_mask()), strides[entry], options.offset()});
      keep_axes(1);
    } else {
      if (begin_is_known || in(options.begin_mask())) {
        const int64_t index = bound(begin, options.begin_mask()).value_or(0);
        slice.starts[axis] = index < 0 ? index + slice.shape[axis] : index;
      } else {
        x = b.gather(x, b.slice(node.input(1), 0, static_cast<int64_t>(entry), 1), static_cast<int64_t>(axis));
      }
      slice.shape[axis++] = 1;
    }
  }
  keep_axes(x.rank() - axis);
  return b.reshape(b.slice(x, slice), result);
}

Value import_reverse(Builder& b, const TfliteNode& node) {
  const Value& x = node.input(0);
  const AxisSet axes = normalize_axes(b.resolve_integers(node.input(1)), x.rank());
  SliceDescriptor slice = whole_of(x);
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    if (axes[axis] && x.shape()[axis] > 1) {
      slice.starts[axis] = x.shape()[axis] - 1;
      slice.steps[axis] = -1;
    }
  }
  return b.slice(x, slice);
}

constexpr OperatorImporter kSlicingImporters[] = {
    {Code::SLICE, import_slice, reads(3), Scales::Ignored},
    {Code::STRIDED_SLICE, import_strided_slice, reads<schema::StridedSliceOptions>(4), Scales::Ignored},
    {Code::REVERSE_V2, import_reverse, reads(2), Scales::Ignored},
};

}  // namespace

Family slicing_operators() {
  return kSlicingImporters;
}

}  // namespace tercel::tflite
