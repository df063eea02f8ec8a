#pragma once

// What workloads see of the kernels. The files in this folder are compiled once for each instruction set, so they
// share only plain data with the rest of the library: of an inline function or a standard library template, the linker
// could keep the AVX-512 copy for everyone.
//
// Strides count elements. Unless its arguments say otherwise, a kernel touches no memory outside the rows that it is
// given, nor between them.

#include <cstdint>

#include "backends/cpu/simd/tiles.h"

namespace tercel::cpu {

template <typename T>
struct Rows {
  T* data;
  int64_t stride;
};

/// The integers that a quantized operation may give.
struct OutputRange {
  int32_t zero_point;
  int32_t min;
  int32_t max;
};

/// The output may be the input.
template <typename T>
struct UnaryArgs {
  int64_t rows;
  int64_t columns;
  Rows<const T> input;
  Rows<T> output;
  float alpha;
  float beta;
};

template <typename T>
using UnaryKernel = void (*)(const UnaryArgs<T>&);

template <typename T>
struct UnaryKernels {
  UnaryKernel<T> identity, abs, neg, sign, clamp, ceil, floor, round, reciprocal, square, cube, sqrt, rsqrt, exp, log,
      erf, tanh, leaky_relu, elu, sigmoid, hard_sigmoid, silu, hard_swish, gelu, gelu_tanh, softplus, mish;
  UnaryKernel<T> sin, cos, tan, asin, acos, atan, sinh, cosh, asinh, acosh, atanh;
};

/// One step of the usual LSTM, with sigmoid gates, tanh elsewhere, and nothing optional. Each of its two terms has the
/// input, forget, candidate and output gates' `units` sums in turn.
struct LstmCellArgs {
  int64_t units;
  const float* terms[2];
  float* cell;
  float* hidden;
};

/// Which operand has one value for a whole row.
enum class Repeated : uint8_t { Neither, A, B };

/// The output may be an operand that is not repeated.
template <typename T>
struct BinaryArgs {
  int64_t rows;
  int64_t columns;
  Rows<const T> a;
  Rows<const T> b;
  Rows<T> output;
  Repeated repeated;
};

template <typename T>
using BinaryKernel = void (*)(const BinaryArgs<T>&);

template <typename T>
struct BinaryKernels {
  BinaryKernel<T> add, sub, mul, div, max, min, prelu;
};

using CastKernel = void (*)(const void* input, void* output, int64_t count);

struct CastKernels {
  CastKernel half_to_float, float_to_half;
};

struct Activation {
  UnaryKernel<float> kernel;
  float alpha;
  float beta;
  bool is_clamp;  ///< To [alpha, beta]. A microkernel does that in its registers, and does not call `kernel`.
  bool before_residual;
  UnaryKernel<Half> half_kernel = nullptr;  ///< The same function, in a set that has float16 kernels.
};

/// The epilogue of a convolution or matrix product: output = activation(sums + bias + residual), unless the activation
/// comes before the residual. The bias and the residual may be null.
template <typename T>
struct FloatEpilogue {
  const T* bias;
  Rows<const T> residual;
  Rows<T> output;
  Activation activation;
};

/// An indirection buffer: a layer's input as a table of pointers to pixels, so that kernels know nothing of strides,
/// dilation or padding. A row of the table is a segment. It stands for one tap of the window, or for one line of taps,
/// and is multiplied by that tap's or line's weights.
template <typename T>
struct Segments {
  int64_t count;
  Rows<const T* const> pixels;
  const int64_t* weight_indices;  ///< For each segment, which tap or line that is.
};

/// Output pixel p takes `width` pixels of each segment, from p * stride on; a kernel is found for those two. The
/// table must reach to the end of a last whole tile. The weights are panels of [taps, lanes].
template <typename T>
struct DepthwiseArgs {
  int64_t pixels;
  int64_t channels;
  Segments<T> input;
  const T* weights;
  int64_t taps;
  FloatEpilogue<T> epilogue;
  int64_t width;

