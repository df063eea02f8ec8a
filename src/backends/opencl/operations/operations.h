#pragma once

namespace tercel::opencl {

/// Writes the recipe of one operation, or throws `unsupported` with the reason that it has none. Each operation
/// specialises it in its family's file. One that does not, and that recipe.cpp does not list as having no kernel, fails
/// to link.
template <typename D>
void describe(Recipe& recipe, const D& descriptor);

/// Whether to ask for the chain of two nodes that have their offers.
bool is_worth_fusing(const Device& device, const Graph& graph, const Node& first, const Node& second);

// Steps that several operations have.

/// A copy between two layouts of one shape, through tiles if it turns rows into columns.
void add_copy(Recipe& recipe, const Shape& shape, const Operand& y, const Strides& y_strides, const Operand& x,
              const Strides& x_strides);

/// Converts the input, read with these strides, to the output's type.
void add_cast(Recipe& recipe, const Strides& x_strides);

/// For each axis of the output, the input's position for each of the output's, or -1 for the one element of `fill`.
void add_remap(Recipe& recipe, const std::vector<std::vector<int64_t>>& sources, const Operand& fill);

/// A Slice whose starts are its second input.
void add_moving_slice(Recipe& recipe, const SliceDescriptor& slice, const Strides& steps);

}  // namespace tercel::opencl
