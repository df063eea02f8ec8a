#pragma once

// An elementwise program: several elementwise operations in one pass over memory, as in NumExpr.
//
// One after another, the operations of `a * sigmoid(a) + b` would each read and write whole tensors. A program takes a
// strip of a few KiB through all of them, and keeps the values in between in temporaries, which stay in
// the first-level cache. No code is generated: each step calls the kernel that its operation has when it is alone, and
// so gives the same bits.
//
// As in a StridedLoop, the axes that are contiguous in every tensor are merged, and the last two of the rest are the
// rows and columns of the kernels' blocks.

#include <optional>
#include <span>
#include <vector>

#include "backends/cpu/workloads/partial_workloads.h"
#include "backends/cpu/workloads/strided_loop.h"

namespace tercel::cpu {

/// One of the program's tensors, or one of its temporaries.
struct ProgramOperand {
  size_t index = 0;
  bool is_temporary = false;
};

struct ProgramStep {
  BlockFunction function;
  PerAxis<ProgramOperand, kMaxOperands> operands;  ///< The output comes first.
};

struct Program {
  std::vector<ProgramStep> steps;
  size_t temporaries = 0;
  size_t widest_temporary = 1;  ///< In bytes of an element.
};

/// A tensor's first element is `offset` elements after `origin`. That may be negative, for a buffer that holds only the
/// part that is asked for.
struct TensorPlace {
  const void* origin;
  int64_t offset;
};

/// A program on tensors with known strides. Its calls may overlap, on parts that do not.
class ProgramLoop {
 public:
  /// What the callers rely on.
  enum class Order : uint8_t {
    Any,       ///< The ranges only have to cover each element once.
    RowMajor,  ///< The ranges count in that order.
    Channels,  ///< That, and the columns of `run_tile` are the last axis.
  };

  /// The strides are 0 along the axes that a tensor is broadcast along.
  ProgramLoop(const Program& program, const Shape& shape, std::span<const Strides> tensors, Order order);

  /// A task's share of the elements: whole rows, if it can be.
  int64_t task_elements() const;

  /// For `count` elements from `first` on.
  void run_range(std::span<const TensorPlace> places, int64_t first, int64_t count) const;

  void run_tile(std::span<const TensorPlace> places, const OutputTile& tile) const;

 private:
  void run_strip(std::span<const TensorPlace> places, const Shape& position, int64_t rows, int64_t columns,
                 std::byte* temporaries) const;

  const Program& program_;
  Shape extents_;                 // Of the merged axes, from the innermost. There are at least two.
  std::vector<Strides> strides_;  // Along those, for each tensor.
  int64_t strip_elements_;
};

}  // namespace tercel::cpu
