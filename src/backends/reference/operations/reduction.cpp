#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <vector>

#include "backends/reference/integer_arithmetic.h"
#include "backends/reference/operations.h"
#include "backends/reference/scalar_math.h"
#include "backends/reference/walk.h"
#include "backends/reference/working_type.h"
#include "core/cancellation.h"
#include "graph/axes.h"

namespace tercel::reference {
namespace {

/// Walks only the given axes of a dense tensor.
Walk<1> walk_axes(const Shape& shape, AxisSet axes) {
  Shape walked = shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    walked[axis] = axes[axis] ? shape[axis] : 1;
  }
  return {walked, {dense_strides(shape)}};
}

/// A dense tensor as groups of the elements that differ only along some axes: those that one reduction combines.
class Groups {
 public:
  Groups(const Shape& shape, AxisSet axes) : starts_(walk_axes(shape, ~axes)), members_(walk_axes(shape, axes)) {}

  int64_t group_size() const { return members_.count(); }

  /// Calls `visit(group, offset of its first element)`.
  template <typename Visit>
  void for_each_group(Visit&& visit) const {
    starts_.for_each([&](int64_t group, const auto& at) { visit(group, at[0]); });
  }

  /// Calls `visit(offset)` for each element of one group.
  template <typename Visit>
  void for_each_member(int64_t start, Visit&& visit) const {
    members_.for_each([&](int64_t /*member*/, const auto& at) { visit(start + at[0]); });
  }

  /// Combines a group's elements in order, as `total = step(total, offset)`.
  template <typename Total, typename Function>
  Total fold(int64_t start, Total total, Function&& step) const {
    for_each_member(start, [&](int64_t at) { total = step(total, at); });
    return total;
  }

 private:
  Walk<1> starts_;
  Walk<1> members_;
};

/// The offset of element `position` of a line along the axis. Lines are numbered in row-major order.
int64_t offset_in_line(const AroundAxis& tensor, int64_t line, int64_t position) {
  return (line / tensor.inner * tensor.extent + position) * tensor.inner + line % tensor.inner;
}

/// What Max and Min start from.
template <typename T>
std::pair<T, T> extremes_of(DataType type) {
  if constexpr (std::is_floating_point_v<T>) {
    return {-std::numeric_limits<T>::infinity(), std::numeric_limits<T>::infinity()};
  } else {
    return finite_range<T>(type);
  }
}

template <typename T>
T mean_of(Accumulator<T> sum, int64_t count) {
  if constexpr (std::is_floating_point_v<T>) {
    return static_cast<T>(sum / static_cast<double>(count));
  } else {
    return count == 0 ? 0 : static_cast<T>(sum) / static_cast<T>(count);
  }
}

template <typename T>
T reduce_group(ReduceOperation operation, DataType type, const Input<T>& x, const Groups& groups, int64_t start) {
  using Total = Accumulator<T>;
  switch (operation) {
    case ReduceOperation::Max:
      return groups.fold(start, extremes_of<T>(type).first, [&](T best, int64_t at) { return maximum(best, x[at]); });
    case ReduceOperation::Min:
      return groups.fold(start, extremes_of<T>(type).second, [&](T best, int64_t at) { return minimum(best, x[at]); });
    case ReduceOperation::Product:
      return static_cast<T>(
          groups.fold(start, Total{1}, [&](Total total, int64_t at) { return total * widen(x[at]); }));
    case ReduceOperation::Sum:
    case ReduceOperation::Mean:
      break;
  }
  const Total sum = groups.fold(start, Total{0}, [&](Total total, int64_t at) { return total + widen(x[at]); });
  return operation == ReduceOperation::Mean ? mean_of<T>(sum, groups.group_size()) : static_cast<T>(sum);
}

void sum_integers(const QueueOf<ReduceDescriptor>& queue, const Groups& groups, const IntegerArithmetic& arithmetic) {
  const int64_t divisor = queue.parameters.operation == ReduceOperation::Mean ? groups.group_size() : 1;
  const Requantizer requantize(arithmetic.multipliers[0] / static_cast<double>(divisor), queue.inputs[0]->info().type);
  const MeteredVector<int64_t> x = centred_input(queue, arithmetic);
  Output<int64_t> y(*queue.outputs[0]);
  groups.for_each_group([&](int64_t group, int64_t start) {
    y[group] =
        requantize(groups.fold(start, int64_t{0}, [&](int64_t sum, int64_t at) { return sum + x[at]; }), arithmetic);
  });
}

void softmax_of_integers(const QueueDescriptor& queue, const Groups& groups, const IntegerArithmetic& arithmetic) {
  const std::vector<int32_t> table = softmax_table(arithmetic.multipliers[0], queue.inputs[0]->info().type);
  const Input<int64_t> x(*queue.inputs[0]);
  Output<int64_t> y(*queue.outputs[0]);
  groups.for_each_group([&](int64_t /*group*/, int64_t start) {
    const int64_t peak = groups.fold(start, x[start], [&](int64_t best, int64_t at) { return std::max(best, x[at]); });
    const int64_t sum =
        groups.fold(start, int64_t{0}, [&](int64_t total, int64_t at) { return total + table[peak - x[at]]; });
    const float multiplier = softmax_multiplier(sum, arithmetic);
    groups.for_each_member(start, [&](int64_t at) {
      y[at] = round_to_output(static_cast<float>(table[peak - x[at]]) * multiplier, arithmetic);
    });
  });
}

}  // namespace

