#include <algorithm>
#include <functional>
#include <numeric>

#include "backends/reference/operations.h"
#include "backends/reference/scalar_math.h"
#include "backends/reference/walk.h"
#include "backends/reference/working_type.h"
#include "core/cancellation.h"
#include "core/errors.h"
#include "graph/axes.h"
#include "graph/definitions/indices.h"

namespace tercel::reference {
namespace {

int64_t resolve_index(int64_t index, const Shape& shape, size_t axis) {
  if (index < -shape[axis] || index >= shape[axis]) {
    invalid("{}", index_out_of_range(index, axis, shape[axis]));
  }
  return index < 0 ? index + shape[axis] : index;
}

// A picker is the addressing of one kind of gather: SlicePicker of Gather, ElementPicker of GatherElements, and
// BlockPicker of GatherND. Its `for_each` calls `visit(offset in x, offset in the gathered tensor, count)` for each
// contiguous block, in elements. A scatter uses the same picker, and copies the other way.

struct SlicePicker {
  size_t axis;
  size_t batch_dims;

  template <typename Visit>
  void for_each(const Shape& shape, const ITensorHandle& indices, Visit&& visit) const {
    const AroundAxis x = around_axis(shape, axis);
    const int64_t outer_per_batch = extent_product(shape, batch_dims, axis);
    const int64_t picks = extent_product(indices.shape(), batch_dims, indices.shape().size());
    for (int64_t outer = 0; outer < x.outer; ++outer) {
      const int64_t* index = indices.data<int64_t>() + outer / outer_per_batch * picks;
      for (int64_t pick = 0; pick < picks; ++pick) {
        const int64_t slice = outer * x.extent + resolve_index(index[pick], shape, axis);
        visit(slice * x.inner, (outer * picks + pick) * x.inner, x.inner);
      }
    }
  }
};

struct ElementPicker {
  size_t axis;

  template <typename Visit>
  void for_each(const Shape& shape, const ITensorHandle& indices, Visit&& visit) const {
    Strides strides = dense_strides(shape);
    const int64_t stride = std::exchange(strides[axis], 0);
    const auto* index = indices.data<int64_t>();
    Walk<1>(indices.shape(), {strides}).for_each([&](int64_t i, const auto& at) {
      visit(at[0] + resolve_index(index[i], shape, axis) * stride, i, 1);
    });
  }
};

struct BlockPicker {
  size_t batch_dims;

