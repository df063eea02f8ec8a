#pragma once

// The N-dimensional loop of the elementwise operations and transposes, like NumPy's iterator or PyTorch's
// TensorIterator. Kernels handle only a 2-D block with a row stride, while tensors have any rank, may be broadcast
// (stride 0), and may be views of wider ones.
//
// The loop drops axes of extent 1, and merges neighbouring axes that are contiguous in every operand. Two of the
// remaining axes become the rows and columns of the blocks, and the others are outer loops. Blocks are limited to the
// size of a task, and shared among the threads.
//
// For example, [8,56,56,64] + [1,1,1,64] has the strides (200704,3584,64,1) and (0,0,0,1). The first three axes merge,
// which leaves 25088 rows of 64 columns, with a row stride of 0 for the second input. That is 98 blocks of 256 rows.

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>

#include "backends/cpu/kernels/kernels.h"
#include "tercel/sdk/scheduler.h"
#include "tercel/sdk/tensor_info.h"

namespace tercel::cpu {

/// The output comes first, then the inputs.
constexpr size_t kMaxOperands = 4;

template <typename T>
using PerOperand = std::array<T, kMaxOperands>;

/// Along one axis, each operand's stride.
struct LoopAxis {
  int64_t extent = 1;
  PerOperand<int64_t> strides = {};
};

/// The 2-D tile that one call of a kernel covers. Operand i's tile starts `offsets[i]` elements after `origins[i]`.
struct Block {
  LoopAxis rows;
  LoopAxis columns;
  PerOperand<const void*> origins;
  PerOperand<int64_t> offsets;

  template <typename T>
  Rows<const T> input(size_t index) const {
    return {static_cast<const T*>(origins[index + 1]) + offsets[index + 1], rows.strides[index + 1]};
  }

  template <typename T>
  Rows<T> output() const {
    return {static_cast<T*>(const_cast<void*>(origins[0])) + offsets[0], rows.strides[0]};
  }

  /// For elements whose type is known only at run time.
  const std::byte* row_bytes(size_t operand, int64_t row, size_t element_size) const {
    return static_cast<const std::byte*>(origins[operand]) +
           (offsets[operand] + row * rows.strides[operand]) * element_size;
  }

  Rows<const void> untyped_input(size_t index, size_t element_size) const {
    return {row_bytes(index + 1, 0, element_size), rows.strides[index + 1]};
  }

  Rows<void> untyped_output(size_t element_size) const {
    return {const_cast<std::byte*>(row_bytes(0, 0, element_size)), rows.strides[0]};
  }

  /// An input's column stride: 0 if it is broadcast along the row.
  int64_t step(size_t index) const { return columns.strides[index + 1]; }
};

using BlockFunction = std::function<void(const Block&)>;

/// Wraps a binary function, to be faster where one input is a short row that is broadcast, such as an image's three
/// channel means. Such rows would not fill a vector, so the row is tiled 64 times, and 64 rows are passed as one.
BlockFunction joining_short_rows(BlockFunction function, size_t element_size);

/// Neighbouring axes of a shape that are contiguous in every operand.
struct MergedAxis {
  int64_t extent;
  size_t innermost;  ///< The axis whose strides it has.
};

/// Of the first `rank` axes, outermost first. Those of extent 1 are dropped.
PerAxis<MergedAxis> merge_axes(const Shape& shape, size_t rank, std::span<const Strides> operands);

/// Which of the axes, none of which is the columns, makes the rows of an elementwise block. That is the innermost,
/// unless the blocks would then be so small that calling a kernel would cost more than running it.
size_t choose_rows(std::span<const MergedAxis> axes, int64_t columns);

/// Visits the elements of a shape in blocks, which are as large as the operands' strides and a task's size allow.
class StridedLoop {
 public:
  enum class Order : uint8_t {
    Elementwise,  ///< The column stride is 1 in the output, and 1 or 0 (broadcast) in each input.
    Transposing,  ///< The columns are the output's innermost axis; the rows, the input's least stride.
  };

  StridedLoop(const Shape& shape, std::span<const Strides> operands, Order order = Order::Elementwise);

  void run(IScheduler& scheduler, const PerOperand<const void*>& origins, const BlockFunction& function) const;

 private:
  PerAxis<LoopAxis> outer_axes_;
  LoopAxis rows_;
  LoopAxis columns_;
  int64_t block_rows_;
  int64_t block_columns_;
};

/// Sets the stride of each axis of extent 1 to 0, which broadcasts the tensor along it.
Strides broadcast_strides(const Shape& shape, Strides strides);

}  // namespace tercel::cpu
