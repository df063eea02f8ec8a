#include "backends/cpu/cost_model.h"

#include <algorithm>
#include <cstdlib>
#include <stdexcept>

#include "backends/cpu/kernel_sets.h"
#include "backends/cpu/processor_features.h"
#include "core/arithmetic.h"

namespace tercel::cpu::cost {
namespace {

// About ten microseconds of float32.
constexpr int64_t kProductsPerTask = int64_t{1} << 19;

// With fewer rows than this, a task's time goes into reading the weights.
constexpr int64_t kMemoryBoundRows = 8;

// Every panel reads the block's rows again, so they should stay in the second-level cache. But every block reads all
// the weights again, so it should not have few rows either.
constexpr int64_t kBlockLanes = int64_t{48} << 10;
constexpr int64_t kLeastBlockRows = 60;

// A microsecond of main memory's time, so that the threads that share a small layer's one row finish together.
constexpr int64_t kCompressedBytesPerTask = 16 << 10;

// A task's start stalls the stream of weights, so a large layer has longer ones.
constexpr int64_t kMostCompressedBytesPerTask = 256 << 10;
constexpr int64_t kCompressedTasksPerThread = 8;

// Beyond this, a zero point times a segment's sum of bytes could overflow.
constexpr int64_t kMostIntegerZeroPoint = 4096;

// A vector of weights from main memory takes as long as this many multiply-adds, for each lane of the multipliers.
constexpr double kFetchTimePerLane = 1.6;

// To start and to store a tile's sums takes as long as this many steps along the depth.
constexpr int64_t kStepsToEndATile = 6;

// For one vector in one plane of a Winograd tile.
constexpr double kInputTransformTime = 7;
constexpr double kOutputTransformTime = 6;

// Winograd's weights are up to 4.6 times as large, which a small gain is not worth.
constexpr double kWorthwhileWinogradShare = 0.8;

// What its transforms leave of Winograd's gain does not make up for a direct kernel that is twice as fast.
constexpr double kUnbeatenDirectShare = 0.5;

/// How many times as many lanes it gets through as a float32 kernel, and at least 1.
int64_t speed_of(const ProductKernel& kernel) {
  return std::max<int64_t>(static_cast<int64_t>(1 / kernel.cost.time), 1);
}

double time_per_value(const ProductKernel& kernel) {
  return kernel.cost.time / static_cast<double>(values_per_lane(kernel));
}

bool is_integer(NumberType type) {
  return type.kind == NumberType::Signed || type.kind == NumberType::Unsigned;
}

bool can_compute(const ProductKernel& kernel, const ProductProblem& problem) {
  if (kernel.staging.workspace_bytes != nullptr && !problem.has_workspace) {
    return false;
  }
  if (is_integer(problem.input)) {
    // Staging widens integers, and gives them either signedness.
    return is_integer(kernel.input) && kernel.input.bits >= problem.input.bits &&
           kernel.weights.bits >= problem.weights.bits;
  }
  const auto takes = [&](NumberType own, NumberType given) {
    return own == given || (own == kBfloat16 && problem.may_round_to_bfloat16);
  };
  // Floating-point rows are read in place, so a tap's channels must be whole steps.
  return takes(kernel.input, problem.input) && takes(kernel.weights, problem.weights) &&
         problem.channels % kernel.packing.step == 0;
}

/// In floating point, since a model's extents may have a product that no integer holds.
double product_of(int64_t rows, int64_t depth, int64_t columns) {
  return static_cast<double>(rows) * static_cast<double>(depth) * static_cast<double>(columns);
}

bool pays(const ProductCost& cost, const ProductProblem& problem) {
  const double layer_products = product_of(problem.layer_rows, problem.taps * problem.channels, problem.columns);
  return problem.layer_rows >= cost.least_layer_rows && layer_products >= cost.least_layer_products &&
         problem.taps * problem.channels >= cost.least_depth && problem.channels >= cost.least_channels &&
         problem.columns >= cost.least_columns && problem.products_per_input >= cost.least_products_per_input &&
         problem.most_rows >= cost.least_rows && (cost.needs == InputSpread::Anywhere || cost.needs == problem.spread);
}

bool can_compute(const CompressedKernel& kernel, const CompressedProblem& problem) {
  return (kernel.field_types & problem.fields) != 0 &&
         (kernel.input == kFloat32 || (problem.is_rounded && std::abs(problem.zero_point) <= kMostIntegerZeroPoint)) &&
         (problem.blocks == 1 || round_up(problem.block, kChunkDepth) % kernel.run == 0);
}

bool pays(const CompressedKernel& kernel, const CompressedProblem& problem) {
  const int64_t tile_columns = std::min(problem.columns, kernel.tile_panels * problem.panel_width);
  return problem.rows >= kernel.cost.least_rows &&
         product_of(std::min(problem.rows, kMaxCompressedRows), problem.blocks * problem.block, tile_columns) >=
             kernel.cost.least_call_products;
}

/// For one block, and one vector of columns.
double time_of(const CompressedKernel& kernel, const CompressedProblem& problem) {
  const CompressedCost& cost = kernel.cost;
  const auto tiles = static_cast<double>(ceil_div(problem.rows, kernel.tile_rows));
  const auto chunks = static_cast<double>(ceil_div(problem.block, kChunkDepth));
  const auto segments = static_cast<double>(ceil_div(problem.block, kernel.most_segment_depth));
  return chunks * (cost.panel + tiles * cost.tile) +
         tiles * kernel.tile_rows * (chunks * cost.row + segments * cost.segment);
}

// A planar block's input stays in the second-level cache, and with few channels all of it stays in the first.
constexpr int64_t kPlanarBlockFloats = 1 << 15;
constexpr int64_t kPlanarBlockPositions = 512;

}  // namespace

int64_t tasks_for(int64_t count, int64_t elements_per_item, int64_t threads) {
  elements_per_item = std::clamp<int64_t>(elements_per_item, 1, kElementsPerTask);
  const int64_t tasks = ceil_div(count, kElementsPerTask / elements_per_item);
  if (tasks >= kPlentyOfTasksPerThread * threads) {
    return tasks;
  }
  // With a multiple of the threads, each has as much to do, and stays on the rows that it had in the step before.
  return std::clamp(std::min(count, count * elements_per_item / kLeastSharedElements), tasks, round_up(tasks, threads));
}

int64_t blocks_for_threads(int64_t blocks, int64_t ranges, int64_t most, int64_t threads) {
  const auto rounds = [&](int64_t count) { return ceil_div(count * ranges, threads); };
  int64_t best = blocks;
  for (int64_t more = blocks + 1; more <= std::min(most, blocks + threads) && rounds(blocks) < kPlentyOfTasksPerThread;
       ++more) {
    // A task's time is about 1 / count. Each block reads all the weights again, so more must gain a tenth.
    best = 10 * rounds(more) * best <= 9 * rounds(best) * more ? more : best;
  }
  return best;
}

int64_t depthwise_slices(int64_t chunks, int64_t channels, int64_t threads) {
  constexpr int64_t kLeastSliceChannels = 64;  // Each slice makes the chunk's table of pointers again.
  // On two threads an uneven line costs less than reading the other's rows.
  return threads <= 2 ? 1 : blocks_for_threads(1, chunks, channels / kLeastSliceChannels, threads);
}

int64_t most_product_tasks(int64_t rows, int64_t depth, int64_t columns) {
  constexpr int64_t kLeastProductsPerTask = kProductsPerTask / 8;
  return std::max<int64_t>(rows * columns / ceil_div(kLeastProductsPerTask, depth + kStepsToEndATile), 1);
}

int64_t most_planar_width(int64_t planes) {
  return std::clamp<int64_t>(kPlanarBlockFloats / 8 / planes, 64, kPlanarBlockPositions);
}

int64_t planar_block_lines(int64_t height, int64_t pitch, int64_t planes, int64_t halo, int64_t parts) {
  // A block's halo is transposed again for its neighbour, so a block has a few times as many lines.
  const int64_t wanted = std::max(kPlanarBlockPositions / pitch, 3 * halo);
  const int64_t lines = std::max<int64_t>(std::min(wanted, kPlanarBlockFloats / planes / pitch - halo), 1);
  return ceil_div(height, std::min(round_up(ceil_div(height, lines), parts), height));
}

bool planar_pays(const PlanarProblem& problem) {
  // For one output pixel, in multiply-adds of a vector. Measured with AVX-512 and AVX2, on Zen 5.
  const auto lanes = static_cast<double>(problem.lanes);
  const auto depth = static_cast<double>(problem.depth);
  const auto columns = static_cast<double>(problem.columns);
  const auto planes = static_cast<double>(problem.planes);
  constexpr double kLoadTime = 3;    // Of a vector that straddles two cache lines, which few channels cannot hide.
  constexpr double kLineTime = 200;  // To start transposing one line, in and out.
  const double transposing_time = problem.lanes > 4 ? 0.55 : 1;
  // With many planes, a tile's inputs no longer stay in the first-level cache from one tap to the next.
  const double slowdown = problem.planes > 128 ? 1.4 : 1;
  const double planar = slowdown * depth * std::max(columns, kLoadTime) / lanes * problem.sums_per_output +
                        transposing_time * (planes * problem.staged_per_output + columns) +
                        kLineTime / static_cast<double>(problem.width);

  constexpr double kSegmentTime = 6;
  constexpr double kEpilogueTime = 6;
  constexpr double kWinogradInputTime = 1.6;  // For each channel.
  constexpr double kWinogradOutputTime = 65;
  double rival = 1.15 * depth + kSegmentTime * static_cast<double>(problem.segments) + kEpilogueTime;
  if (problem.has_winograd) {
    rival = std::min(rival, depth / 4 + kWinogradInputTime * std::max(planes, lanes) + kWinogradOutputTime);
  }
  return problem.columns <= problem.lanes && planar < 0.88 * rival;
}

int64_t most_block_rows(const ProductKernel& kernel, int64_t depth) {
  // A faster kernel needs more rows to keep it busy while the weights arrive.
  const int64_t least = std::min(kLeastBlockRows * speed_of(kernel), kMaxGemmRows);
  return std::clamp(kBlockLanes / depth, least, kMaxGemmRows);
}

int64_t panels_per_task(const ProductKernel& kernel, int64_t block_rows, int64_t depth) {
  const int64_t panel_products = std::max(block_rows, kMemoryBoundRows) * depth * panel_width(kernel);
  const int64_t panels = ceil_div(kProductsPerTask * speed_of(kernel), panel_products);
  const bool is_stood_in_for = block_rows < kernel.cost.least_rows;
  return is_stood_in_for ? panels : std::max(panels, kernel.cost.least_task_columns / panel_width(kernel));
}

const ProductKernel& choose_product_kernel(const Kernels& kernels, const ProductProblem& problem) {
  const ProductKernel* best = nullptr;
  // From the last, so that a kernel is asked for its permission only if no later extension is faster.
  const std::span<const ProductKernel* const> products = products_of(kernels);
  for (auto next = products.rbegin(); next != products.rend(); ++next) {
    const ProductKernel& kernel = **next;
    if (can_compute(kernel, problem) && pays(kernel.cost, problem) &&
        (best == nullptr || time_per_value(kernel) < time_per_value(*best)) &&
        (kernel.set_up.is_permitted == nullptr || kernel.set_up.is_permitted())) {
      best = &kernel;
    }
  }
  if (best == nullptr) {
    throw std::logic_error("the instruction set has no product kernel for this type");
  }
  return *best;
}

const CompressedKernel& choose_compressed_kernel(const Kernels& kernels, const CompressedProblem& problem) {
  const CompressedKernel* best = nullptr;
  // In order, so that an extension's kernel is asked for its permission only if it beats those that it extends.
  for (const CompressedKernel* kernel : kernels.compressed_products) {
    for (; kernel != nullptr && kernel->name != nullptr; ++kernel) {
      if (can_compute(*kernel, problem) && pays(*kernel, problem) &&
          (best == nullptr || time_of(*kernel, problem) < time_of(*best, problem)) &&
          (kernel->set_up.is_permitted == nullptr || kernel->set_up.is_permitted())) {
        best = kernel;
      }
    }
  }
  if (best == nullptr) {
    throw std::logic_error("the instruction set has no kernel for these compressed weights");
  }
  return *best;
}

int64_t most_compressed_block_tiles(const CompressedKernel& kernel, int64_t tile_bytes, int64_t cache_bytes) {
  // As for other products, the rows should stay in the cache, but be enough to pay for unpacking the weights again.
  return std::clamp(cache_bytes / 2 / tile_bytes, ceil_div(kLeastBlockRows, kernel.tile_rows),
                    kMaxCompressedRows / kernel.tile_rows);
}

int64_t compressed_panels_per_task(const CompressedKernel& kernel, int64_t block_rows, int64_t panel_bytes,
                                   int64_t panels_per_thread) {
  const int64_t work = panel_bytes * ceil_div(block_rows, kMemoryBoundRows);
  const int64_t panels =
      std::max(ceil_div(kCompressedBytesPerTask, work),
               std::min(panels_per_thread / kCompressedTasksPerThread, kMostCompressedBytesPerTask / work));
  return round_up(panels, kernel.tile_panels);
}

WinogradRule::WinogradRule(const ProductKernel& kernel, int64_t channels, int64_t columns)
    : kernel_(kernel), depth_(ceil_div(channels, values_per_lane(kernel))), columns_(columns) {}

double WinogradRule::time_to_beat(const ProductKernel& direct, int64_t pixels) const {
  constexpr int64_t kTaps = 9;
  const double share = time_per_value(direct) / time_per_value(kernel_);
  if (share <= kUnbeatenDirectShare) {
    return 0;
  }
  // A small gain is not counted where a pass over the input has to pay for it.
  const double counted_share = direct.staging.convert != nullptr ? 1 : share;
  return kWorthwhileWinogradShare * counted_share * product_time(pixels, kTaps * depth_);
}

double WinogradRule::time_of(int64_t planes, int64_t tiles) const {
  const double tile_transforms = kInputTransformTime * vectors(depth_) + kOutputTransformTime * vectors(columns_);
  return static_cast<double>(planes) * (product_time(tiles, depth_) + static_cast<double>(tiles) * tile_transforms);
}

double WinogradRule::product_time(int64_t rows, int64_t depth) const {
  const double fetch_time = kFetchTimePerLane * std::min(kernel_.tile.lanes, multiplier_lanes());
  return std::max(static_cast<double>(rows), fetch_time) * static_cast<double>(depth + kStepsToEndATile) *
         vectors(columns_);
}

double WinogradRule::vectors(int64_t lanes) const {
  return static_cast<double>(ceil_div(lanes, kernel_.tile.lanes));
}

int64_t chain_task_lines(int64_t lines, int64_t width, int64_t threads) {
  const auto time = [&](int64_t count) { return ceil_div(ceil_div(lines, count), threads) * count; };
  const int64_t most = std::max<int64_t>(kMaxGemmRows / width, 1);
  int64_t best = most;
  for (int64_t fewer = most - 1; 3 * fewer >= most && threads > 1; --fewer) {
    best = 10 * time(fewer) <= 9 * time(best) ? fewer : best;
  }
  return best;
}

int64_t forest_block_rows(int64_t rows, int64_t row_bytes, int64_t trees, int64_t threads) {
  constexpr int64_t kBlockBytes = 128 << 10;
  constexpr int64_t kLeastWalksPerTask = 1024;
  const int64_t most = std::max<int64_t>(kBlockBytes / row_bytes, 1);
  const int64_t even = ceil_div(rows, round_up(std::max<int64_t>(ceil_div(rows, most), 1), threads));
  return std::clamp<int64_t>(std::max(even, kLeastWalksPerTask / std::max<int64_t>(trees, 1)), 1, most);
}

PoolingRule::PoolingRule(int64_t channels, int64_t lanes, int64_t column_taps, int64_t line_taps, int64_t stride) {
  constexpr double kStepsToEndAVector = 3;
  const auto steps = [](int64_t taps) { return static_cast<double>(taps) + kStepsToEndAVector; };
  // A vector that is not full has no others beside it to hide its latency.
  const int64_t pixel_vectors = channels / lanes + (channels % lanes != 0 ? 2 : 0);
  const double line_vectors = static_cast<double>(stride) * static_cast<double>(channels) / static_cast<double>(lanes);
  whole_ = static_cast<double>(pixel_vectors) * steps(column_taps * line_taps);
  first_pass_ = line_vectors * steps(column_taps);
  second_pass_ = static_cast<double>(pixel_vectors) * steps(line_taps);
  joined_pass_ = line_vectors * steps(line_taps) + (stride > 1 ? static_cast<double>(channels) : 0);
}

}  // namespace tercel::cpu::cost
