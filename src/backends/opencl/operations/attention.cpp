#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "backends/opencl/operations/arguments.h"
#include "backends/opencl/operations/operations.h"
#include "backends/opencl/operations/tiles.h"
#include "core/arithmetic.h"

namespace tercel::opencl {
namespace {

Heads heads_of(const HeadLayout& layout) {
  return {narrow(layout.offset), narrow(layout.batch_stride), narrow(layout.head_stride), narrow(layout.row_stride),
          divisor(layout.sharing_heads)};
}

/// How one of the two forms shares the work out. A worker is a work group of tiles, or a work item of blocks.
struct AttentionForm {
  int64_t queries;
  int64_t pass_keys;
  int64_t workers_per_unit;  ///< That keep a compute unit busy.
  int64_t least_slice;       ///< In passes.
  int64_t least_saving;      ///< In passes, to pay for the launch that joins the slices.
};

constexpr AttentionForm kAttentionBlocks{kBlockQueries, kBlockKeys, 256, 4, 0};
constexpr AttentionForm kAttentionTiles{kTileQueries, kTileKeys, 2, 1, 1};
constexpr AttentionForm kMatrixUnitAttention{kTileQueries, kTileKeys, 2, 1, 4};

/// Where there are too few queries to fill the device, as in decoding, the keys are cut into slices.
int64_t keys_per_slice(const AttentionForm& form, const Device& device, int64_t workers, int64_t keys) {
  const int64_t passes = ceil_div(keys, form.pass_keys);
  const int64_t slices = std::max<int64_t>(form.workers_per_unit * device.compute_units / workers, 1);
  const int64_t slice = std::max(ceil_div(passes, slices), form.least_slice);
  return form.pass_keys * (passes - slice >= form.least_saving ? slice : passes);
}

}  // namespace

template <>
void describe(Recipe& recipe, const AttentionDescriptor& attention) {
  const Device& device = recipe.device;
  const Operand& y = recipe.output();
  const bool has_tiles = recipe.requested_method.empty() ? prefers_tiles(device)
                                                         : recipe.requested_method == "tiles" && can_run_tiles(device);
  const AttentionForm& form = !has_tiles                              ? kAttentionBlocks
                              : has_matrix_units(device, y.info.type) ? kMatrixUnitAttention
                                                                      : kAttentionTiles;
  const ProgramName program = program_for(has_tiles ? "attention_tiles.cl" : "attention_blocks.cl", y.info.type);
  recipe.method = has_tiles ? "tiles" : "blocks";
  recipe.takes_gaps = false;

  const int64_t matrices = attention.batch * attention.heads;
  const int64_t down = ceil_div(attention.queries, form.queries);
  const int64_t across = has_tiles ? ceil_div(attention.value_size, kTileValues) : 1;
  const int64_t slice_keys = keys_per_slice(form, device, matrices * down * across, attention.keys);
  const int64_t slices = ceil_div(attention.keys, slice_keys);
  const int64_t rows = round_up(attention.queries, kBlockQueries);
  const int64_t quads = ceil_div(attention.value_size, 4);
  const bool joins = !has_tiles || slices > 1;
  const Operand partials =
      joins ? recipe.scratch({DataType::Float32, {matrices, rows, slices, quads + 1, 4}}) : Operand();
  // Sums of halves are far from the range of floats, and small halves would lose bits.
  const bool can_overflow = y.info.type == DataType::Float32;
  const bool scales_early = can_overflow && std::abs(attention.scale) <= 1;
  const auto most_total = static_cast<float>(std::bit_ceil(static_cast<uint64_t>(attention.keys)));
  const Attention parameters{.heads = divisor(attention.heads),
                             .queries = narrow(attention.queries),
                             .keys = narrow(attention.keys),
                             .key_size = narrow(attention.key_size),
                             .value_size = narrow(attention.value_size),
                             .q = heads_of(attention.layouts[0]),
                             .k = heads_of(attention.layouts[1]),
                             .v = heads_of(attention.layouts[2]),
                             .mask = heads_of(attention.layouts[AttentionDescriptor::kMaskInput]),
                             .y = heads_of(attention.output_layout(y.row_stride)),
                             .query_scale = scales_early ? attention.scale : 1,
                             .score_scale = scales_early ? 1 : attention.scale,
                             .headroom = can_overflow ? 1 / most_total : 1,
                             .hidden = AttentionDescriptor::kHidden,
                             .visible = AttentionDescriptor::kVisible,
                             .greatest_fill = attention.greatest_fill.value_or(std::numeric_limits<float>::quiet_NaN()),
                             .zeroes_nan_weights = attention.zeroes_nan_weights ? 1 : 0,
                             .slices = divisor(slices),
                             .slice_keys = narrow(slice_keys),
                             .partial_rows = divisor(rows),
                             .value_quads = divisor(quads)};
  const auto launch = [&](std::string_view kernel, Range range, const auto&... arguments) {
    recipe.launch(program, kernel, range, y, recipe.input(0), recipe.input(1), recipe.input(2),
                  recipe.input(AttentionDescriptor::kMaskInput), partials, parameters, arguments...);
  };
  const int64_t workers = matrices * slices * down * across;
  if (has_tiles) {
    launch("attend_in_tiles", {workers * kTileItems, kTileItems}, divisor(down), divisor(across));
  } else {
    launch("attend_in_blocks", {workers}, divisor(down));
  }
  if (joins) {
    launch("join_keys", {matrices * rows * quads});
  }
}

}  // namespace tercel::opencl
