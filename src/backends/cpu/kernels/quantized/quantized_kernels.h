#pragma once

// The interface of the quantized (8- and 16-bit) kernels, other than convolution and matrix product. The rules at the
// top of kernels.h hold here too.

#include <cstdint>

#include "backends/cpu/kernels/kernels.h"

namespace tercel::cpu {

/// The parameters that requantize a sum to the output, as `Requantizer` does.
struct Rescale {
  double multiplier;
  float narrow_multiplier;  ///< `multiplier` as a float32, which is what 8-bit inputs use.
  OutputRange range;
};

/// For Quantize and Dequantize.
struct ConversionArgs {
  int64_t rows;
  int64_t columns;
  Rows<const void> input;
  Rows<void> output;
  Rows<const float> scales;
  Rows<const int32_t> zero_points;
  bool per_column;  ///< Otherwise a row has one scale and one zero point.
};
using ConversionKernel = void (*)(const ConversionArgs&);

struct IntegerOperand {
  Rows<const void> values;
  int32_t zero_point;
  float multiplier;  ///< For Add and Sub. Mul uses the one in `rescale`.
};

/// The output may be the same memory as an operand that is not broadcast.
struct IntegerBinaryArgs {
  int64_t rows;
  int64_t columns;
  IntegerOperand a;
  IntegerOperand b;
  bool repeats_b;  ///< b is broadcast: it has one value for a whole row.
  Rows<void> output;
  Rescale rescale;
};
using IntegerBinaryKernel = void (*)(const IntegerBinaryArgs&);

/// Pooling windows, or the reduced axes of a Sum: each row of the output reduces one box of input pixels.
struct Boxes {
  int64_t rows;
  int64_t channels;
  Rows<const void> input;  ///< The first pixel of each box.
  int64_t extents[3];
  int64_t strides[3];
  Rows<void> output;
};
using BoxSumKernel = void (*)(const Boxes&, int32_t zero_point, const Rescale&);

/// The vertical pass of a bilinear resize: the weighted sum of two input lines, each minus the zero point. The sums are
/// int32 for 8-bit integers, and int64 for 16-bit ones.
struct LineBlendArgs {
  int64_t count;
  const void* lines[2];
  int32_t weights[2];
  int32_t zero_point;
  void* sums;
};

/// The horizontal pass: each output pixel (a row here) is the weighted sum of two pixels of those sums, requantized.
struct PixelBlendArgs {
  int64_t rows;
  int64_t columns;
  const void* sums;        ///< Followed by kBlendPadding bytes that may be read.
  const int64_t* offsets;  ///< [rows, 2]
  const float* weights;    ///< [rows, 2], whole numbers.
  Rows<void> output;
  Rescale rescale;
};
constexpr int64_t kBlendPadding = 64;

/// Along lines of `count` elements that are `stride` apart. The output may be the input.
struct IntegerSoftmaxArgs {
  int64_t lines;  ///< They follow one another if the stride is 1, and otherwise each starts one element further on.
  int64_t count;
  int64_t stride;
  const void* input;
  void* output;
  const int32_t* table;  ///< See `softmax_table`: the exponential of each distance below the maximum.
  float multiplier;
  OutputRange range;
};

/// For inputs of one type, or outputs in the case of `quantize`.
struct QuantizedKernels {
  ConversionKernel quantize;
  ConversionKernel dequantize;
  IntegerBinaryKernel add;
  void (*max)(const Boxes&);
  void (*softmax)(const IntegerSoftmaxArgs&);

  // These requantize int32 sums, so a set has them only for 8-bit integers.
  IntegerBinaryKernel multiply;
  BoxSumKernel sum;
  void (*blend_lines)(const LineBlendArgs&);
  void (*blend_pixels)(const PixelBlendArgs&);
};

/// The least and the greatest of 0 and some floats. If any is NaN, so is one of these.
struct Extremes {
  float low;
  float high;
};

struct QuantizedKernelTable {
  QuantizedKernels int8, uint8, int16, uint16;

  /// The table has 256 entries. The output may be the input.
  void (*look_up_bytes)(int64_t count, const uint8_t* input, const uint8_t* table, uint8_t* output);

  /// The rows and columns are the output's.
  void (*transpose_bytes)(int64_t rows, int64_t columns, Rows<const uint8_t> input, Rows<uint8_t> output);

  Extremes (*find_extremes)(int64_t count, const float* values);
};

}  // namespace tercel::cpu