  template <typename Visit>
  void for_each(const Shape& shape, const ITensorHandle& indices, Visit&& visit) const {
    const size_t depth = indices.shape().back();
    const AroundAxis x = around_axes(shape, batch_dims, batch_dims + depth);
    const int64_t picks = extent_product(indices.shape(), batch_dims, indices.shape().size() - 1);
    const auto* index = indices.data<int64_t>();
    for (int64_t pick = 0; pick < x.outer * picks; ++pick) {
      int64_t block = pick / picks;
      for (size_t axis = batch_dims; axis < batch_dims + depth; ++axis) {
        block = block * shape[axis] + resolve_index(*index++, shape, axis);
      }
      visit(block * x.inner, pick * x.inner, x.inner);
    }
  }
};

template <typename Picker>
void gather(const Picker& picker, const QueueDescriptor& queue) {
  const ITensorHandle& input = *queue.inputs[0];
  const std::byte* x = bytes_of(input);
  std::byte* y = writable_bytes_of(*queue.outputs[0]);
  const int64_t size = element_size(input);
  CancellationPoll poll;
  picker.for_each(input.shape(), *queue.inputs[1], [&](int64_t from, int64_t to, int64_t count) {
    poll.advance(count);
    std::copy_n(x + from * size, count * size, y + to * size);
  });
}

template <typename T>
T updated(ScatterOperation operation, T current, T update) {
  switch (operation) {
    case ScatterOperation::Add:
      return static_cast<T>(widen(current) + widen(update));
    case ScatterOperation::Mul:
      return static_cast<T>(widen(current) * widen(update));
    case ScatterOperation::Max:
      return maximum(current, update);
    case ScatterOperation::Min:
      return minimum(current, update);
    case ScatterOperation::Replace:
      break;
  }
  return update;
}

template <typename Picker>
void scatter(const Picker& picker, ScatterOperation operation, const QueueDescriptor& queue) {
  const TensorInfo& info = queue.inputs[0]->info();
  visit_working_type(info.type, [&]<typename T>(T) {
    const Input<T> updates(*queue.inputs[2]);
    Output<T> y(*queue.outputs[0]);
    convert_elements(info.type, queue.inputs[0]->map(), kDataTypeOf<T>, y.data(), info.elements());
    CancellationPoll poll;
    picker.for_each(info.shape, *queue.inputs[1], [&](int64_t to, int64_t from, int64_t count) {
      poll.advance(count);
      for (int64_t i = 0; i < count; ++i) {
        y[to + i] = updated(operation, y[to + i], updates[from + i]);
      }
    });
  });
}

/// Sets `first_equal[row]` to the first row that equals it. Returns the first of each distinct row, sorted by value.
template <typename T>
MeteredVector<int64_t> distinct_rows(const ITensorHandle& input, int64_t* first_equal, CancellationPoll& poll) {
  const Input<T> x(input);
  const int64_t columns = input.shape()[1];
  const auto precedes = [&](int64_t a, int64_t b) {
    poll.advance(1 + columns);
    const T* left = x.data() + a * columns;
    const T* right = x.data() + b * columns;
    return std::lexicographical_compare(left, left + columns, right, right + columns,
                                        [](T p, T q) { return is_above(q, p); });
  };
  MeteredVector<int64_t> rows(input.shape()[0]);
  std::iota(rows.begin(), rows.end(), 0);
  // Ties are broken by index, for a stable sort. std::stable_sort would allocate memory that the limit does not count.
  std::ranges::sort(rows, [&](int64_t a, int64_t b) { return a < b ? !precedes(b, a) : precedes(a, b); });
  size_t count = 0;
  for (const int64_t row : rows) {
    if (count == 0 || precedes(rows[count - 1], row)) {
      rows[count++] = row;
    }
    first_equal[row] = rows[count - 1];
  }
  rows.resize(count);
  return rows;
}

}  // namespace

template <>
void compute(const QueueDescriptorWithParameters<GatherDescriptor>& queue) {
  gather(SlicePicker{queue.parameters.axis, queue.parameters.batch_dims}, queue);
}

template <>
void compute(const QueueDescriptorWithParameters<GatherElementsDescriptor>& queue) {
  gather(ElementPicker{queue.parameters.axis}, queue);
}

template <>
void compute(const QueueDescriptorWithParameters<GatherNdDescriptor>& queue) {
  gather(BlockPicker{queue.parameters.batch_dims}, queue);
}

template <>
void compute(const QueueDescriptorWithParameters<ScatterElementsDescriptor>& queue) {
  scatter(ElementPicker{queue.parameters.axis}, queue.parameters.operation, queue);
}

template <>
void compute(const QueueDescriptorWithParameters<ScatterNdDescriptor>& queue) {
  scatter(BlockPicker{0}, queue.parameters.operation, queue);
}

template <>
void compute(const QueueDescriptorWithParameters<NonZeroDescriptor>& queue) {
  const TensorInfo& info = queue.inputs[0]->info();
  const Strides strides = dense_strides(info.shape);
  const int64_t count = info.elements();
  auto* position = queue.outputs[0]->mutable_data<int64_t>();
  std::fill_n(position, queue.outputs[0]->info().elements(), 0);
  int64_t found = 0;
  visit_working_type(info.type, [&]<typename T>(T) {
    const Input<T> x(*queue.inputs[0]);
    for (int64_t i = 0; i < count; ++i) {
      if (x[i] != 0) {
        ++found;
        for (size_t axis = 0; axis < info.rank(); ++axis) {
          *position++ = i / strides[axis] % info.shape[axis];
        }
      }
    }
  });
  *queue.outputs[1]->mutable_data<int64_t>() = found;
}

template <>
void compute(const QueueDescriptorWithParameters<UniqueDescriptor>& queue) {
  const int64_t count = queue.inputs[0]->shape()[0];
  MeteredVector<int64_t> first_equal(count);
  MeteredVector<int64_t> listed;
  CancellationPoll poll;
  visit_working_type(queue.inputs[0]->info().type,
                     [&]<typename T>(T) { listed = distinct_rows<T>(*queue.inputs[0], first_equal.data(), poll); });
  if (!queue.parameters.sorted) {
    std::sort(listed.begin(), listed.end(), poll.counting(std::less<int64_t>()));
  }
  auto* firsts = queue.outputs[0]->mutable_data<int64_t>();
  auto* occurrences = queue.outputs[1]->mutable_data<int64_t>();
  auto* which = queue.outputs[2]->mutable_data<int64_t>();
  std::fill(std::ranges::copy(listed, firsts).out, firsts + count, 0);
  std::fill_n(occurrences, count, 0);
  for (int64_t index = 0; index < std::ssize(listed); ++index) {
    which[listed[index]] = index;
  }
  for (int64_t row = 0; row < count; ++row) {
    which[row] = which[first_equal[row]];
    ++occurrences[which[row]];
  }
  *queue.outputs[3]->mutable_data<int64_t>() = std::ssize(listed);
}

}  // namespace tercel::reference
