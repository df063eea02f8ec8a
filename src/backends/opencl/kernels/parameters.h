// What the host passes to kernels by value. This file is both C++ and OpenCL C, so every field has 32 bits.
#ifndef TERCEL_KERNEL_PARAMETERS
#define TERCEL_KERNEL_PARAMETERS

#ifndef __OPENCL_VERSION__
namespace tercel::opencl {
#endif

enum { kMaxAxes = 10, kMaxOperands = 5, kDepthwiseRun = 4, kBlockRows = 4, kBlockColumns = 8 };

/// How many lines a work item of a sliding depthwise kernel has: two where they share inputs, and registers allow.
#define TERCEL_SLIDING_LINES(size, stride) ((size) == 3 && (stride) == 1 ? 2 : 1)

/// A number to divide by, with the multiplier and shift that do so for any dividend from 0 to 2^31.
struct Divisor {
  int value;
  unsigned multiplier;
  unsigned shift;
};

/// Takes a work item to an element of each of several strided tensors. Axis 0 is the innermost, and a work item has
/// `lanes` positions along it.
struct Walk {
  int rank;
  int lanes;
  int length;  ///< Of axis 0, whose entry in `extents` counts work items.
  struct Divisor extents[kMaxAxes];
  int strides[kMaxAxes][kMaxOperands];
};

/// An 8- or 16-bit integer less its zero point is (bits ^ flip) - offset, whether it is signed or not.
struct Coding {
  int flip;
  int offset;
};

/// The end of a quantized operation.
struct OutputRange {
  int zero_point;
  int min;
  int max;
};

/// A float32 for 8-bit data, and an integer and a shift for 16-bit data.
struct Multiplier {
  float narrow;
  unsigned mantissa;
  int shift;
};

struct Function {
  int operation;
  float alpha;
  float beta;
};

struct SlidingAxis {
  int input;
  struct Divisor output;
  struct Divisor taps;
  struct Divisor stride;
  int dilation;
  int pad_before;
  int pad_after;
};

/// A window over depth, height and width.
struct Sliding {
  struct SlidingAxis axes[3];
  int is_transposed;
};

/// One matrix product of a convolution or of MatMul: [rows, depth] times [depth, columns].
struct Layer {
  int rows;
  int columns;
  int depth;
  struct Divisor channels;  ///< The depth of one tap.
  int is_pointwise;         ///< Row i is the input's row i, so there is no window to slide.
  int x_stride;
  int weight_stride;
  int residual_stride;
  int y_stride;
  struct Coding coding;
  struct OutputRange range;
  struct Function activation;
  int residual_last;
};

/// The part of a product that one work group computes. A warp is 32 work items, and a fragment is 16 rows of 8 sums.
struct Tile {
  int fragments_down;  ///< Of one warp.
  int fragments_across;
  int warps_down;
  int warps_across;
  int chunks;  ///< The depth of one step, in units of 16 bytes: 4 or 8.
  int stages;  ///< How many steps local memory holds: 2 to 4.
};

/// What a launch does where a product's depth is cut into slices.
enum { kSumsSlices = 1, kJoinsSlices = 2 };

/// How a product is shared out among work groups.
struct Tiling {
  struct Divisor slices;
  struct Divisor across;
  struct Divisor down;
  int slice_depth;
  int phases;
  unsigned first_tap_bits[3];  ///< Each tap along an axis has a bit, from this one up; none if all are always inside.
};

/// As HeadLayout.
struct Heads {
  int offset;
  int batch_stride;
  int head_stride;
  int row_stride;
  struct Divisor sharing;
};

/// How many queries a work item or work group has, and how many keys it takes in one pass.
enum { kBlockQueries = 4, kBlockKeys = 8, kTileQueries = 32, kTileKeys = 64, kTileValues = 64, kTileItems = 128 };

struct Attention {
  struct Divisor heads;
  int queries;
  int keys;
  int key_size;
  int value_size;
  struct Heads q;
  struct Heads k;
  struct Heads v;
  struct Heads mask;
  struct Heads y;
  float query_scale;  ///< The scale's factor before the product. Shrinking early and growing late overflows last.
  float score_scale;
  float headroom;  ///< Multiplies the weights, so that their sum with any values stays in range.
  float hidden;    ///< These three as in AttentionDescriptor.
  float visible;
  float greatest_fill;  ///< NaN if there is none.
  int zeroes_nan_weights;
  struct Divisor slices;  ///< Of the keys.
  int slice_keys;
  struct Divisor partial_rows;  ///< For each head.
  struct Divisor value_quads;
};

/// How an index into one axis is checked and used.
struct Pick {
  int lowest;
  int highest;
  int wrap;  ///< Added to a negative index.
  int stride;
};

struct Picks {
  int count;
  struct Pick axes[kMaxAxes];
};

/// How a work group shares out groups of elements: each goes to a team of `size` work items, `spacing` apart.
struct Teams {
  int groups;
  int members;
  int size;
  int spacing;
};

/// What a kernel found wrong in its data. The first to set `is_set` fills in the rest.
struct Fault {
  int is_set;
  int where;
  unsigned value_low;
  unsigned value_high;
};

#ifndef __OPENCL_VERSION__
}  // namespace tercel::opencl
#endif

#endif
