#pragma once

// What workloads see of the kernels for quantized convolutions and matrix products. The rules of kernels.h hold here
// too. Data of every type goes by as bytes, and is given the kernel's signedness by flipping its top bit.

#include "backends/cpu/kernels/kernels.h"

namespace tercel::cpu {

/// Copies rows of `bytes` bytes, XORed with `flip` (low byte first), to where a product will read them.
struct StageArgs {
  int64_t rows;
  int64_t bytes;
  Rows<const uint8_t> input;
  Rows<uint8_t> output;
  uint16_t flip;
};
using StageKernel = void (*)(const StageArgs&);

/// What becomes of a layer's int32 sums. The lists have an entry for each column, and may be read in whole vectors.
struct IntegerEnding {
  const int32_t* offsets;    ///< Added first, wrapping.
  const float* multipliers;  ///< If null, the output is the int32 sums. Otherwise it has 8 bits.
  OutputRange range;
  Rows<uint8_t> output;
};

/// A product of words. A word is two int16, or four bytes, which are signed in the weights. The weights are panels as
/// wide as those of GemmArgs, in which each step along the depth has its values for one column after another.
struct IntegerGemmArgs {
  int64_t rows;  ///< At most kMaxGemmRows.
  int64_t columns;
  int64_t depth;              ///< A whole number of steps.
  Rows<const int32_t> input;  ///< With row factors, a vector past each row's end may be read.
  const int32_t* weights;
  int64_t panel_depth;
  const int32_t* row_factors;  ///< For bytes, or null: each column also gets its factor times the sum of the row.
  IntegerEnding ending;
};
using IntegerGemmKernel = void (*)(const IntegerGemmArgs&);

/// Without a byte product the depthwise kernels sum in floats, which is exact while taps * 255 * 255 < 2^24.
constexpr int64_t kMaxIntegerDepthwiseTaps = 258;

/// The depthwise kernels of a byte product take this many segments at once.
constexpr int kSegmentsInWord = 3;

/// As DepthwiseArgs, for at least a vector of 8-bit channels. The last panel is moved back to end with the last
/// channel, and the weights are less their zero points. They are floats, unless the kernel is a byte product's. That
/// needs every segment, leaves the input's zero point in the sums, and has panels of [segments / 3, width, pieces,
/// lanes] words, in which each weight is the sum of its pieces.
struct IntegerDepthwiseArgs {
  int64_t pixels;
  int64_t channels;
  Segments<uint8_t> input;
  uint8_t flip;
  int32_t zero_point;  ///< Of the flipped input.
  const void* weights;
  int64_t taps;
  IntegerEnding ending;
  int64_t width;
};
using IntegerDepthwiseKernel = void (*)(const IntegerDepthwiseArgs&);

struct WordProduct {
  IntegerGemmKernel gemm;
  int values_in_step;
  bool signed_bytes = false;  ///< In the input.

  /// If not null, this must rewrite the rows first. Each then needs room for 4 * depth + 1 words.
  void (*split)(int64_t rows, int64_t depth, Rows<int32_t> input) = nullptr;

  /// For a byte product, with weights in one piece or two. Null if there is none.
  IntegerDepthwiseKernel (*find_depthwise)(int64_t width, int64_t stride, int pieces) = nullptr;

  /// Then it reads rows and words in multiples of kMatrixRows, and those past the depth must meet weights of 0.
  bool in_matrices = false;
};

struct IntegerLayerKernels {
  StageKernel copy;
  StageKernel widen;  ///< From bytes to int16.
  WordProduct short_product;
  WordProduct small_byte_product;  ///< Faster than that while most inputs are under 128. Its `gemm` may be null.
  IntegerDepthwiseKernel (*find_depthwise)(int64_t width, int64_t stride);
};

}  // namespace tercel::cpu
