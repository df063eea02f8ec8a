// What the host passes by value to the kernels of compressed weights, rotary embedding and caches. Like parameters.h,
// which must come first, this file is both C++ and OpenCL C.
#ifndef TERCEL_DECODER_PARAMETERS
#define TERCEL_DECODER_PARAMETERS

#ifndef __OPENCL_VERSION__
namespace tercel::opencl {
#endif

/// A matrix of weights [columns, depth], as WeightCompression describes it.
struct Compression {
  int columns;
  int depth;
  struct Divisor block;
  int row_bytes;  ///< The row strides of the weights, the scales and the zero points.
  int scales_stride;
  int zero_points_stride;
  int sign_bit;  ///< Of a field, or 0 if those are unsigned.
  float zero_point;
  int is_bfloat16;
};

/// The rest of a CompressedMatMul. The strides are row strides.
struct CompressedProduct {
  int rows;
  int x_stride;
  int residual_stride;
  int y_stride;
  struct Function activation;
  int residual_last;
  int is_gated;
};

/// The work items of a work group in compressed_product.cl, the rows that count as a few, the inputs that a group
/// stages at once, the side of a tile, and the depth of one of its steps.
enum { kCompressedItems = 128, kFewRows = 4, kStagedInputs = 4096, kCompressedTile = 64, kCompressedStep = 16 };

/// The angles of a rotary embedding. With no pairs, nothing is rotated.
struct Rotation {
  int pairs;
  int is_interleaved;
  int batch_stride;  ///< Among the positions, or without those among the rows of angles.
  int position_stride;
  int table_rows;
};

/// A CacheUpdate, on tensors that are seen as [lines, positions, elements].
struct CacheGrowth {
  struct Divisor lines;
  struct Divisor elements;
  struct Divisor lines_in_sequence;
  int cache_extent;
  int extent;
  int count;  ///< Of new positions.
  struct Heads fresh;
  int start_count;
  int refuses;
  int wraps;
  int allows_gap;
  int element_size;
  unsigned fill_low;
  unsigned fill_high;
};

/// A fault's `where` is one of these, plus kCacheFaults times the limit that its value has passed.
enum { kBadPosition, kBadPitch, kBadLength, kNegativeStart, kCacheIsFull, kCacheFaults };

/// The work items of attention_rows.cl, the keys that they take at once, and their longest query or value.
enum { kRowItems = 128, kRowKeys = 256, kRowHeadSize = 256 };

#ifndef __OPENCL_VERSION__
}  // namespace tercel::opencl
#endif

#endif
