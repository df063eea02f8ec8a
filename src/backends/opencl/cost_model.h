#pragma once

// Every choice that the backend makes for the sake of speed: which method, which tile, how large a work group, and when
// to split or to fuse. Each is a rule over the device's properties and the shapes, never a timing, so a device gives
// the same bits in every run. The constants are all in cost_model.cpp, with their reasons and the hardware behind them.
//
// A matrix product (GEMM) is [M, K] times [K, N]: M `rows`, N `columns`, and a reduction `depth` of K.

#include <cstddef>
#include <cstdint>
#include <span>

#include "backends/opencl/devices.h"

namespace tercel::opencl::cost {

// Work groups.

/// The work-group size of reductions and transposes, whose work items share local memory. A power of two.
int cooperative_group_size(const Device& device);

/// The work-group size of kernels that can take any, unless the tuner has found a better one.
size_t default_group_size(const Device& device);

/// The sizes that the tuner tries for those.
std::span<const size_t> group_sizes_to_tune();

// Convolutions and matrix products.

/// Whether to tile through local memory, rather than to block in registers alone.
bool prefers_tiles(const Device& device);

/// Whether a register-blocked product of float16 should multiply in float16.
bool prefers_half_products(const Device& device);

/// Whether a convolution's groups are too narrow to be a GEMM each.
bool prefers_depthwise(int64_t groups, int64_t group_outputs);

/// The kinds of tiled GEMM kernel, whose speeds differ.
enum class TileKind : uint8_t { TensorCores, Warpgroups, Scalar, FusedDepthwise };

/// A GEMM as one candidate kernel would share it out.
struct TiledGemm {
  int64_t tile_rows;
  int64_t tile_columns;
  int64_t tiles = 0;
  int64_t splits = 1;       ///< The parts that K is cut into (split-K). Each split of each tile is one work group.
  int64_t split_depth = 0;  ///< The K of one split.
  int64_t steps = 0;        ///< The main loop's iterations in one split.
  int64_t step_vecs;        ///< The 16-byte vectors that one step loads for each row and each column.

  /// Cuts a K of `depth` into no more than `wanted` splits, each of whole steps.
  void split(int64_t depth, int64_t step_depth, int64_t wanted);
};

/// The numbers of splits to consider.
std::span<const int64_t> split_counts();

double microseconds(const Device& device, TileKind kind, const TiledGemm& gemm);

/// Whether a float16 product is large enough to be timed for Hopper's warpgroups too.
bool may_prefer_warpgroups(int64_t rows, int64_t depth, int64_t columns);

// Winograd's F(4x4, 3x3).

/// The GEMM at each of the 36 points is [tiles, inputs] times [inputs, outputs]. The direct method that it would
/// replace takes `direct_multiply_adds`.
bool prefers_winograd(const Device& device, int64_t tiles, int64_t inputs, int64_t outputs,
                      double direct_multiply_adds);

/// Whether some size of image makes `prefers_winograd` true for these channels.
bool may_prefer_winograd(int64_t inputs, int64_t outputs);

// Fusion of two operations into one launch.

/// For a transpose whose result has this many channels, as the strides of a region.
bool fuses_transpose(int64_t channels);

/// For a depthwise convolution with this many results, and the pointwise one after it.
bool fuses_depthwise_and_pointwise(const Device& device, int64_t depthwise_results, int64_t pointwise_outputs);

// Squeeze-and-excite, where a work group takes a slice of the channels in a part of an image.

/// Whether a product with this many weights may be one of its two.
bool fuses_gate_product(int64_t weights);

/// A power of two, up to `most`, which is one too.
int64_t quads_per_gate_slice(const Device& device, int64_t images, int64_t channels, int64_t most);

/// Into how many parts to cut the pixels, where all the images have this many slices.
int64_t parts_per_gate_slice(const Device& device, int64_t slices);

// Attention, reductions and transposes.

enum class AttentionKind : uint8_t { Blocks, Tiles, TensorCoreTiles };

/// How many of the `key_blocks` each split of the keys takes (split-KV); all of them where splitting does not pay.
/// Unsplit, there would be `workers` work groups of tiles, or work items of blocks.
int64_t key_blocks_per_split(const Device& device, AttentionKind kind, int64_t workers, int64_t key_blocks);

/// How many work items should share each of `segments` reductions of `length` elements. `is_contiguous` says that a
/// segment's elements are neighbours in memory.
int64_t items_per_segment(const Device& device, int64_t segments, int64_t length, bool is_contiguous);

/// The same for a row that stays in registers, and for `count` columns of quads.
int64_t items_per_held_row(int64_t quads);
int64_t items_per_column(const Device& device, int64_t count, int64_t length);

/// Whether to transpose a matrix of this size through local memory.
bool prefers_tiled_transpose(const Device& device, int64_t rows, int64_t columns);

// Copies between the host and the device.

/// The size of the pinned staging buffer. A copy that does not fit in it goes direct.
size_t pinned_bytes();

}  // namespace tercel::opencl::cost
