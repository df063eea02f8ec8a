#pragma once

// The cpu backend's cost model: the constants and rules by which it sizes tasks, and chooses kernels and methods.
//
// Nothing here is measured at run time, and no choice that changes a sum's order looks at the number of threads, so a
// model gives the same bits in every run. What is true of one kernel alone is in that kernel's ProductCost. The least
// sizes for SME, and their sources, are in kernels/sme/sme_costs.h.

#include <cstdint>

#include "backends/cpu/kernels/compressed/compressed_kernel.h"
#include "backends/cpu/kernels/products/product_kernel.h"

namespace tercel::cpu::cost {

// Tasks.

/// A few microseconds of loads and stores: enough to pay for a task, and few enough to share out evenly.
constexpr int64_t kElementsPerTask = int64_t{1} << 14;

/// No task is made smaller than this to give more threads a share.
constexpr int64_t kLeastSharedElements = kElementsPerTask / 4;

/// With this many tasks for each thread, one more for some of them hardly matters.
constexpr int64_t kPlentyOfTasksPerThread = 8;

/// How many even tasks `count` items make.
int64_t tasks_for(int64_t count, int64_t elements_per_item, int64_t threads);

/// For work that is split into `blocks` times `ranges` tasks: how many blocks, up to `most`, share it out evenly.
int64_t blocks_for_threads(int64_t blocks, int64_t ranges, int64_t most, int64_t threads);

// What some work costs, in elements that are loaded and stored.
constexpr int64_t kElementsPerDepthwiseOutput = 2;
constexpr int64_t kElementsPerGatheredField = 4;  ///< Of a compressed table.
constexpr int64_t kElementsPerGateSum = 8;        ///< Mostly the activation of a recurrent layer's gate.

/// Of vectors. Threads that share a recurrent layer must meet, and pass the whole state round, at every time step.
constexpr int64_t kGateProductsPerElement = 2;

/// A depthwise layer's line is split into chunks of at most this many tiles, whose table of pointers stays in the
/// first-level cache. The least keeps a short line from being split into tiles that it cannot fill.
constexpr int64_t kMostChunkTiles = 16;
constexpr int64_t kLeastChunkTiles = 5;

/// With few channels, making a chunk's table of pointers takes a third as long as using it. So small tables are kept.
constexpr bool keeps_depthwise_tables(int64_t channels, int64_t table_bytes) {
  return channels <= 128 && table_bytes <= (16 << 10);
}

/// Into how many slices the channels of a depthwise layer are cut, so that its chunks go round the threads.
int64_t depthwise_slices(int64_t chunks, int64_t channels, int64_t threads);

// Planar convolutions.

/// The size of a block of outputs, whose input is this many planes. `parts` is how many an image should have at least.
int64_t most_planar_width(int64_t planes);
int64_t planar_block_lines(int64_t height, int64_t pitch, int64_t planes, int64_t halo, int64_t parts);

struct PlanarProblem {
  int64_t lanes;
  int64_t depth;
  int64_t columns;
  int64_t segments;  ///< Of the indirection buffer that a product would need.
  int64_t planes;
  int64_t width;
  double sums_per_output;    ///< Over 1, for those between lines and in the last tile.
  double staged_per_output;  ///< In each plane.
  bool has_winograd;
};

bool planar_pays(const PlanarProblem& problem);

// Matrix products.

/// Both stay in the first-level cache, and are too small to count in a plan's memory.
constexpr bool keeps_padded_windows(double input_bytes, double table_bytes) {
  return input_bytes <= (12 << 10) && table_bytes <= (16 << 10);
}

/// The most rows in a block of a product whose rows are `depth` lanes long.
int64_t most_block_rows(const ProductKernel& kernel, int64_t depth);

/// How many panels make a task with a block of this size.
int64_t panels_per_task(const ProductKernel& kernel, int64_t block_rows, int64_t depth);

/// Smaller tasks would not pay for starting a thread on them.
int64_t most_product_tasks(int64_t rows, int64_t depth, int64_t columns);

/// With more rows, it pays to pack a right operand that is not a constant.
constexpr int64_t kMostUnpackedRows = 4;

/// Below this many lanes of channels, changing from one tap's pointers to the next takes much of a product's time.
constexpr int64_t kLeastLanesPerSegment = 32;

/// A layer whose input's zero point is closer than this to the bottom of its type most likely follows a ReLU.
constexpr int64_t kRectifiedZeroPoint = 16;

/// A product, as far as the choice of its kernel goes.
struct ProductProblem {
  NumberType input;
  NumberType weights;
  int64_t taps = 1;
  int64_t channels;  ///< Of one group, as are the columns.
  int64_t columns;
  int64_t products_per_input = INT64_MAX;
  int64_t most_rows = INT64_MAX;  ///< Of any call of the kernel, if that is so for every shape of the input.
  int64_t layer_rows = 0;         ///< For each weight matrix, with the present shape.
  bool has_workspace = false;     ///< The caller gives the kernel what its record asks for.
  bool may_round_to_bfloat16 = false;
  InputSpread spread = InputSpread::Anywhere;
};

/// The fastest of the set's kernels that can compute the product, and pays on one of this size. There must be one for
/// the type of the input.
const ProductKernel& choose_product_kernel(const Kernels& kernels, const ProductProblem& problem);

// Products with compressed weights.

struct CompressedProblem {
  FieldType fields;
  int64_t rows;
  int64_t columns;
  int64_t panel_width;
  int64_t block;
  int64_t blocks;
  int64_t zero_point;  ///< Of the packed fields.
  bool is_rounded;
};

/// The fastest of the set's kernels that can compute the product.
const CompressedKernel& choose_compressed_kernel(const Kernels& kernels, const CompressedProblem& problem);

/// The most tiles of staged rows in a task.
int64_t most_compressed_block_tiles(const CompressedKernel& kernel, int64_t tile_bytes, int64_t cache_bytes);

int64_t compressed_panels_per_task(const CompressedKernel& kernel, int64_t block_rows, int64_t panel_bytes,
                                   int64_t panels_per_thread);

// Convolution methods.

/// A few groups this wide run as well as convolutions of their own, on views of the input and the output.
constexpr int64_t kMostSeparateGroups = 8;
constexpr int64_t kLeastSeparateGroupChannels = 32;

/// Each block of Winograd tiles reads all the weights again, which takes too long beside the products of fewer tiles.
constexpr int64_t kLeastWinogradBlockTiles = 24;

/// That is still better than a thread with nothing to do.
constexpr int64_t kLeastSharedWinogradBlockTiles = 8;

/// A Winograd block's transformed inputs and sums should fit this much. The rest is for the weights that stream by.
constexpr int64_t winograd_block_bytes(int64_t cache_bytes) {
  return cache_bytes / 2;
}

/// Weighs Winograd's methods against the direct product, for one 3 x 3 layer. Times are in multiply-adds of a vector.
class WinogradRule {
 public:
  /// `kernel` multiplies Winograd's planes.
  WinogradRule(const ProductKernel& kernel, int64_t channels, int64_t columns);