  /// For the kernels of narrow groups, a power of 2 up to a vector. Panels are then [group channels, taps, lanes].
  int64_t group_channels;
};

template <typename T>
using DepthwiseKernel = void (*)(const DepthwiseArgs<T>&);

/// output[c][p] = clamp(bias[c] + the sum over k of weights[c][k] * planes[offsets[k] + p]). The positions are rounded
/// up to whole tiles of `gemm_vectors` vectors, which the planes and the output must have room for.
struct PlanarArgs {
  int64_t positions;
  int64_t channels;
  int64_t depth;
  const float* planes;
  const int64_t* offsets;
  const float* weights;
  const float* bias;  ///< Or null.
  float low;
  float high;
  Rows<float> output;
};

/// Each row of the output is the reduction, from `initial`, of a box of input pixels, divided by `divisor`. The
/// kernel knows the two types, and its sums are float32.
struct ReduceArgs {
  int64_t rows;
  int64_t channels;
  Rows<const void> input;  ///< The first pixel of each box.
  int64_t extents[3];
  int64_t strides[3];
  Rows<void> output;
  float initial;
  float divisor;
};
using ReduceKernel = void (*)(const ReduceArgs&);

struct Reducer {
  ReduceKernel pixels;
  ReduceKernel elements;  ///< For one channel, and a box that is `extents[2]` neighbouring elements.
};

/// A reduction of tensors of one type. A long one goes in stages, between which its partial results are float32.
struct StagedReducer {
  Reducer whole;
  Reducer to_floats;
  Reducer from_floats;
};

/// Alpha is epsilon. The scale and the shift have a value for each column, or are null.
template <typename T>
using NormalizeKernel = void (*)(const UnaryArgs<T>&, const T* scale, const T* shift);

/// Whatever the tensors' type, these compute in float32.
template <typename T>
struct StatisticKernels {
  StagedReducer sum, sum_of_squares, max, min;

  // Along each row.
  UnaryKernel<T> softmax, log_softmax;
  NormalizeKernel<T> normalize, rms_normalize;
};

/// The widest strip of a scan. Its totals are doubles, and stay in the first-level cache.
constexpr int64_t kScanColumns = 512;

/// Running totals down each column. The strides may be negative, and the output may be the input.
struct ScanArgs {
  int64_t rows;
  int64_t columns;
  Rows<const float> input;
  Rows<float> output;
  bool exclusive;
};
using ScanKernel = void (*)(const ScanArgs&);

/// Those that only float32 has.
struct ReduceKernels {
  // For a log-softmax along any other axis. A sum of exponentials becomes its logarithm, which near 0 is taken from the
  // sum of the terms below 1.
  UnaryKernel<float> keep_below_one;
  void (*log_of_denominators)(float* sums, const float* sums_below_one, int64_t count);

  ScanKernel running_sum, running_product;
};

/// Finds the position of the largest or the least value in each line. A NaN is both.
struct ArgExtremeArgs {
  int64_t lines;
  int64_t extent;  ///< It fits int32.
  const void* input;
  int64_t line_stride;
  int64_t step;
  bool largest;
  bool last_of_equals;
  int64_t* positions;
};
using ArgExtremeKernel = void (*)(const ArgExtremeArgs&);

struct ArgExtremeKernels {
  ArgExtremeKernel float32, float16, int8, uint8, int16, uint16, int32;
};

/// A few vectors of `depth` values times a matrix that is not packed, for `count` outputs each.
struct VectorProductArgs {
  int64_t depth;
  int64_t count;
  int64_t vector_count;
  const float* vectors;
  Rows<const float> matrix;
  Rows<float> output;
};
using VectorProductKernel = void (*)(const VectorProductArgs&);

/// Each row of the output is a weighted sum of `taps` runs of the input.
template <typename T>
struct BlendArgs {
  int64_t rows;
  int64_t columns;
  int64_t taps;
  const T* input;
  const int64_t* offsets;  ///< [rows, taps]
  const float* weights;    ///< [rows, taps]
  Rows<T> output;
};

/// Moves bits, so it serves any type of this size. The rows and columns are the output's.
template <typename T>
using TransposeKernel = void (*)(int64_t rows, int64_t columns, Rows<const T> input, Rows<T> output);

/// A product of dense rows by a matrix with any strides. Integers wrap.
struct TypedProductArgs {
  int64_t rows;
  int64_t columns;
  int64_t depth;
  const void* a;
  const void* b;
  int64_t b_depth_stride;
  int64_t b_column_stride;
  Rows<void> output;
};
using TypedProductKernel = void (*)(const TypedProductArgs&);

/// The most depth and columns of a narrow product, such as points times a transform.
constexpr int kNarrowProductSide = 4;

struct TypedProductKernels {
  TypedProductKernel float64, int32, int64;
  TypedProductKernel narrow_float32;
};

/// A Fourier transform whose length has only small factors.
struct FftPasses {
  int64_t length;
  const int64_t* radices;  ///< Their product is the length.
  const double* roots;     ///< [length, 2]: the powers of the root of unity.
};

/// The Fourier transforms of some signals, in place. Both buffers are aligned to a vector.
struct FftArgs {
  int64_t length;
  FftPasses passes;

