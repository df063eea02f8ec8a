#include "backends/cpu/workloads/strided_loop.h"

#include <algorithm>

#include "backends/cpu/workloads/loop_workload.h"

namespace tercel::cpu {
namespace {

// Enough for a block to use whole cache lines of both tensors.
constexpr int64_t kTransposeRows = 64;

void advance(Block& block, const LoopAxis& axis, int64_t count) {
  for (size_t operand = 0; operand < kMaxOperands; ++operand) {
    block.offsets[operand] += count * axis.strides[operand];
  }
}

}  // namespace

BlockFunction joining_short_rows(BlockFunction function, size_t element_size) {
  return [function = std::move(function), element_size](const Block& block) {
    constexpr int64_t kJoinedRows = 64;
    constexpr int64_t kShortRowBytes = 64;
    const int64_t length = block.columns.extent;
    const auto row_bytes = static_cast<int64_t>(length * element_size);
    const PerOperand<int64_t>& strides = block.rows.strides;
    const size_t repeated = strides[1] == 0 ? 1 : 2;
    const size_t other = 3 - repeated;
    const bool has_many_short_rows = row_bytes < kShortRowBytes && block.rows.extent >= 2 * kJoinedRows;
    const bool repeats_one_row = block.step(0) == 1 && block.step(1) == 1 && strides[repeated] == 0;
    const bool others_are_dense = strides[other] == length && strides[0] == length;
    if (!has_many_short_rows || !repeats_one_row || !others_are_dense) {
      return function(block);
    }
    alignas(64) std::array<std::byte, kJoinedRows * kShortRowBytes> rows;
    std::copy_n(block.row_bytes(repeated, 0, element_size), row_bytes, rows.data());
    for (int64_t filled = row_bytes; filled < kJoinedRows * row_bytes; filled *= 2) {
      std::copy_n(rows.data(), filled, &rows[filled]);
    }
    Block joined = block;
    joined.origins[repeated] = rows.data();
    joined.offsets[repeated] = 0;
    joined.rows.extent /= kJoinedRows;
    joined.columns.extent *= kJoinedRows;
    joined.rows.strides[0] = joined.rows.strides[other] = joined.columns.extent;
    function(joined);
    // The rows that are left over make one last, shorter row.
    advance(joined, joined.rows, std::exchange(joined.rows.extent, 1));
    joined.columns.extent = block.rows.extent % kJoinedRows * length;
    if (joined.columns.extent > 0) {
      function(joined);
    }
  };
}

PerAxis<MergedAxis> merge_axes(const Shape& shape, size_t rank, std::span<const Strides> operands) {
  PerAxis<MergedAxis> axes;
  for (size_t axis = 0; axis < rank; ++axis) {
    if (shape[axis] == 1) {
      continue;
    }
    const auto follows_on = [&](const Strides& strides) {
      return strides[axes.back().innermost] == strides[axis] * shape[axis];
    };
    if (!axes.empty() && std::ranges::all_of(operands, follows_on)) {
      axes.back() = {axes.back().extent * shape[axis], axis};
    } else {
      axes.push_back({shape[axis], axis});
    }
  }
  return axes;
}

size_t choose_rows(std::span<const MergedAxis> axes, int64_t columns) {
  constexpr int64_t kLeastBlockElements = 48;
  const auto longest = std::ranges::max_element(axes, {}, &MergedAxis::extent);
  const bool gains = axes.back().extent * columns < kLeastBlockElements && longest->extent >= 4 * axes.back().extent;
  return gains ? longest - axes.begin() : axes.size() - 1;
}

StridedLoop::StridedLoop(const Shape& shape, std::span<const Strides> operands, Order order) {
  PerAxis<MergedAxis> axes = merge_axes(shape, shape.size(), operands);
  const auto take = [&](size_t index) {
    LoopAxis axis{axes[index].extent};
    for (size_t operand = 0; operand < operands.size(); ++operand) {
      axis.strides[operand] = operands[operand][axes[index].innermost];
    }
    axes.erase(index);
    return axis;
  };
  const auto is_contiguous_or_broadcast = [&](const Strides& strides) { return strides[axes.back().innermost] <= 1; };
  const bool transposing = order == Order::Transposing;
  columns_.strides.fill(1);
  if (!axes.empty() && (transposing || std::ranges::all_of(operands, is_contiguous_or_broadcast))) {
    columns_ = take(axes.size() - 1);
  }
  if (!axes.empty()) {
    const auto input_stride = [&](const MergedAxis& axis) { return operands[1][axis.innermost]; };
    rows_ = take(transposing ? std::ranges::min_element(axes, {}, input_stride) - axes.begin()
                             : choose_rows(axes, columns_.extent));
  }
  while (!axes.empty()) {
    outer_axes_.push_back(take(0));
  }
  const auto block_extent = [&](const LoopAxis& axis, int64_t other_extent) {
    return std::min(axis.extent, round_up(items_per_task(other_extent), transposing ? kTransposeRows : 1));
  };
  block_columns_ = block_extent(columns_, transposing ? std::min(rows_.extent, kTransposeRows) : 1);
  block_rows_ = block_extent(rows_, block_columns_);
}

void StridedLoop::run(IScheduler& scheduler, const PerOperand<const void*>& origins,
                      const BlockFunction& function) const {
  // The blocks are counted like the digits of an odometer: outer axes, then rows, then columns. A task divides to
  // find its first block, and reaches the others by adding with carry.
  PerAxis<LoopAxis, kMaxRank + 2> digits(outer_axes_.begin(), outer_axes_.end());
  for (auto [axis, size] : {std::pair(rows_, block_rows_), std::pair(columns_, block_columns_)}) {
    axis.extent = ceil_div(axis.extent, size);
    for (int64_t& stride : axis.strides) {
      stride *= size;
    }
    digits.push_back(axis);
  }
  int64_t blocks = 1;
  for (const LoopAxis& digit : digits) {
    blocks *= digit.extent;
  }

  for_each_range(scheduler, blocks, block_rows_ * block_columns_, [&](int64_t first, int64_t end, int) {
    Block block{rows_, columns_, origins, {}};
    std::array<int64_t, kMaxRank + 2> position{};
    int64_t rest = first;
    for (size_t digit = digits.size(); digit-- > 0; rest /= digits[digit].extent) {
      position[digit] = rest % digits[digit].extent;
      advance(block, digits[digit], position[digit]);
    }
    for (int64_t index = first; index < end; ++index) {
      block.rows.extent = std::min(block_rows_, rows_.extent - position[digits.size() - 2] * block_rows_);
      block.columns.extent = std::min(block_columns_, columns_.extent - position[digits.size() - 1] * block_columns_);
      function(block);
      for (size_t digit = digits.size(); digit-- > 0;) {
        if (position[digit] + 1 < digits[digit].extent) {
          ++position[digit];
          advance(block, digits[digit], 1);
          break;
        }
        if (position[digit] != 0) {
          advance(block, digits[digit], -std::exchange(position[digit], 0));
        }
      }
    }
  });
}

Strides broadcast_strides(const Shape& shape, Strides strides) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    strides[axis] = shape[axis] == 1 ? 0 : strides[axis];
  }
  return strides;
}

StridedLoop loop_over(const QueueDescriptor& queue) {
  PerAxis<Strides, kMaxOperands> operands{queue.outputs.front()->strides()};
  for (const ITensorHandle* input : queue.inputs) {
    operands.push_back(broadcast_strides(input->shape(), input->strides()));
  }
  return {queue.outputs.front()->shape(), operands};
}

StridedLoop loop_over(const TransposeQueueDescriptor& queue) {
  const std::array operands{queue.outputs.front()->strides(),
                            queue.parameters.dim_mappings.apply(queue.inputs.front()->strides())};
  return {queue.outputs.front()->shape(), operands, StridedLoop::Order::Transposing};
}

StridedLoop loop_over(const QueueOf<LookupDescriptor>& queue) {
  return {queue.outputs.front()->shape(),
          std::array{queue.outputs.front()->strides(), queue.inputs.front()->strides()}};
}

PerOperand<const void*> origins_of(const QueueDescriptor& queue) {
  PerOperand<const void*> origins{queue.outputs.front()->map_for_writing()};
  std::transform(queue.inputs.begin(), queue.inputs.end(), origins.begin() + 1, std::mem_fn(&ITensorHandle::map));
  return origins;
}

}  // namespace tercel::cpu
