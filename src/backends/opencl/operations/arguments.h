#pragma once

// Makes the structs of kernels/parameters.h.

#include <initializer_list>
#include <optional>

#include "backends/opencl/recipe.h"
#include "graph/definitions/window.h"

namespace tercel::opencl {

Divisor divisor(int64_t value);

/// One axis of a shape, with each operand's stride along it.
struct WalkAxis {
  int64_t extent;
  std::array<int64_t, kMaxOperands> strides;
};

/// Innermost first, with those of extent 1 left out, and those that follow on from each other in every operand joined.
PerAxis<WalkAxis> joined_axes(const Shape& shape, std::initializer_list<Strides> operands);

Walk walk_over(const PerAxis<WalkAxis>& axes, int lanes = 1);

inline Walk walk_over(const Shape& shape, std::initializer_list<Strides> operands, int lanes = 1) {
  return walk_over(joined_axes(shape, operands), lanes);
}

/// The work items of a walk.
Range items_of(const Walk& walk);

/// With 0 along each axis of extent 1.
Strides broadcast_strides(const Operand& operand);

/// A program that includes numbers.cl. Declines a type that it has no variant for.
ProgramName program_for(std::string_view file, DataType type, bool all_functions = false);

/// Whether functions.cl has the function only with ALL_FUNCTIONS.
bool is_rare(UnaryOperation operation);

Function function_of(const ElementwiseUnaryDescriptor& unary);

// These serve floats too, whose kernels ignore them.
Coding coding_of(DataType type, const std::optional<IntegerArithmetic>& arithmetic, size_t input = 0);
OutputRange output_range(const std::optional<IntegerArithmetic>& arithmetic);
Multiplier multiplier_of(double multiplier);

Sliding sliding_of(const WindowGeometry& geometry, bool is_transposed = false);

}  // namespace tercel::opencl
