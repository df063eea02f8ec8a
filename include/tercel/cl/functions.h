#pragma once

// The OpenCL function library: the operations that the "opencl" backend runs, for use without a graph. Link
// Tercel::opencl.

#include "tercel/cl/function.h"

namespace tercel {

/// The function of any operation. `validate` says whether the backend has kernels for it.
template <typename D>
class CLFunction final : public ICLCompositeFunction, public CLOperation<CLFunction<D>, D> {};

class CLROIPoolingLayer final : public ICLSimpleFunction,
                                public CLOperation<CLROIPoolingLayer, RoiPoolingDescriptor> {};
class CLTranspose final : public ICLSimpleFunction, public CLOperation<CLTranspose, TransposeDescriptor> {};

// The Compute Library's names for the others. A convolution may be grouped or depthwise, in one to three dimensions.
using CLArgMinMaxLayer = CLFunction<ArgReduceDescriptor>;
using CLCast = CLFunction<CastDescriptor>;
using CLComparison = CLFunction<ComparisonDescriptor>;
using CLConcatenateLayer = CLFunction<ConcatDescriptor>;
using CLConvolutionLayer = CLFunction<ConvolutionDescriptor>;
using CLCopy = CLFunction<CopyDescriptor>;
using CLDeconvolutionLayer = CLFunction<TransposeConvolutionDescriptor>;
using CLDequantizationLayer = CLFunction<DequantizeDescriptor>;
using CLElementwiseBinaryLayer = CLFunction<ElementwiseBinaryDescriptor>;
using CLElementwiseUnaryLayer = CLFunction<ElementwiseUnaryDescriptor>;
using CLGather = CLFunction<GatherDescriptor>;
using CLMatMul = CLFunction<MatMulDescriptor>;
using CLMeanStdDevNormalizationLayer = CLFunction<NormalizeDescriptor>;
using CLPadLayer = CLFunction<PadDescriptor>;
using CLPoolingLayer = CLFunction<PoolingDescriptor>;
using CLQuantizationLayer = CLFunction<QuantizeDescriptor>;
using CLReductionOperation = CLFunction<ReduceDescriptor>;
using CLReshapeLayer = CLFunction<ReshapeDescriptor>;
using CLScale = CLFunction<ResizeDescriptor>;
using CLSelect = CLFunction<SelectDescriptor>;
using CLSoftmaxLayer = CLFunction<SoftmaxDescriptor>;
using CLSplit = CLFunction<SplitDescriptor>;
using CLStridedSlice = CLFunction<SliceDescriptor>;

}  // namespace tercel
