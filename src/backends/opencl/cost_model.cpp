// Constants marked "H100" were chosen from timings on an NVIDIA H100, the only GPU that has been measured. The others
// follow from the reason given, and have been fitted to nothing.

#include "backends/opencl/cost_model.h"

#include <algorithm>
#include <array>
#include <bit>

#include "core/arithmetic.h"

namespace tercel::opencl::cost {
namespace {

// Work groups. A GPU with local memory hides latency by switching between many warps. Mali and CPUs gain nothing from
// large groups, and pay for each barrier in proportion to the size.
constexpr size_t kCooperativeGroup = 256;
constexpr size_t kDefaultGroup = 128;
constexpr size_t kGroupWithoutLocalMemory = 64;
constexpr size_t kLocalBytesPerItem = 16;  // More than a reduction or a scan takes. An embedded device may have 1 KiB.
constexpr std::array<size_t, 4> kTunedGroups{32, 64, 128, 256};

// A group with fewer output channels would leave part of even the smallest block, of 8 columns, empty.
constexpr int64_t kMinGemmColumns = 8;

/// The tiled GEMM's costs that depend on the kind of kernel. All its times are in microseconds (H100, over the layers
/// of MobileNetV2 and ResNet-50; for warpgroups, of ViT-B, ConvNeXt-T and ResNet-50).
struct TileCosts {
  double step_latency;           ///< Of one iteration of the main loop, which other work groups cannot hide.
  double million_multiply_adds;  ///< On one compute unit.
  double thousand_vecs;          ///< To copy them from global to local memory.
};

constexpr TileCosts kTensorCoreCosts{.step_latency = 0.11, .million_multiply_adds = 0.55, .thousand_vecs = 0.13};
constexpr TileCosts kWarpgroupCosts{.step_latency = 0.01, .million_multiply_adds = 0.04, .thousand_vecs = 0.23};
constexpr TileCosts kScalarCosts{.step_latency = 0.4, .million_multiply_adds = 2.7, .thousand_vecs = 0.5};
constexpr TileCosts kFusedCosts{.step_latency = 1.2, .million_multiply_adds = 1.5, .thousand_vecs = 0.5};
constexpr double kGroupStart = 0.2;
constexpr double kThousandSums = 0.075;  // For their epilogue, or to write or read them as a split's partial sums.
constexpr double kReduceInKernel = 0.9;  // With PTX, the last split to finish adds up the others.
constexpr double kReduceInLaunch = 5;    // Elsewhere that takes a second launch.
constexpr std::array<int64_t, 8> kSplitCounts{1, 2, 3, 4, 6, 8, 12, 16};

// With less depth, the long pipelines of warpgroups never fill, and their local memory keeps other work groups out. A
// smaller product gains under a microsecond, which is not worth building their programs for.
constexpr int64_t kLeastWarpgroupDepth = 256;
constexpr double kLeastWarpgroupMultiplyAdds = 1e8;

// Winograd's costs, in multiply-adds of the direct method (H100).
constexpr double kWinogradPoints = 36;
constexpr double kTransformedElement = 52;     // To transform it, write it and read it back.
constexpr double kFetchedWeight = 30;          // There are four times as many, which counts where tiles are few.
constexpr double kExtraLaunchesPerUnit = 1e6;  // What a compute unit could do during the two transforms' launches.
constexpr double kMaxScratchShare = 1.0 / 16;  // Of the device's memory, for the transformed inputs and outputs.

// A fused transpose gives up its tiles, which only an image's few channels can do without.
constexpr int64_t kMaxUntiledChannels = 4;

// A fused kernel computes the depthwise results again for each tile of 64 output channels. With more than this many
// for each compute unit, that costs more than the launch that it saves (H100).
constexpr int64_t kMaxRecomputedResults = 4608;
constexpr int64_t kFusedTileColumns = 64;

// Squeeze-and-excite.
constexpr int64_t kMaxGateWeights = 1 << 19;  // Of one product. Each image reads them all, which a GEMM would not.
constexpr int64_t kNarrowestSlice = 8;        // In quads. Of float16, that is 64 bytes of each pixel.
constexpr int64_t kWidestSlice = 64;
constexpr int64_t kSlicesPerUnit = 2;  // Beyond that they widen, since each adds up all the partial sums of its image.

/// When attention splits its keys. The figures for tiles are the H100's.
struct KeySplitRule {
  int64_t workers_per_unit;  ///< That keep a compute unit busy.
  int64_t min_blocks;        ///< In one split.
  int64_t min_saved_blocks;  ///< To pay for the launch that merges the splits, which blocks need in any case.
};

constexpr KeySplitRule kBlocksRule{.workers_per_unit = 256, .min_blocks = 4, .min_saved_blocks = 0};
constexpr KeySplitRule kTilesRule{.workers_per_unit = 2, .min_blocks = 1, .min_saved_blocks = 1};
constexpr KeySplitRule kTensorCoreRule{.workers_per_unit = 2, .min_blocks = 1, .min_saved_blocks = 4};

// Reductions.
constexpr int64_t kReductionGroupsPerUnit = 8;  // Enough to hide each other's waits for memory.
constexpr int64_t kMinElementsPerItem = 4;      // With fewer, a work item mostly waits at the tree's barriers.
constexpr int64_t kCoalescedItems = 32;         // A warp, whose loads coalesce if it reads neighbouring elements.
constexpr int64_t kSectorQuads = 4;             // Of float16, in the 32 bytes that a GPU reads from memory at once.

// With fewer rows or columns a transpose's tile is nearly empty, and a plain copy already uses every byte of the cache
// lines that it touches.
constexpr int64_t kMinTransposedExtent = 4;

// Pinned memory spares the driver a round trip for each copy, which matters only for small ones (H100).
constexpr size_t kPinnedBytes = size_t{2} << 20;

double real(int64_t value) {
  return static_cast<double>(value);
}

}  // namespace

int cooperative_group_size(const Device& device) {
  const size_t wanted = device.has_local_memory ? kCooperativeGroup : kGroupWithoutLocalMemory;
  return static_cast<int>(std::bit_floor(
      std::min({device.largest_group, wanted, static_cast<size_t>(device.local_bytes) / kLocalBytesPerItem})));
}

size_t default_group_size(const Device& device) {
  return device.has_local_memory ? kDefaultGroup : kGroupWithoutLocalMemory;
}

std::span<const size_t> group_sizes_to_tune() {
  return kTunedGroups;
}

bool prefers_tiles(const Device& device) {
  return device.has_local_memory && device.can_run_tiles();
}

bool prefers_half_products(const Device& device) {
  return device.has_half_arithmetic && device.kind == "gpu";  // A CPU's driver may only emulate it.
}

bool prefers_depthwise(int64_t groups, int64_t group_outputs) {
  return groups > 1 && group_outputs < kMinGemmColumns;
}

void TiledGemm::split(int64_t depth, int64_t step_depth, int64_t wanted) {
  steps = std::max<int64_t>(ceil_div(ceil_div(depth, step_depth), wanted), 1);
  split_depth = steps * step_depth;
  splits = std::max<int64_t>(ceil_div(depth, split_depth), 1);
}

std::span<const int64_t> split_counts() {
  return kSplitCounts;
}

double microseconds(const Device& device, TileKind kind, const TiledGemm& gemm) {
  const TileCosts& costs = kind == TileKind::TensorCores  ? kTensorCoreCosts
                           : kind == TileKind::Warpgroups ? kWarpgroupCosts
                           : kind == TileKind::Scalar     ? kScalarCosts
                                                          : kFusedCosts;
  const double sums = real(gemm.tile_rows * gemm.tile_columns);
  const double vecs = real(gemm.steps * (gemm.tile_rows + gemm.tile_columns) * gemm.step_vecs);
  const double each_group = kGroupStart + (kThousandSums * sums + costs.thousand_vecs * vecs) / 1e3 +
                            costs.million_multiply_adds * sums * real(gemm.split_depth) / 1e6;
  const double waves = real(ceil_div(gemm.tiles * gemm.splits, std::max<int64_t>(device.compute_units, 1)));
  const double split_reduction =
      (device.takes_ptx ? kReduceInKernel : kReduceInLaunch) + kThousandSums * sums * (waves + real(gemm.splits)) / 1e3;
  return costs.step_latency * real(gemm.steps) + waves * each_group + (gemm.splits > 1 ? split_reduction : 0);
}

bool may_prefer_warpgroups(int64_t rows, int64_t depth, int64_t columns) {
  return depth >= kLeastWarpgroupDepth && real(rows) * real(depth) * real(columns) >= kLeastWarpgroupMultiplyAdds;
}

bool prefers_winograd(const Device& device, int64_t tiles, int64_t inputs, int64_t outputs,
                      double direct_multiply_adds) {
  const double elements = kWinogradPoints * real(tiles) * real(inputs + outputs);
  const double products = kWinogradPoints * real(inputs * outputs) * (real(tiles) + kFetchedWeight);
  const double total = products + kTransformedElement * elements + kExtraLaunchesPerUnit * real(device.compute_units);
  return total < direct_multiply_adds &&
         elements * sizeof(float) <= kMaxScratchShare * static_cast<double>(device.memory_bytes);
}

bool may_prefer_winograd(int64_t inputs, int64_t outputs) {
  // On a large enough image it saves three multiply-adds for each that it keeps, and only the transforms count against
  // that.
  return 3 * real(inputs) * real(outputs) > kTransformedElement * real(inputs + outputs);
}

bool fuses_transpose(int64_t channels) {
  return channels <= kMaxUntiledChannels;
}

bool fuses_depthwise_and_pointwise(const Device& device, int64_t depthwise_results, int64_t pointwise_outputs) {
  const int64_t repeats = std::max<int64_t>(ceil_div(pointwise_outputs, kFusedTileColumns), 1);
  return depthwise_results <= kMaxRecomputedResults * device.compute_units / repeats;
}

bool fuses_gate_product(int64_t weights) {
  return weights <= kMaxGateWeights;
}

int64_t quads_per_gate_slice(const Device& device, int64_t images, int64_t channels, int64_t most) {
  const int64_t widest = std::min(most, kWidestSlice);
  int64_t quads = std::min(widest, kNarrowestSlice);
  while (quads < widest && images * ceil_div(channels, 4 * quads) > kSlicesPerUnit * device.compute_units) {
    quads *= 2;
  }
  return quads;
}

int64_t parts_per_gate_slice(const Device& device, int64_t slices) {
  return ceil_div(kReductionGroupsPerUnit * device.compute_units, slices);
}

int64_t key_blocks_per_split(const Device& device, AttentionKind kind, int64_t workers, int64_t key_blocks) {
  const KeySplitRule& rule = kind == AttentionKind::Blocks  ? kBlocksRule
                             : kind == AttentionKind::Tiles ? kTilesRule
                                                            : kTensorCoreRule;
  const int64_t splits = std::max<int64_t>(rule.workers_per_unit * device.compute_units / workers, 1);
  const int64_t blocks = std::max(ceil_div(key_blocks, splits), rule.min_blocks);
  return key_blocks - blocks >= rule.min_saved_blocks ? blocks : key_blocks;
}

int64_t items_per_segment(const Device& device, int64_t segments, int64_t length, bool is_contiguous) {
  if (!device.has_local_memory) {
    return 1;
  }
  const int64_t device_items = device.compute_units * kReductionGroupsPerUnit * cooperative_group_size(device);
  const int64_t to_fill_device = std::min(ceil_div(device_items, segments), length / kMinElementsPerItem);
  return std::max(to_fill_device, is_contiguous ? std::min(length, kCoalescedItems) : 1);
}

int64_t items_per_held_row(int64_t quads) {
  return std::min(ceil_div(quads, kMinElementsPerItem), kCoalescedItems);
}

int64_t items_per_column(const Device& device, int64_t count, int64_t length) {
  // Neighbouring columns share a work group as far as that leaves one for every other compute unit.
  const int64_t abreast = std::clamp<int64_t>(2 * count / device.compute_units, 1, kSectorQuads);
  const auto most = static_cast<int64_t>(cooperative_group_size(device) / std::bit_floor<uint64_t>(abreast));
  return std::min(items_per_segment(device, count, length, false), most);
}

bool prefers_tiled_transpose(const Device& device, int64_t rows, int64_t columns) {
  return device.can_tile_transposes && std::min(rows, columns) >= kMinTransposedExtent;
}

size_t pinned_bytes() {
  return kPinnedBytes;
}

}  // namespace tercel::opencl::cost
