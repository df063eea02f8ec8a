// But for one that names a GPU, these constants follow from the reasons given, and have been fitted to no timing.

#include "backends/opencl/decoder_costs.h"

#include <algorithm>
#include <bit>

#include "core/arithmetic.h"

namespace tercel::opencl::cost {
namespace {

constexpr int64_t kStreamingItemsPerUnit = 2048;  // All that a compute unit can hold, to hide the waits for weights.
constexpr int64_t kMinColumnItems = 8;            // With 4-bit weights they read 32 bytes, a whole sector.
constexpr int64_t kMaxColumnItems = 32;           // One work item adds up their sums.

// A tile has 64 rows, and takes about a third of the instructions for each product.
constexpr int64_t kMinTiledRows = 20;
// Tiles that do not fill the device are split along the depth, which pays only with more rows (H200).
constexpr int64_t kMinSplitTiledRows = 32;

// A work item reads its whole block for each quad that it rounds.
constexpr int64_t kLongestBlockInProduct = 128;
constexpr int64_t kMaxRoundingItems = 16;

constexpr int64_t kCopyItemsPerUnit = 256;

// Each query reads the keys and values again, but from the device's cache.
constexpr int64_t kMaxRowQueries = 4;

// A work group takes about as long over this many keys as the launch that would merge their splits.
constexpr int64_t kMaxUnsplitKeys = 640;
constexpr int64_t kMinSplitKeys = 256;
constexpr int64_t kRowGroupsPerUnit = 4;

}  // namespace

int64_t items_per_compressed_column(const Device& device, int64_t columns, int64_t octets) {
  const int64_t to_fill_device = std::min(device.compute_units * kStreamingItemsPerUnit / columns, octets);
  return static_cast<int64_t>(
      std::bit_floor(static_cast<uint64_t>(std::clamp(to_fill_device, kMinColumnItems, kMaxColumnItems))));
}

bool prefers_compressed_tiles(const Device& device, int64_t rows, int64_t tiles) {
  return rows >= (tiles >= device.compute_units ? kMinTiledRows : kMinSplitTiledRows);
}

bool rounds_in_product(int64_t block) {
  return block <= kLongestBlockInProduct;
}

int64_t items_per_rounded_block(const Device& device, int64_t block) {
  return device.has_local_memory ? std::min(ceil_div(block, 4), kMaxRoundingItems) : 1;
}

int64_t cache_copy_items(const Device& device) {
  return device.compute_units * kCopyItemsPerUnit;
}

bool prefers_attention_rows(int64_t queries) {
  return queries <= kMaxRowQueries;
}

int64_t keys_per_attention_row(const Device& device, int64_t groups, int64_t keys) {
  const int64_t splits = std::max<int64_t>(kRowGroupsPerUnit * device.compute_units / groups, 1);
  return keys <= kMaxUnsplitKeys ? keys : round_up(ceil_div(keys, splits), kMinSplitKeys);
}

}  // namespace tercel::opencl::cost
