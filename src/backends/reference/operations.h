#pragma once

#include <cstdint>

#include "tercel/sdk/queue_descriptors.h"

namespace tercel::reference {

// Each `compute` takes dense handles that have been validated, with at least one output that is not empty.

// elementwise.cpp
void compute(const ElementwiseUnaryQueueDescriptor& queue);
void compute(const ElementwiseBinaryQueueDescriptor& queue);
void compute(const ComparisonQueueDescriptor& queue);
void compute(const SelectQueueDescriptor& queue);
void compute(const CastQueueDescriptor& queue);

/// Unary on one float.
double apply_unary(const ElementwiseUnaryDescriptor& function, double x);

/// Finishes a convolution or matrix product whose output holds the sums. It rounds as the separate operations would,
/// so fusing them changes no bit.
void apply_epilogue(const Epilogue& epilogue, const QueueDescriptor& queue);

// movement.cpp
void compute(const CopyQueueDescriptor& queue);
void compute(const ReshapeQueueDescriptor& queue);
void compute(const BitCastQueueDescriptor& queue);
void compute(const TransposeQueueDescriptor& queue);
void compute(const SliceQueueDescriptor& queue);
void compute(const SplitQueueDescriptor& queue);
void compute(const ConcatQueueDescriptor& queue);
void compute(const BroadcastQueueDescriptor& queue);
void compute(const PadQueueDescriptor& queue);

// indexing.cpp
void compute(const GatherQueueDescriptor& queue);
void compute(const GatherElementsQueueDescriptor& queue);
void compute(const GatherNdQueueDescriptor& queue);
void compute(const ScatterElementsQueueDescriptor& queue);
void compute(const ScatterNdQueueDescriptor& queue);
void compute(const NonZeroQueueDescriptor& queue);
void compute(const UniqueQueueDescriptor& queue);

// layers.cpp
void compute(const ConvolutionQueueDescriptor& queue);
void compute(const TransposeConvolutionQueueDescriptor& queue);
void compute(const MatMulQueueDescriptor& queue);
void compute(const PoolingQueueDescriptor& queue);

// attention.cpp
void compute(const AttentionQueueDescriptor& queue);

// recurrent.cpp
void compute(const LstmQueueDescriptor& queue);
void compute(const GruQueueDescriptor& queue);

// fft.cpp
void compute(const FftQueueDescriptor& queue);

// random.cpp
void compute(const RandomQueueDescriptor& queue);

// sampling.cpp
void compute(const ResizeQueueDescriptor& queue);
void compute(const GridSampleQueueDescriptor& queue);

// detection.cpp
void compute(const RoiPoolingQueueDescriptor& queue);
void compute(const RoiAlignQueueDescriptor& queue);
void compute(const NonMaxSuppressionQueueDescriptor& queue);

// quantization.cpp
void compute(const QuantizeQueueDescriptor& queue);
void compute(const DequantizeQueueDescriptor& queue);
void compute(const LookupQueueDescriptor& queue);

// reduction.cpp
void compute(const ReduceQueueDescriptor& queue);
void compute(const ArgReduceQueueDescriptor& queue);
void compute(const CumulativeQueueDescriptor& queue);
void compute(const TopKQueueDescriptor& queue);
void compute(const SoftmaxQueueDescriptor& queue);
void compute(const NormalizeQueueDescriptor& queue);

}  // namespace tercel::reference