  /// The time below which Winograd is worth its memory, if the direct method would use the kernel `direct`.
  double time_to_beat(const ProductKernel& direct, int64_t pixels) const;

  double time_of(int64_t planes, int64_t tiles) const;

 private:
  double product_time(int64_t rows, int64_t depth) const;
  double vectors(int64_t lanes) const;

  const ProductKernel& kernel_;
  int64_t depth_;
  int64_t columns_;
};

/// A transposed convolution multiplies its taps as columns if its output channels fill no more than half a vector,
/// unless the patches would then take far more time and memory than the input.
constexpr bool overlap_add_pays(int64_t channels, int64_t outputs, int64_t taps, int64_t lanes) {
  return 2 * outputs <= lanes && taps > 1 && channels >= 4 && taps <= 8 * channels / outputs;
}

// Pooling.

/// Weighs pooling in two passes against pooling each window whole. Times are in vector steps for one output pixel.
class PoolingRule {
 public:
  PoolingRule(int64_t channels, int64_t lanes, int64_t column_taps, int64_t line_taps, int64_t stride);

  bool separates() const { return first_pass_ + (joins_pixels() ? joined_pass_ : second_pass_) < whole_; }

  /// Whether the second pass takes a line's pixels as one.
  bool joins_pixels() const { return joined_pass_ < second_pass_; }

 private:
  double whole_;
  double first_pass_;
  double second_pass_;
  double joined_pass_;
};

// Tree ensembles.

/// Each block of rows reads the whole forest, so it should be as large as stays in the cache and leaves each thread
/// some.
int64_t forest_block_rows(int64_t rows, int64_t row_bytes, int64_t trees, int64_t threads);

// Attention.

/// More queries fill enough of a vector for flash attention. Decoding gains where heads share their keys.
constexpr int64_t most_decoding_queries(int64_t lanes, int64_t heads_in_group) {
  return heads_in_group > 1 ? lanes / 2 : lanes / 4;
}

/// In decoding, half of so few keys is too little work for a task.
constexpr int64_t kMostUnsplitKeys = 64;

// Depth-first tiling.

/// Longer chains gain little, since their weights and line buffers crowd each other out of the cache.
constexpr int64_t kMostChainedLayers = 6;

/// Whether a tensor stays in the second-level cache anyway. The processors with the largest caches lose most by leaving
/// them, so there it must leave room for its neighbour.
constexpr bool stays_in_cache(int64_t tensor_bytes, int64_t cache_bytes) {
  return tensor_bytes < cache_bytes && tensor_bytes < (1 << 20);
}

/// A chain reads all its weights for every few lines, so they must stay in the cache beside the line buffers.
constexpr int64_t most_chain_weight_bytes(int64_t cache_bytes) {
  return cache_bytes / 2;
}

/// With fewer tasks for each thread, the threads would finish far apart.
constexpr int64_t kLeastChainTasksPerThread = 2;

/// As many as make one block of a matrix product; or fewer, if they then go round the threads more evenly.
int64_t chain_task_lines(int64_t lines, int64_t width, int64_t threads);

/// Neighbouring threads both compute the lines at their border. Each must have this many lines for each such line. A
/// chain gains most where even one thread's share of a tensor would leave the cache.
constexpr double least_lines_per_repeated_line(int64_t thread_bytes, int64_t cache_bytes) {
  return stays_in_cache(thread_bytes, cache_bytes) ? 6 : 3;
}

/// A window that spans much of the image needs a line buffer that is hardly smaller than the tensor.
constexpr int64_t kLeastWindowsPerImage = 2;

}  // namespace tercel::cpu::cost