template <>
void compute(const QueueDescriptorWithParameters<ReduceDescriptor>& queue) {
  const TensorInfo& info = queue.inputs[0]->info();
  const Groups groups(info.shape, queue.parameters.axes);
  if (queue.parameters.quantized) {
    sum_integers(queue, groups, *queue.parameters.quantized);
    return;
  }
  visit_working_type(info.type, [&]<typename T>(T) {
    const Input<T> x(*queue.inputs[0]);
    Output<T> y(*queue.outputs[0]);
    groups.for_each_group([&](int64_t group, int64_t start) {
      y[group] = reduce_group(queue.parameters.operation, info.type, x, groups, start);
    });
  });
}

template <>
void compute(const QueueDescriptorWithParameters<ArgReduceDescriptor>& queue) {
  const ArgReduceDescriptor& parameters = queue.parameters;
  const AroundAxis lines = around_axis(queue.inputs[0]->shape(), parameters.axis);
  auto* y = queue.outputs[0]->mutable_data<int64_t>();
  visit_working_type(queue.inputs[0]->info().type, [&]<typename T>(T) {
    const Input<T> x(*queue.inputs[0]);
    const auto beats = [&](T a, T b) { return parameters.largest ? is_above(a, b) : is_below(a, b); };
    for (int64_t line = 0; line < lines.outer * lines.inner; ++line) {
      const int64_t start = offset_in_line(lines, line, 0);
      int64_t best = 0;
      for (int64_t i = 1; i < lines.extent; ++i) {
        const T holder = x[start + best * lines.inner];
        const T challenger = x[start + i * lines.inner];
        if (parameters.last_of_equals ? !beats(holder, challenger) : beats(challenger, holder)) {
          best = i;
        }
      }
      y[line] = best;
    }
  });
}

template <>
void compute(const QueueDescriptorWithParameters<CumulativeDescriptor>& queue) {
  const CumulativeDescriptor& parameters = queue.parameters;
  const AroundAxis lines = around_axis(queue.inputs[0]->shape(), parameters.axis);
  visit_working_type(queue.inputs[0]->info().type, [&]<typename T>(T) {
    const Input<T> x(*queue.inputs[0]);
    Output<T> y(*queue.outputs[0]);
    for (int64_t line = 0; line < lines.outer * lines.inner; ++line) {
      const int64_t start = offset_in_line(lines, line, 0);
      Accumulator<T> total = parameters.product ? 1 : 0;
      for (int64_t i = 0; i < lines.extent; ++i) {
        const int64_t at = start + (parameters.reverse ? lines.extent - 1 - i : i) * lines.inner;
        const Accumulator<T> before = total;
        total = parameters.product ? total * widen(x[at]) : total + widen(x[at]);
        y[at] = static_cast<T>(parameters.exclusive ? before : total);
      }
    }
  });
}

template <>
void compute(const QueueDescriptorWithParameters<TopKDescriptor>& queue) {
  const TopKDescriptor& top = queue.parameters;
  const AroundAxis lines = around_axis(queue.inputs[0]->shape(), top.axis);
  const AroundAxis kept = around_axis(queue.outputs[0]->shape(), top.axis);
  auto* positions = queue.outputs[1]->mutable_data<int64_t>();
  MeteredVector<int64_t> order(lines.extent);
  CancellationPoll poll;
  visit_working_type(queue.inputs[0]->info().type, [&]<typename T>(T) {
    const Input<T> x(*queue.inputs[0]);
    Output<T> values(*queue.outputs[0]);
    const auto beats = [&](T a, T b) { return top.largest ? is_above(a, b) : is_above(b, a); };
    for (int64_t line = 0; line < lines.outer * lines.inner; ++line) {
      const T* first = x.data() + offset_in_line(lines, line, 0);
      std::iota(order.begin(), order.end(), 0);
      std::partial_sort(order.begin(), order.begin() + top.k, order.end(), [&](int64_t i, int64_t j) {
        poll.advance();
        const T a = first[i * lines.inner];
        const T b = first[j * lines.inner];
        return i < j ? !beats(b, a) : beats(a, b);
      });
      for (int64_t rank = 0; rank < top.k; ++rank) {
        const int64_t at = offset_in_line(kept, line, rank);
        values[at] = first[order[rank] * lines.inner];
        positions[at] = order[rank];
      }
    }
  });
}

template <>
void compute(const QueueDescriptorWithParameters<SoftmaxDescriptor>& queue) {
  const Groups groups(queue.inputs[0]->shape(), AxisSet().set(queue.parameters.axis));
  if (queue.parameters.quantized) {
    softmax_of_integers(queue, groups, *queue.parameters.quantized);
    return;
  }
  visit_float_type(queue.inputs[0]->info().type, [&]<typename T>(T) {
    const Input<T> x(*queue.inputs[0]);
    Output<T> y(*queue.outputs[0]);
    groups.for_each_group([&](int64_t /*group*/, int64_t start) {
      const double peak = groups.fold(start, x[start], [&](T best, int64_t at) { return maximum(best, x[at]); });
      const double sum =
          groups.fold(start, 0.0, [&](double total, int64_t at) { return total + std::exp(x[at] - peak); });
      // The peak's own term is 1, beside which tiny terms would be rounded away.
      const double others = groups.fold(
          start, 0.0, [&](double total, int64_t at) { return x[at] < peak ? total + std::exp(x[at] - peak) : total; });
      const double log_sum = sum < 2 ? std::log1p(others) : std::log(sum);
      groups.for_each_member(start, [&](int64_t at) {
        y[at] = static_cast<T>(queue.parameters.logarithm ? x[at] - peak - log_sum : std::exp(x[at] - peak) / sum);
      });
    });
  });
}

}  // namespace tercel::reference
