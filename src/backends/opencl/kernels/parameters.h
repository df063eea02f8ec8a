// What the host passes to kernels by value. This file is both C++ and OpenCL C, so every field has 32 bits. The bytes
// of these structs are part of a launch's key in the tuner's cache (see tuner.h).
#ifndef TERCEL_KERNEL_PARAMETERS
#define TERCEL_KERNEL_PARAMETERS

#ifndef __OPENCL_VERSION__
namespace tercel::opencl {
#endif

/// The limits of an Indexer, the pixels in a line of a depthwise work item, and the outputs of a register block.
enum { kMaxAxes = 10, kMaxOperands = 5, kDepthwisePixels = 4, kBlockRows = 4, kBlockColumns = 8 };

/// How many output lines a work item of sliding.cl computes: two where they share inputs, and registers allow.
#define TERCEL_SLIDING_LINES(size, stride) ((size) == 3 && (stride) == 1 ? 2 : 1)

/// Division by a run-time constant, as a multiplication and a shift, which is exact for dividends from 0 to 2^31.
struct Divisor {
  int value;
  unsigned multiplier;
  unsigned shift;
};

/// A struct, since Rusticl 22 gets the size of an array of arrays wrong, and then refuses the argument that holds it.
struct OperandStrides {
  int of[kMaxOperands];
};

/// Maps a work item's number to an offset in each of several strided tensors of one shape, its operands. Axis 0 is the
/// innermost, and a work item takes `lanes` consecutive positions along it.
struct Indexer {
  int rank;
  int lanes;
  int length;  ///< Of axis 0, whose entry in `extents` counts work items.
  struct Divisor extents[kMaxAxes];
  struct OperandStrides strides[kMaxAxes];
};

/// Decodes a quantized integer of 8 or 16 bits, whether it is signed or not: value - zero point = (bits ^ flip) -
/// offset.
struct Coding {
  int flip;
  int offset;
};

/// The zero point and the clamp of a quantized output.
struct OutputRange {
  int zero_point;
  int min;
  int max;
};

/// A requantization scale: a float32 for 8-bit data, and a fixed-point mantissa and shift for 16-bit data.
struct Multiplier {
  float narrow;
  unsigned mantissa;
  int shift;
};

/// An activation: a UnaryOperation and its parameters.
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
struct SlidingWindow {
  struct SlidingAxis axes[3];
  int is_transposed;
};

/// One GEMM of a convolution or of MatMul, and its epilogue: [rows, depth] times [depth, columns], or M x K times K x
/// N. The strides are row strides, in elements.
struct Layer {
  int rows;
  int columns;
  int depth;
  struct Divisor channels;  ///< The input channels of one tap. For MatMul, the whole depth.
  int is_pointwise;         ///< Row i is the input's row i, so no im2col is needed.
  int x_stride;
  int weight_stride;
  int residual_stride;
  int y_stride;
  struct Coding coding;
  struct OutputRange range;
  struct Function activation;
  int residual_last;
};

/// The shape of the block of outputs that one work group computes. A warp is 32 work items, and a fragment is 16 x 8
/// outputs, as in the instruction mma.m16n8k16.
struct Tile {
  int fragments_m;  ///< Of one warp.
  int fragments_n;
  int warps_m;
  int warps_n;
  int step_vecs;  ///< The K of one step of the main loop, in 16-byte vectors: 4 or 8.
  int stages;     ///< The pipeline depth, or how many steps local memory holds: 2 to 4.
};

/// The phases of split-K: computing partial sums, and adding them up. One launch may do both.
enum { kComputeSplits = 1, kReduceSplits = 2 };

/// How a GEMM is shared out among work groups.
struct Tiling {
  struct Divisor splits;
  struct Divisor tiles_n;
  struct Divisor tiles_m;
  int split_depth;
  int phases;
  unsigned first_tap_bits[3];  ///< Each axis's first bit in a padding mask (tile_im2col.cl), or 0 if it needs none.
};

/// As HeadLayout.
struct Heads {
  int offset;
  int batch_stride;
  int head_stride;
  int row_stride;
  struct Divisor sharing;
};

/// The sizes in attention: the queries of one work item (blocks) or work group (tiles), the keys in one iteration, and
/// the value columns and work items of a tile.
enum {
  kBlockQueries = 4,
  kBlockKeys = 8,
  kTileQueries = 32,
  kWarpTileQueries = 64,
  kTileKeys = 64,
  kTileValues = 64,
  kTileItems = 128
};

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
  float query_scale;  ///< The scale goes here if it shrinks and to `score_scale` if it grows, to put off overflow.
  float score_scale;
  float headroom;  ///< Scales the softmax weights down, so that their sum with any values stays in range.
  float hidden;    ///< These three as in AttentionDescriptor.
  float visible;
  float greatest_fill;  ///< NaN if there is none.
  int zeroes_nan_weights;
  int zeroes_hidden_queries;
  int lengths_stride;
  int first_key;  ///< The window of query q is from `first_key + q` up to `end_key + q`.
  int end_key;
  int follows_length;     ///< If 1, a sequence that is shorter than `keys` moves the window back by as much.
  struct Divisor splits;  ///< Of the keys (split-KV).
  int split_keys;
  struct Divisor partial_rows;  ///< The rows of `partials` for each head.
  struct Divisor value_quads;
};

/// How an index into one axis is checked and used.
struct IndexedAxis {
  int lowest;
  int highest;
  int wrap;  ///< Added to a negative index.
  int stride;
};

/// The axes that a gather indexes.
struct IndexedAxes {
  int count;
  struct IndexedAxis axes[kMaxAxes];
};

/// The `count` reductions of segmented_reduction.cl, of `length` elements each.
struct Segments {
  int count;
  int length;
  int items;    ///< The work items that share one segment: a power of two.
  int spacing;  ///< How far apart their local ids are.
};

/// How many quads a work item loads at once in segment_loads.cl.
enum { kHeldQuads = 8 };

enum { kRegionAxes = 5 };

/// As an Indexer, for a generated kernel, which has any number of tensors. Their strides follow it (region_steps.cl).
struct RegionAxes {
  int rank;
  int quad_axis;  ///< Along which a work item takes four positions. Its entry in `extents` counts quads.
  int length;     ///< Of that axis.
  struct Divisor extents[kRegionAxes];
};

/// The most outputs of a gate's first product.
enum { kMaxGateHidden = 512 };

/// A squeeze-and-excite block (gate.cl). A work group takes one slice of the channels, in one part of an image.
struct Gate {
  int pixels;
  int channels;
  int hidden;
  int slice_quads;   ///< A power of two, as is the next.
  int hidden_quads;  ///< That a work group sums at once.
  struct Divisor slices;
  struct Divisor parts;
  int part_pixels;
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
