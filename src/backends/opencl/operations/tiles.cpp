#include "backends/opencl/operations/tiles.h"

#include <algorithm>
#include <span>

#include "backends/opencl/cost_model.h"
#include "backends/opencl/kernels/tile_shapes.h"
#include "backends/opencl/operations/split_k.h"
#include "core/arithmetic.h"
#include "core/errors.h"

namespace tercel::opencl {
namespace {

struct TileKernel {
  std::string_view name;
  Tile tile;

  int64_t rows() const { return int64_t{16} * tile.fragments_m * tile.warps_m; }
  int64_t columns() const { return int64_t{8} * tile.fragments_n * tile.warps_n; }
  int items() const { return 32 * tile.warps_m * tile.warps_n; }
};

#define TERCEL_LIST_TILE(name, ...) {#name, {__VA_ARGS__}},
constexpr TileKernel kTensorCoreTiles[] = {TERCEL_TENSOR_CORE_TILES(TERCEL_LIST_TILE)};
constexpr TileKernel kWarpgroupTiles[] = {TERCEL_WARPGROUP_TILES(TERCEL_LIST_TILE)};
constexpr TileKernel kFloatTiles[] = {TERCEL_FLOAT_TILES(TERCEL_LIST_TILE)};
constexpr TileKernel kIntegerTiles[] = {TERCEL_INTEGER_TILES(TERCEL_LIST_TILE)};
constexpr TileKernel kFusedTiles[] = {TERCEL_FUSED_TILES(TERCEL_LIST_TILE)};
#undef TERCEL_LIST_TILE

constexpr int kTapBits = 30;  // The padding mask has two more, for the ends of the rows and of K.

/// How many bits of the padding mask an axis needs: one for each tap, unless no tap can miss the input.
int checked_taps(const SlidingWindow& window, size_t i) {
  const SlidingAxis& axis = window.axes[i];
  const bool is_inside = axis.pad_before <= 0 && axis.pad_after <= 0;
  const bool is_plain = axis.taps.value == 1 && axis.stride.value == 1 && axis.pad_before == 0 && axis.pad_after == 0;
  return (window.is_transposed != 0 ? is_plain : is_inside) ? 0 : axis.taps.value;
}

/// One way to share a GEMM out among work groups: a kernel, and a number of splits of K.
struct TileChoice : cost::TiledGemm {
  TileChoice(const LayerLaunch& launch, const TileKernel& tile_kernel, int64_t wanted_splits)
      : cost::TiledGemm{.tile_rows = tile_kernel.rows(),
                        .tile_columns = tile_kernel.columns(),
                        .step_vecs = tile_kernel.tile.step_vecs},
        kernel(&tile_kernel),
        tiles_n(ceil_div(launch.layer.columns, tile_columns)),
        tiles_m(ceil_div(launch.layer.rows, tile_rows)) {
    tiles = tiles_m * tiles_n * launch.matrices();
    split(launch.layer.depth, step_vecs * launch.vec_elements(), wanted_splits);
  }