  // Null, unless the passes are those of a longer convolution (Bluestein's algorithm).
  const double* chirp;   ///< [length, 2]
  const double* filter;  ///< [the passes' length, 2]

  double scale;
  float* signals;  ///< [length, 2, signals]
  void* scratch;   ///< Four doubles for each signal, and each point of the passes.
};

struct FftKernels {
  void (*of_half_a_vector)(const FftArgs&);
  void (*of_one_signal)(const FftArgs&);

  /// Transforms the signal in the first half of `scratch`, and returns the half in which that ends.
  const double* (*of_doubles)(const FftPasses&, double* scratch);
};

template <typename T>
struct AttentionKernels;
template <typename Element, typename Lane, typename Epilogue>
struct WinogradKernels;

/// The kernels that every set has for float32 tensors, and some for float16. Those compute in float16, on twice the
/// lanes, wherever that is accurate enough; see widened.h for the rest.
template <typename T>
struct RealKernels {
  const UnaryKernels<T>& unary;
  const BinaryKernels<T>& binary;

  /// Applies all of an epilogue but its bias, and keeps the residual's denormals in any mode. It may overwrite the
  /// sums. The output may be the sums, or the residual.
  void (*apply_epilogue)(int64_t rows, int64_t columns, Rows<T> sums, const FloatEpilogue<T>& epilogue);

  /// Null if there is none. A width and a stride of 1 always have one.
  DepthwiseKernel<T> (*find_depthwise)(int64_t width, int64_t stride);

  const WinogradKernels<T, T, FloatEpilogue<T>>* winograd;  ///< For tiles of 2 and of 4.
  void (*blend)(const BlendArgs<T>&);
  TransposeKernel<T> transpose;
  const AttentionKernels<T>& attention;
  const StatisticKernels<T>& statistics;

  /// If not null, it is quicker than `statistics.max.whole.pixels`, since it does not widen.
  ReduceKernel max_of_pixels = nullptr;
};

struct IntegerEpilogue;
struct TypedKernelTable;
struct QuantizedKernelTable;
struct IntegerLayerKernels;
struct ProductKernel;
struct CompressedKernel;
struct CompressedSteps;

constexpr int kMaxProductKernels = 12;
constexpr int kMaxCompressedLists = 4;

struct Kernels {
  const char* name;
  Tiles tiles;
  const RealKernels<float>& floats;
  const TypedKernelTable& typed;
  const CastKernels& cast;
  const ReduceKernels& reduce;
  const ArgExtremeKernels& arg_extreme;
  const QuantizedKernelTable& quantized;
  const IntegerLayerKernels& integer_layers;
  DepthwiseKernel<float> (*find_narrow_groups)(int64_t width, int64_t stride);
  void (*convolve_planes)(const PlanarArgs&);
  const WinogradKernels<uint8_t, int32_t, IntegerEpilogue>* integer_winograd;  ///< For tiles of 2 and of 4.
  TransposeKernel<float> transpose;                                            ///< For any four-byte elements.
  const FftKernels& fft;
  void (*lstm_cell)(const LstmCellArgs&);
  const TypedProductKernels& typed_products;
  VectorProductKernel dot_rows;    ///< The matrix is [count, depth].
  VectorProductKernel weigh_rows;  ///< The matrix is [depth, count].

  /// The matrix product kernels, and then nulls. The set's own come first, and have its `tiles`; those of extensions
  /// follow.
  const ProductKernel* products[kMaxProductKernels];

  /// Lists of the kernels for compressed weights, and then nulls.
  const CompressedKernel* compressed_products[kMaxCompressedLists];
  const CompressedSteps& compressed_steps;

  const RealKernels<Half>* halves = nullptr;  ///< Only with an extension for float16 arithmetic.
};

}  // namespace tercel::cpu
