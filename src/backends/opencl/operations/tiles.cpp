#include "backends/opencl/operations/tiles.h"

#include <span>

#include "backends/opencl/kernels/tile_shapes.h"
#include "core/arithmetic.h"

namespace tercel::opencl {
namespace {

struct TileKernel {
  std::string_view name;
  Tile tile;

  int64_t rows() const { return int64_t{16} * tile.fragments_down * tile.warps_down; }
  int64_t columns() const { return int64_t{8} * tile.fragments_across * tile.warps_across; }
  int items() const { return 32 * tile.warps_down * tile.warps_across; }
};

#define TERCEL_LIST_TILE(name, ...) {#name, {__VA_ARGS__}},
constexpr TileKernel kMatrixUnitTiles[] = {TERCEL_MATRIX_UNIT_TILES(TERCEL_LIST_TILE)};
constexpr TileKernel kFloatTiles[] = {TERCEL_FLOAT_TILES(TERCEL_LIST_TILE)};
constexpr TileKernel kIntegerTiles[] = {TERCEL_INTEGER_TILES(TERCEL_LIST_TILE)};
constexpr TileKernel kFusedTiles[] = {TERCEL_FUSED_TILES(TERCEL_LIST_TILE)};
#undef TERCEL_LIST_TILE

/// How many of an axis's taps need a bit.
int checked_taps(const Sliding& window, size_t i) {
  const SlidingAxis& axis = window.axes[i];
  const bool is_inside = axis.pad_before <= 0 && axis.pad_after <= 0;
  const bool is_plain = axis.taps.value == 1 && axis.stride.value == 1 && axis.pad_before == 0 && axis.pad_after == 0;
  return (window.is_transposed != 0 ? is_plain : is_inside) ? 0 : axis.taps.value;
}

/// One way to share a product out.
struct TileChoice {
  TileChoice(const LayerLaunch& launch, const TileKernel& tile_kernel, int64_t wanted_slices)
      : kernel(&tile_kernel),
        across(ceil_div(launch.layer.columns, kernel->columns())),
        down(ceil_div(launch.layer.rows, kernel->rows())),
        tiles(across * down * launch.matrices()) {
    const int64_t step = int64_t{kernel->tile.chunks} * launch.chunk_lanes();
    steps = std::max<int64_t>(ceil_div(ceil_div(launch.layer.depth, step), wanted_slices), 1);
    slice_depth = steps * step;
    slices = std::max<int64_t>(ceil_div(launch.layer.depth, slice_depth), 1);
  }

