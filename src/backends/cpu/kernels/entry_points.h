#pragma once

// What each file of kernels gives to its set's table, and to the other files.

#include "backends/cpu/kernels/convolution/winograd.h"
#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/kernels/products/integer_layers.h"
#include "backends/cpu/kernels/products/product_kernel.h"
#include "backends/cpu/simd/simd.h"

// An extension that compiles only product kernels borrows the epilogue of the set that it extends.
#ifdef TERCEL_FLOAT_SET
namespace tercel::cpu::TERCEL_FLOAT_SET {
void apply_epilogue(int64_t rows, int64_t columns, Rows<float> sums, const FloatEpilogue<float>& epilogue);
}
#endif

namespace tercel::cpu::TERCEL_SET {

/// Only AVX2 has it, since nearly every processor with AVX-512 has VNNI.
constexpr bool kHasCentredByteProduct = kLanes == kAvx2Tiles.lanes;

extern const UnaryKernels<Real> kUnary;
extern const BinaryKernels<Real> kBinary;
extern const TypedKernelTable kTypedKernels;
extern const RealKernels<Real> kReals;
extern const CastKernels kCast;
extern const StatisticKernels<float> kStatistics;
extern const ReduceKernels kReduce;
extern const ArgExtremeKernels kArgExtreme;
extern const FftKernels kFft;
extern const TypedProductKernels kTypedProducts;
extern const AttentionKernels<Real> kAttention;
extern const QuantizedKernelTable kQuantizedKernels;
extern const IntegerLayerKernels kIntegerLayers;
extern const ProductKernel kFloatProduct;
extern const ProductKernel kShortProduct;
extern const ProductKernel kSmallByteProduct;
extern const ProductKernel kCentredByteProduct;
extern const CompressedKernel kCompressedFloatProducts[];
extern const CompressedKernel kCompressedPairProducts[];
extern const CompressedSteps kCompressedSteps;
extern const RealWinogradKernels<Real> kWinograd[2];
extern const IntegerWinogradKernels kIntegerWinograd[2];
extern const Kernels kKernels;

#ifdef TERCEL_FLOAT_SET
using TERCEL_FLOAT_SET::apply_epilogue;
#else
void apply_epilogue(int64_t rows, int64_t columns, Rows<Real> sums, const FloatEpilogue<Real>& epilogue);
#endif
DepthwiseKernel<Real> find_depthwise(int64_t width, int64_t stride);
DepthwiseKernel<float> find_narrow_groups(int64_t width, int64_t stride);
void convolve_planes(const PlanarArgs& args);
IntegerDepthwiseKernel find_integer_depthwise(int64_t width, int64_t stride);
IntegerDepthwiseKernel find_byte_depthwise(int64_t width, int64_t stride, int terms);
void wide_depthwise(const WideDepthwiseArgs& args);
void dot_rows(const VectorProductArgs& args);
void weigh_rows(const VectorProductArgs& args);
void weigh_byte_rows(const ByteVectorProductArgs& args);
void lstm_cell(const LstmCellArgs& args);
void blend(const BlendArgs<Real>& args);
void max_of_pixels(const ReduceArgs& args);
void transpose(int64_t rows, int64_t columns, Rows<const Real> input, Rows<Real> output);
void transpose_bytes(int64_t rows, int64_t columns, Rows<const uint8_t> input, Rows<uint8_t> output);

template <typename T>
T* row_of(Rows<T> rows, int64_t row) {
  return rows.data + row * rows.stride;
}

template <typename T, typename Void>
Rows<T> typed(Rows<Void> rows) {
  return {static_cast<T*>(rows.data), rows.stride};
}

/// The rows from this position on. Absent rows stay absent.
template <typename T>
Rows<T> from(Rows<T> rows, int64_t row, int64_t column) {
  return {rows.data != nullptr ? row_of(rows, row) + column : nullptr, rows.stride};
}

}  // namespace tercel::cpu::TERCEL_SET
