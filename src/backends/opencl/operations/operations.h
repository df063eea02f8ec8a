#pragma once

// Each `describe` writes the recipe of one operation, or throws `unsupported` with the reason that it has none.

#include "backends/opencl/recipe.h"

namespace tercel::opencl {

void describe(Recipe& recipe, const ElementwiseUnaryDescriptor& unary);
void describe(Recipe& recipe, const ElementwiseBinaryDescriptor& binary);
void describe(Recipe& recipe, const ComparisonDescriptor& comparison);
void describe(Recipe& recipe, const SelectDescriptor& select);
void describe(Recipe& recipe, const CastDescriptor& cast);
void describe(Recipe& recipe, const QuantizeDescriptor& quantize);
void describe(Recipe& recipe, const DequantizeDescriptor& dequantize);
void describe(Recipe& recipe, const LookupDescriptor& lookup);
void describe(Recipe& recipe, const CopyDescriptor& copy);
void describe(Recipe& recipe, const ReshapeDescriptor& reshape);
void describe(Recipe& recipe, const TransposeDescriptor& transpose);
void describe(Recipe& recipe, const SliceDescriptor& slice);
void describe(Recipe& recipe, const BroadcastDescriptor& broadcast);
void describe(Recipe& recipe, const SplitDescriptor& split);
void describe(Recipe& recipe, const ConcatDescriptor& concat);
void describe(Recipe& recipe, const PadDescriptor& pad);
void describe(Recipe& recipe, const GatherDescriptor& gather);
void describe(Recipe& recipe, const GatherElementsDescriptor& gather);
void describe(Recipe& recipe, const GatherNdDescriptor& gather);
void describe(Recipe& recipe, const ConvolutionDescriptor& convolution);
void describe(Recipe& recipe, const TransposeConvolutionDescriptor& convolution);
void describe(Recipe& recipe, const MatMulDescriptor& matmul);
void describe(Recipe& recipe, const AttentionDescriptor& attention);
void describe(Recipe& recipe, const PoolingDescriptor& pooling);
void describe(Recipe& recipe, const RoiPoolingDescriptor& pooling);
void describe(Recipe& recipe, const ResizeDescriptor& resize);
void describe(Recipe& recipe, const ReduceDescriptor& reduce);
void describe(Recipe& recipe, const ArgReduceDescriptor& reduce);
void describe(Recipe& recipe, const CumulativeDescriptor& cumulative);
void describe(Recipe& recipe, const SoftmaxDescriptor& softmax);
void describe(Recipe& recipe, const NormalizeDescriptor& normalize);
void describe(Recipe& recipe, const ChainDescriptor& chain);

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