  const TileKernel* kernel;
  int64_t across;
  int64_t down;
  int64_t tiles;
  int64_t steps;
  int64_t slice_depth;
  int64_t slices;
};

/// What differs between kinds of kernel in the time that a tile takes. All times here are microseconds, fitted to the
/// layers of MobileNetV2 and ResNet-50 on an H100.
struct TileCosts {
  double step;           ///< The latency of one.
  double multiply_adds;  ///< For a million, on one compute unit.
  double chunks;         ///< To stage a thousand.
};

constexpr TileCosts kMatrixUnitCosts{.step = 0.11, .multiply_adds = 0.55, .chunks = 0.13};
constexpr TileCosts kScalarCosts{.step = 0.4, .multiply_adds = 2.7, .chunks = 0.5};
constexpr TileCosts kFusedCosts{.step = 1.2, .multiply_adds = 1.5, .chunks = 0.5};

double estimate_time(const TileChoice& choice, const TileCosts& costs, const Device& device) {
  constexpr double kGroup = 0.2;
  constexpr double kThousandSums = 0.075;  // To end them, or to pass them on as a slice's.
  const auto real = [](int64_t value) { return static_cast<double>(value); };
  const TileKernel& kernel = *choice.kernel;
  const double sums = real(kernel.rows() * kernel.columns());
  const double chunks = real(choice.steps * (kernel.rows() + kernel.columns()) * kernel.tile.chunks);
  const double groups = real(ceil_div(choice.tiles * choice.slices, std::max<int64_t>(device.compute_units, 1)));
  const double each_group = kGroup + (kThousandSums * sums + costs.chunks * chunks) / 1e3 +
                            costs.multiply_adds * sums * real(choice.slice_depth) / 1e6;
  const double join = (device.takes_ptx ? 0.9 : 5) + kThousandSums * sums * (groups + real(choice.slices)) / 1e3;
  return costs.step * real(choice.steps) + groups * each_group + (choice.slices > 1 ? join : 0);
}

TileChoice choose_tile(const LayerLaunch& launch, std::span<const TileKernel> kernels, const TileCosts& costs) {
  std::vector<TileChoice> choices;
  for (const TileKernel& kernel : kernels) {
    for (const int64_t slices : {1, 2, 3, 4, 6, 8, 12, 16}) {
      choices.emplace_back(launch, kernel, slices);
    }
  }
  return std::ranges::min(choices, {},
                          [&](const TileChoice& choice) { return estimate_time(choice, costs, launch.recipe.device); });
}

template <typename... Arguments>
void launch_tiles(const LayerLaunch& launch, const ProgramName& program, std::span<const TileKernel> kernels,
                  const TileCosts& costs, const Arguments&... arguments) {
  Recipe& recipe = launch.recipe;
  const TileChoice best = choose_tile(launch, kernels, costs);
  const bool is_split = best.slices > 1;
  const bool joins_at_once = !is_split || recipe.device.takes_ptx;
  const DataType sum_type =
      is_integer(recipe.input().info.type) && recipe.input().element_size() == 2 ? DataType::Int64 : DataType::Int32;
  const Operand partials =
      is_split ? recipe.scratch({sum_type, {best.tiles, best.slices, best.kernel->rows(), best.kernel->columns()}})
               : Operand();
  const Operand arrivals = is_split && joins_at_once ? recipe.table(std::vector<uint32_t>(best.tiles)) : Operand();

  const auto add = [&](const TileChoice& choice, int phases) {
    Tiling tiling{
        divisor(choice.slices), divisor(choice.across), divisor(choice.down), narrow(choice.slice_depth), phases, {}};
    for (int axis = 0, bits = 0; axis < 3; bits += checked_taps(launch.window, axis++)) {
      tiling.first_tap_bits[axis] = checked_taps(launch.window, axis) != 0 ? 1U << bits : 0;
    }
    const int64_t groups = choice.tiles * ((phases & kSumsSlices) != 0 ? choice.slices : 1);
    launch.launch(program, choice.kernel->name, {groups * choice.kernel->items(), choice.kernel->items()}, tiling,
                  partials, arrivals, arguments...);
  };
  if (joins_at_once) {
    add(best, kSumsSlices | kJoinsSlices);
  } else {
    add(best, kSumsSlices);
    add(best, kJoinsSlices);
  }
  // Every tile adds a whole depth in the same order.
  for (const TileKernel& kernel : kernels) {
    if (!is_split && &kernel != best.kernel) {
      add({launch, kernel, 1}, kSumsSlices | kJoinsSlices);
      recipe.offer_last_as_alternative();
    }
  }
}

}  // namespace

bool can_run_tiles(const Device& device) {
  return device.largest_group >= 128 && device.local_bytes >= 32 << 10;
}

bool prefers_tiles(const Device& device) {
  return device.has_local_memory && can_run_tiles(device);
}

bool has_matrix_units(const Device& device, DataType type) {
  return type == DataType::Float16 && device.takes_ptx;
}

ProgramName separable_program(const LayerLaunch& launch) {
  return launch.program("separable.cl", "-DSIZE=3");
}

bool can_tile_window(const Sliding& window) {
  return int64_t{checked_taps(window, 0)} + checked_taps(window, 1) + checked_taps(window, 2) < 32;
}

void multiply_by_tiles(const LayerLaunch& launch) {
  const DataType type = launch.recipe.input().info.type;
  const ProgramName program = launch.program("product_tiles.cl");
  if (has_matrix_units(launch.recipe.device, type)) {
    launch_tiles(launch, program, kMatrixUnitTiles, kMatrixUnitCosts);
  } else if (is_float(type)) {
    launch_tiles(launch, program, kFloatTiles, kScalarCosts);
  } else {
    launch_tiles(launch, program, kIntegerTiles, kScalarCosts);
  }
}

void multiply_after_depthwise(const LayerLaunch& launch, const Operand& weights, const Operand& bias,
                              Function activation) {
  launch_tiles(launch, separable_program(launch), kFusedTiles, kFusedCosts, weights, bias, activation);
}

}  // namespace tercel::opencl
