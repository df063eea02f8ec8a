#pragma once

// The OpenCL function library: one class for each operation that the "opencl" backend runs. Link Tercel::opencl.

#include "tercel/cl/function.h"

namespace tercel {

// Elementwise.
class CLElementwiseUnaryLayer final : public ICLSimpleFunction,
                                      public CLOperation<CLElementwiseUnaryLayer, ElementwiseUnaryDescriptor> {};
class CLElementwiseBinaryLayer final : public ICLSimpleFunction,
                                       public CLOperation<CLElementwiseBinaryLayer, ElementwiseBinaryDescriptor> {};
class CLComparison final : public ICLSimpleFunction, public CLOperation<CLComparison, ComparisonDescriptor> {};
class CLSelect final : public ICLSimpleFunction, public CLOperation<CLSelect, SelectDescriptor> {};
class CLCast final : public ICLSimpleFunction, public CLOperation<CLCast, CastDescriptor> {};
class CLQuantizationLayer final : public ICLSimpleFunction,
                                  public CLOperation<CLQuantizationLayer, QuantizeDescriptor> {};
class CLDequantizationLayer final : public ICLSimpleFunction,
                                    public CLOperation<CLDequantizationLayer, DequantizeDescriptor> {};
class CLLookupLayer final : public ICLSimpleFunction, public CLOperation<CLLookupLayer, LookupDescriptor> {};

// Data movement.
class CLCopy final : public ICLSimpleFunction, public CLOperation<CLCopy, CopyDescriptor> {};
class CLReshapeLayer final : public ICLSimpleFunction, public CLOperation<CLReshapeLayer, ReshapeDescriptor> {};
class CLTranspose final : public ICLSimpleFunction, public CLOperation<CLTranspose, TransposeDescriptor> {};
class CLStridedSlice final : public ICLSimpleFunction, public CLOperation<CLStridedSlice, SliceDescriptor> {};
class CLBroadcast final : public ICLSimpleFunction, public CLOperation<CLBroadcast, BroadcastDescriptor> {};
class CLPadLayer final : public ICLSimpleFunction, public CLOperation<CLPadLayer, PadDescriptor> {};
class CLGather final : public ICLSimpleFunction, public CLOperation<CLGather, GatherDescriptor> {};
class CLGatherElements final : public ICLSimpleFunction,
                               public CLOperation<CLGatherElements, GatherElementsDescriptor> {};
class CLGatherNd final : public ICLSimpleFunction, public CLOperation<CLGatherNd, GatherNdDescriptor> {};
class CLSplit final : public ICLCompositeFunction, public CLOperation<CLSplit, SplitDescriptor> {};
class CLConcatenateLayer final : public ICLCompositeFunction,
                                 public CLOperation<CLConcatenateLayer, ConcatDescriptor> {};

// Layers. A convolution may be grouped or depthwise, in one to three dimensions.
class CLConvolutionLayer final : public ICLCompositeFunction,
                                 public CLOperation<CLConvolutionLayer, ConvolutionDescriptor> {};
class CLDeconvolutionLayer final : public ICLCompositeFunction,
                                   public CLOperation<CLDeconvolutionLayer, TransposeConvolutionDescriptor> {};
class CLMatMul final : public ICLCompositeFunction, public CLOperation<CLMatMul, MatMulDescriptor> {};
class CLAttentionLayer final : public ICLCompositeFunction,
                               public CLOperation<CLAttentionLayer, AttentionDescriptor> {};
class CLPoolingLayer final : public ICLSimpleFunction, public CLOperation<CLPoolingLayer, PoolingDescriptor> {};
class CLROIPoolingLayer final : public ICLSimpleFunction,
                                public CLOperation<CLROIPoolingLayer, RoiPoolingDescriptor> {};
class CLScale final : public ICLSimpleFunction, public CLOperation<CLScale, ResizeDescriptor> {};

// Reductions.
class CLReductionOperation final : public ICLSimpleFunction,
                                   public CLOperation<CLReductionOperation, ReduceDescriptor> {};
class CLArgMinMaxLayer final : public ICLSimpleFunction, public CLOperation<CLArgMinMaxLayer, ArgReduceDescriptor> {};
class CLCumulative final : public ICLSimpleFunction, public CLOperation<CLCumulative, CumulativeDescriptor> {};
class CLSoftmaxLayer final : public ICLSimpleFunction, public CLOperation<CLSoftmaxLayer, SoftmaxDescriptor> {};
class CLMeanStdDevNormalizationLayer final : public ICLSimpleFunction,
                                             public CLOperation<CLMeanStdDevNormalizationLayer, NormalizeDescriptor> {};

}  // namespace tercel