  const TileKernel* kernel;
  int64_t tiles_n;
  int64_t tiles_m;
};

TileChoice choose_tile(const LayerLaunch& launch, std::span<const TileKernel> kernels, cost::TileKind kind) {
  std::vector<TileChoice> choices;
  for (const TileKernel& kernel : kernels) {
    for (const int64_t splits : cost::split_counts()) {
      choices.emplace_back(launch, kernel, splits);
    }
  }
  return std::ranges::min(
      choices, {}, [&](const TileChoice& choice) { return cost::microseconds(launch.plan.device, kind, choice); });
}

bool prefers_warpgroups(const LayerLaunch& launch) {
  const auto time_of = [&](std::span<const TileKernel> kernels, cost::TileKind kind) {
    return cost::microseconds(launch.plan.device, kind, choose_tile(launch, kernels, kind));
  };
  const Layer& layer = launch.layer;
  return cost::may_prefer_warpgroups(layer.rows * launch.matrices(), layer.depth, layer.columns) &&
         time_of(kWarpgroupTiles, cost::TileKind::Warpgroups) < time_of(kTensorCoreTiles, cost::TileKind::TensorCores);
}

template <typename... Arguments>
void launch_tiles(const LayerLaunch& launch, const ProgramName& program, std::span<const TileKernel> kernels,
                  cost::TileKind kind, const Arguments&... arguments) {
  LaunchPlan& plan = launch.plan;
  const TileChoice best = choose_tile(launch, kernels, kind);
  const DataType sum_type =
      is_integer(plan.input().info.type) && plan.input().element_size() == 2 ? DataType::Int64 : DataType::Int32;
  const SplitSums sums(plan, best, sum_type);

  const auto add = [&](const TileChoice& choice, int phases) {
    Tiling tiling{divisor(choice.splits),
                  divisor(choice.tiles_n),
                  divisor(choice.tiles_m),
                  narrow(choice.split_depth),
                  phases,
                  {}};
    for (int axis = 0, bits = 0; axis < 3; bits += checked_taps(launch.window, axis++)) {
      tiling.first_tap_bits[axis] = checked_taps(launch.window, axis) != 0 ? 1U << bits : 0;
    }
    const int64_t groups = groups_of(choice, phases);
    ProgramName own = program;
    if (kind == cost::TileKind::Warpgroups) {  // Each takes a second or two to build, and most models need one.
      own.options += text(" -DTILE_COLUMNS={}", choice.tile_columns);
      own.is_optional = true;
    }
    launch.launch(own, choice.kernel->name, {groups * choice.kernel->items(), choice.kernel->items()}, tiling,
                  sums.partials, sums.arrivals, arguments...);
  };
  for (const int phases : sums.phases) {
    add(best, phases);
  }
  // Without split-K every tile size adds in the same order and gives the same bits, so the tuner may try them all.
  for (const TileKernel& kernel : kernels) {
    if (best.splits == 1 && &kernel != best.kernel) {
      add({launch, kernel, 1}, kComputeSplits | kReduceSplits);
      plan.offer_last_as_alternative();
    }
  }
}

}  // namespace

ProgramName separable_program(const LayerLaunch& launch) {
  return launch.program("separable.cl", "-DSIZE=3");
}

bool can_tile_window(const SlidingWindow& window) {
  return int64_t{checked_taps(window, 0)} + checked_taps(window, 1) + checked_taps(window, 2) <= kTapBits;
}

void multiply_by_tiles(const LayerLaunch& launch) {
  const DataType type = launch.plan.input().info.type;
  const ProgramName program = launch.program("product_tiles.cl");
  LaunchPlan& plan = launch.plan;
  plan.method = Method::Tiles;
  if (plan.device.has_warpgroups && type == DataType::Float16 &&
      plan.selects(Method::WarpgroupTiles, prefers_warpgroups(launch))) {
    plan.method = Method::WarpgroupTiles;
    return launch_tiles(launch, launch.program("product_warpgroups.cl"), kWarpgroupTiles, cost::TileKind::Warpgroups);
  }
  if (plan.device.has_tensor_cores_for(type)) {
    launch_tiles(launch, program, kTensorCoreTiles, cost::TileKind::TensorCores);
  } else if (is_float(type)) {
    launch_tiles(launch, program, kFloatTiles, cost::TileKind::Scalar);
  } else {
    launch_tiles(launch, program, kIntegerTiles, cost::TileKind::Scalar);
  }
}

void multiply_after_depthwise(const LayerLaunch& launch, const Operand& weights, const Operand& bias,
                              Function activation) {
  launch_tiles(launch, separable_program(launch), kFusedTiles, cost::TileKind::FusedDepthwise, weights, bias,
               activation);
}

}  // namespace tercel::opencl
