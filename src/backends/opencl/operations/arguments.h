#pragma once

// Makes the structs of kernels/parameters.h.

#include <initializer_list>
#include <optional>

#include "backends/opencl/launch_plan.h"
#include "graph/definitions/window.h"

namespace tercel::opencl {

Divisor divisor(int64_t value);

/// One axis of a shape, with each operand's stride along it.
struct IndexerAxis {
  int64_t extent;
  std::array<int64_t, kMaxOperands> strides;
};

/// The axes, innermost first. Those of extent 1 are dropped, and neighbours that are contiguous in every operand are
/// merged, so that a kernel divides as seldom as it can.
PerAxis<IndexerAxis> coalesce_axes(const Shape& shape, std::initializer_list<Strides> operands);

Indexer make_indexer(const PerAxis<IndexerAxis>& axes, int lanes = 1);

inline Indexer make_indexer(const Shape& shape, std::initializer_list<Strides> operands, int lanes = 1) {
  return make_indexer(coalesce_axes(shape, operands), lanes);
}

/// The work items that cover an indexer.
Range items_of(const Indexer& indexer);

/// One work item adds no more elements than this in a row, since a longer float32 sum would drift.
constexpr int64_t kMaxSerialSum = 1024;

/// Shares `count` reductions out in work groups of `group_size`, with at least `wanted_items` to each if that fits.
Segments segments_of(int group_size, int64_t count, int64_t length, int64_t wanted_items, bool is_contiguous);

/// The strides, with 0 along each axis of extent 1.
Strides broadcast_strides(const Operand& operand);

/// The variant for `type` of a program that includes numbers.cl. Declines a type that it has no variant for.
ProgramName program_for(std::string_view file, DataType type, bool all_functions = false);

/// The variant of a program of float reductions that uses the device's subgroups, if it has any (kernels/subgroups.cl).
ProgramName with_shuffles(const Device& device, ProgramName program);

/// Whether functions.cl has the function only with ALL_FUNCTIONS.
bool needs_all_functions(UnaryOperation operation);
bool needs_all_functions(BinaryOperation operation);

Function function_of(const ElementwiseUnaryDescriptor& unary);

/// A Clamp's bound, within the type.
int64_t integer_bound(float bound, DataType type);

/// A mask of the outcomes that make a comparison true. From the lowest bit: less, equal, greater, unordered.
int outcomes_of(ComparisonOperation operation);

// The parameters of quantized arithmetic. Kernels on floats take them too, and ignore them.
Coding coding_of(DataType type, const std::optional<IntegerArithmetic>& arithmetic, size_t input = 0);
OutputRange output_range(const std::optional<IntegerArithmetic>& arithmetic);
Multiplier multiplier_of(double multiplier);

SlidingWindow sliding_window_of(const WindowGeometry& geometry, bool is_transposed = false);

}  // namespace tercel::opencl
