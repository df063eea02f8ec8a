#include "backends/cpu/workloads/elementwise/program.h"

#include <algorithm>
#include <numeric>

#include "core/float_mode.h"

namespace tercel::cpu {
namespace {

// Long enough to hide a kernel's call, and short enough for a few strips to share the first-level cache.
constexpr int64_t kProgramStripBytes = 6 << 10;
constexpr int64_t kTemporariesBytes = 4 * kProgramStripBytes;

/// Whether each operand's rows follow on from one another, or it is one value, so that they can be one long row.
bool has_joinable_rows(const Block& block, size_t operands) {
  for (size_t operand = 0; operand < operands; ++operand) {
    if (block.rows.strides[operand] != block.columns.strides[operand] * block.columns.extent) {
      return false;
    }
  }
  return true;
}

}  // namespace

ProgramLoop::ProgramLoop(const Program& program, const Shape& shape, std::span<const Strides> tensors, Order order)
    : program_(program), strides_(tensors.size()) {
  const bool keeps_channels = order == Order::Channels && !shape.empty();
  PerAxis<MergedAxis> axes = merge_axes(shape, shape.size() - (keeps_channels ? 1 : 0), tensors);
  if (keeps_channels && shape.back() > 1) {
    axes.push_back({shape.back(), shape.size() - 1});
  }
  // Without an index, it adds an axis of extent 1.
  const auto take = [&](std::optional<size_t> index) {
    extents_.push_back(index ? axes[*index].extent : 1);
    for (size_t tensor = 0; tensor < tensors.size(); ++tensor) {
      strides_[tensor].push_back(index ? tensors[tensor][axes[*index].innermost] : 1);
    }
    if (index) {
      axes.erase(*index);
    }
  };
  // The kernels' columns are contiguous or broadcast. Where no axis is, there is a single column.
  const auto can_be_columns = [&](const Strides& strides) { return strides[axes.back().innermost] <= 1; };
  const bool has_columns =
      keeps_channels ? shape.back() > 1 : !axes.empty() && std::ranges::all_of(tensors, can_be_columns);
  take(has_columns ? std::optional(axes.size() - 1) : std::nullopt);
  if (axes.empty()) {
    take(std::nullopt);
  } else if (order == Order::Any) {
    take(choose_rows(axes, extents_[0]));
  }
  while (!axes.empty()) {
    take(axes.size() - 1);
  }
  const auto widest = static_cast<int64_t>(program.widest_temporary);
  const int64_t strip_bytes =
      std::min(kProgramStripBytes, kTemporariesBytes / std::max<int64_t>(static_cast<int64_t>(program.temporaries), 1));
  // A single step has nothing to keep in the cache.
  strip_elements_ = program.steps.size() == 1 ? INT32_MAX : strip_bytes / widest / 64 * 64;
}

int64_t ProgramLoop::task_elements() const {
  return extents_[0] < cost::kElementsPerTask ? items_per_task(extents_[0]) * extents_[0] : cost::kElementsPerTask;
}

void ProgramLoop::run_range(std::span<const TensorPlace> places, int64_t first, int64_t count) const {
  const int64_t width = extents_[0];
  while (count > 0) {
    const int64_t column = first % width;
    const int64_t columns = std::min(width - column, count);
    const int64_t rows = columns == width ? count / width : 1;
    run_tile(places, {first / width, rows, column, columns});
    first += rows * columns;
    count -= rows * columns;
  }
}

void ProgramLoop::run_tile(std::span<const TensorPlace> places, const OutputTile& tile) const {
  const FloatModeScope as_when_alone(FloatMode::Ieee);  // The layer before it may flush denormals.
  alignas(64) std::byte temporaries[kTemporariesBytes];
  const int64_t strip_rows = std::max<int64_t>(strip_elements_ / tile.columns, 1);
  Shape position(extents_.size(), 0);
  for (int64_t row = tile.first_row, end = row + tile.rows; row < end;) {
    int64_t rest = row;
    for (size_t axis = 1; axis < extents_.size(); rest /= extents_[axis++]) {
      position[axis] = rest % extents_[axis];
    }
    const int64_t rows = std::min({strip_rows, end - row, extents_[1] - position[1]});
    for (int64_t column = 0; column < tile.columns; column += strip_elements_) {
      position[0] = tile.first_column + column;
      run_strip(places, position, rows, std::min(tile.columns - column, strip_elements_), temporaries);
    }
    row += rows;
  }
}

void ProgramLoop::run_strip(std::span<const TensorPlace> places, const Shape& position, int64_t rows, int64_t columns,
                            std::byte* temporaries) const {
  const int64_t temporary_bytes = strip_elements_ * static_cast<int64_t>(program_.widest_temporary);
  for (const ProgramStep& step : program_.steps) {
    Block block{{rows}, {columns}, {}, {}};
    for (size_t at = 0; at < step.operands.size(); ++at) {
      const auto [index, is_temporary] = step.operands[at];
      if (is_temporary) {
        block.origins[at] = temporaries + index * temporary_bytes;
        block.rows.strides[at] = columns;
        block.columns.strides[at] = 1;
        continue;
      }
      const Strides& strides = strides_[index];
      block.origins[at] = places[index].origin;
      block.offsets[at] = std::inner_product(position.begin(), position.end(), strides.begin(), places[index].offset);
      block.rows.strides[at] = strides[1];
      block.columns.strides[at] = strides[0];
    }
    if (rows > 1 && has_joinable_rows(block, step.operands.size())) {
      block.columns.extent *= std::exchange(block.rows.extent, 1);
    }
    step.function(block);
  }
}

}  // namespace tercel::cpu
