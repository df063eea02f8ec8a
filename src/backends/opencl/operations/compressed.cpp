// Launches the products and look-ups with compressed weights, which kernels/compressed_product.cl explains.

#include "backends/opencl/operations/compressed.h"

#include <algorithm>
#include <bit>

#include "backends/opencl/cost_model.h"
#include "backends/opencl/decoder_costs.h"
#include "backends/opencl/operations/arguments.h"
#include "backends/opencl/operations/operations.h"
#include "backends/opencl/operations/split_k.h"
#include "core/arithmetic.h"
#include "core/errors.h"
#include "graph/definitions/indices.h"
#include "graph/region.h"
// After parameters.h.
#include "backends/opencl/kernels/decoder_parameters.h"

namespace tercel::opencl {
namespace {

constexpr int64_t kOctet = 8;

Operand optional_operand(std::span<const Operand> inputs, size_t index) {
  return index < inputs.size() ? inputs[index] : Operand();
}

struct CompressedMatrix {
  CompressedMatrix(std::span<const Operand> inputs, const WeightCompression& format, size_t weights_input,
                   size_t scales_input)
      : weights(inputs[weights_input]),
        scales(optional_operand(inputs, scales_input)),
        zero_points(optional_operand(inputs, scales_input + 1)),
        stored_bits(format.stored_bits),
        parameters{.columns = narrow(weights.shape()[0]),
                   .depth = narrow(format.depth),
                   .block = divisor(std::min(format.block, format.depth)),
                   .row_bytes = narrow(weights.row_stride * weights.element_size()),
                   .scales_stride = narrow(scales.row_stride),
                   .zero_points_stride = narrow(zero_points.row_stride),
                   .sign_bit = weights.info.type == DataType::Int8 ? 1 << (format.stored_bits - 1) : 0,
                   .zero_point = static_cast<float>(format.zero_point),
                   .is_bfloat16 = weights.info.type == DataType::BFloat16 ? 1 : 0} {
    narrow(int64_t{parameters.columns} * parameters.row_bytes);
  }

  ProgramName program(std::string_view file, bool all_functions = false) const {
    ProgramName name = program_for(file, DataType::Float32, all_functions);
    name.options += text(" -DBITS={}", stored_bits);
    return name;
  }

  Operand weights;
  Operand scales;
  Operand zero_points;
  int stored_bits;
  Compression parameters;
};

CompressedProduct product_parameters(const CompressedMatMulDescriptor& product, const Operand& y, const Operand& x,
                                     const Operand& residual) {
  return {.rows = narrow(y.info.elements() / y.info.channels()),
          .x_stride = narrow(x.row_stride),
          .residual_stride = narrow(residual.row_stride),
          .y_stride = narrow(y.row_stride),
          .activation = function_of(product.epilogue.activation),
          .residual_last = product.epilogue.residual_last ? 1 : 0,
          .is_gated = product.is_gated ? 1 : 0};
}

/// The inputs that share a scale when they are rounded.
int64_t rounded_block_of(const CompressedMatMulDescriptor& product) {
  const WeightCompression& format = product.compression;
  return product.rounding == InputRounding::SymmetricBlocks ? std::min(format.block, format.depth) : format.depth;
}

/// Whether a work group can round the rows that it stages, at little cost.
bool can_round_while_staging(const CompressedMatMulDescriptor& product) {
  const int64_t block = rounded_block_of(product);
  return product.rounding != InputRounding::AsymmetricRows && block % 4 == 0 && cost::rounds_in_product(block);
}

/// Whether one or two nodes read the first as their rows, and of two the last has the other as its residual.
bool is_wired_as_fused_products(const RegionDescriptor& region) {
  bool is_right = region.results.size() == 1 && (region.nodes.size() == 2 || region.nodes.size() == 3);
  for (size_t node = 1; node < region.nodes.size() && is_right; ++node) {
    std::vector<size_t> expected(
        std::max(region.nodes[node].sources.size(), node == 2 ? Epilogue::kResidualInput + 1 : 1),
        RegionDescriptor::kOutside);
    expected[0] = 0;
    if (node == 2) {
      expected[Epilogue::kResidualInput] = 1;
    }
    is_right = region.nodes[node].sources == expected;
  }
  return is_right;
}

/// Whether a product is plain enough to be computed beside `gated`, whose gate it makes.
bool can_make_gate(const RegionNode& node, std::span<const Operand> inputs, const CompressedMatMulDescriptor& gated,
                   std::span<const Operand> gated_inputs) {
  const CompressedMatMulDescriptor plain{.compression = gated.compression, .rounding = gated.rounding};
  const auto* product = node.descriptor.as<CompressedMatMulDescriptor>();
  return product != nullptr && *product == plain && gated.is_gated && inputs[1].info == gated_inputs[1].info &&
         !optional_operand(inputs, Epilogue::kResidualInput);
}

/// Returns the reals that the rows of `x` stand for, once they are rounded in blocks of this length.
Operand add_input_rounding(LaunchPlan& plan, const ProgramName& program, const Operand& x, int64_t block,
                           bool has_zero_point) {
  const int64_t depth = x.info.channels();
  const int64_t blocks = ceil_div(depth, block);
  const int64_t parts = cost::items_per_rounded_block(plan.device, block);
  Operand rounded = plan.scratch(x.info);
  plan.launch(program, "round_input", {x.info.elements() / depth * blocks * parts}, rounded, x, narrow(x.row_stride),
              narrow(depth), narrow(block), divisor(blocks), divisor(parts), has_zero_point);
  return rounded;
}

/// The split of the depth that the cost model finds fastest. These tiles cost about what those of plain floats do.
cost::TiledGemm share_out_tiles(const Device& device, int64_t tiles, int64_t depth) {
  std::vector<cost::TiledGemm> choices;
  for (const int64_t splits : cost::split_counts()) {
    choices.push_back({.tile_rows = kCompressedTile,
                       .tile_columns = kCompressedTile,
                       .tiles = tiles,
                       .step_vecs = kCompressedStep / 4});
    choices.back().split(depth, kCompressedStep, splits);
  }
  return std::ranges::min(choices, {}, [&](const cost::TiledGemm& choice) {
    return cost::microseconds(device, cost::TileKind::Scalar, choice);
  });
}

}  // namespace

template <>
void describe(LaunchPlan& plan, const CompressedMatMulDescriptor& product) {
  const Device& device = plan.device;
  const CompressedMatrix matrix(plan.inputs, product.compression, 1, CompressedMatMulDescriptor::kScalesInput);
  const ProgramName program =
      matrix.program("compressed_product.cl", needs_all_functions(product.epilogue.activation.operation));
  const Operand& y = plan.output();
  const int64_t depth = product.compression.depth;
  const int64_t columns = y.info.channels();
  const int64_t rows = y.info.elements() / columns;
  const bool uses_local_memory = device.can_run_tiles() && plan.selects(Method::Tiles, cost::prefers_tiles(device));
  plan.method = uses_local_memory ? Method::Tiles : Method::Blocks;
  plan.in_place_inputs = {Epilogue::kResidualInput};

  const int64_t rounded_block = rounded_block_of(product);
  const bool rounds = product.rounding != InputRounding::None;
  const bool has_zero_point = product.rounding == InputRounding::AsymmetricRows;
  const bool rounds_as_it_stages = rounds && uses_local_memory && rows <= kFewRows && can_round_while_staging(product);
  const Operand x = rounds && !rounds_as_it_stages
                        ? add_input_rounding(plan, program, plan.input(), rounded_block, has_zero_point)
                        : plan.input();

  const Operand residual = plan.input(Epilogue::kResidualInput);
  const CompressedProduct parameters = product_parameters(product, y, x, residual);
  const auto launch = [&](std::string_view kernel, Range range, const auto&... arguments) {
    plan.launch(program, kernel, range, y, x, matrix.weights, matrix.scales, matrix.zero_points,
                plan.input(Epilogue::kBiasInput), residual, matrix.parameters, parameters, arguments...);
  };
  const int64_t row_blocks = ceil_div(rows, kFewRows);
  const int64_t across = ceil_div(columns, kCompressedTile);
  const int64_t down = ceil_div(rows, kCompressedTile);
  if (!uses_local_memory && rows == 1) {
    launch("multiply_row_alone", {columns});
  } else if (!uses_local_memory) {
    launch("multiply_block_alone", {row_blocks * ceil_div(columns, 4)}, divisor(ceil_div(columns, 4)));
  } else if (cost::prefers_compressed_tiles(device, rows, across * down)) {
    const cost::TiledGemm gemm = share_out_tiles(device, across * down, depth);
    const SplitSums sums(plan, gemm, DataType::Float32);
    for (const int phases : sums.phases) {
      launch("multiply_tile", {groups_of(gemm, phases) * kCompressedItems, kCompressedItems}, sums.partials,
             sums.arrivals,
             Tiling{divisor(gemm.splits), divisor(across), divisor(down), narrow(gemm.split_depth), phases, {}});
    }
  } else {
    const int64_t lanes = cost::items_per_compressed_column(device, row_blocks * columns, ceil_div(depth, kOctet));
    const int64_t groups_across = ceil_div(columns * lanes, kCompressedItems);
    launch(rows == 1 ? "multiply_row" : "multiply_few_rows",
           {row_blocks * groups_across * kCompressedItems, kCompressedItems},
           divisor(rounds_as_it_stages ? rounded_block : 0), divisor(groups_across),
           std::countr_zero(static_cast<uint64_t>(lanes)));
  }
}

bool ends_in_compressed_product(const RegionDescriptor& region) {
  return region.nodes.back().descriptor.is<CompressedMatMulDescriptor>();
}

void add_fused_products(LaunchPlan& plan, const RegionDescriptor& region) {
  using Product = CompressedMatMulDescriptor;
  std::vector<std::vector<Operand>> inputs;  // By node. One that the region makes is absent.
  follow_region<Operand>(region, plan.inputs, [&](const Descriptor&, const std::vector<Operand>& own) {
    inputs.push_back(own);
    return Operand();
  });
  const Product& product = *region.nodes.back().descriptor.as<Product>();
  const Operand& y = plan.output();
  const Operand x = plan.input();
  const int64_t depth = product.compression.depth;
  const int64_t columns = y.info.channels();
  const bool rounds = product.rounding != InputRounding::None;
  if (!plan.device.can_run_tiles() || y.info.elements() != columns || depth > kStagedInputs ||
      (rounds && !can_round_while_staging(product))) {
    unsupported("it fuses compressed products only for one short row, in local memory");
  }

  const bool has_gate = region.nodes.size() == 3;
  const auto* normalize = region.nodes.front().descriptor.as<NormalizeDescriptor>();
  if (!is_wired_as_fused_products(region) || normalize == nullptr || normalize->subtract_mean ||
      normalize->axes != AxisSet().set(x.info.rank() - 1) ||
      optional_operand(inputs[0], NormalizeDescriptor::kShiftInput) ||
      (has_gate && !can_make_gate(region.nodes[1], inputs[1], product, inputs.back()))) {
    unsupported("it has no kernel for this region");
  }

  const CompressedMatrix matrix(inputs.back(), product.compression, 1, Product::kScalesInput);
  const Operand residual = optional_operand(inputs.back(), Epilogue::kResidualInput);
  const auto of_gate = [&](size_t input) { return has_gate ? optional_operand(inputs[1], input) : Operand(); };
  const int64_t lanes = cost::items_per_compressed_column(plan.device, columns, ceil_div(depth, kOctet));
  plan.method = Method::Tiles;
  plan.allows_row_strides = false;
  plan.launch(matrix.program("compressed_fusion.cl", needs_all_functions(product.epilogue.activation.operation)),
              "multiply_fused_row", {round_up(columns * lanes, kCompressedItems), kCompressedItems}, y, x,
              optional_operand(inputs[0], NormalizeDescriptor::kScaleInput), matrix.weights, matrix.scales,
              matrix.zero_points, optional_operand(inputs.back(), Epilogue::kBiasInput), residual, of_gate(1),
              of_gate(Product::kScalesInput), of_gate(Product::kZeroPointsInput), of_gate(Epilogue::kBiasInput),
              matrix.parameters, product_parameters(product, y, x, residual), normalize->epsilon,
              divisor(rounds ? rounded_block_of(product) / 4 : 0), std::countr_zero(static_cast<uint64_t>(lanes)));
}

template <>
void describe(LaunchPlan& plan, const CompressedGatherDescriptor& gather) {
  const CompressedMatrix table(plan.inputs, gather.compression, 0, CompressedGatherDescriptor::kScalesInput);
  const Operand indices = plan.input(1);
  const Operand fault = plan.fault(
      [rows = table.parameters.columns](int /*where*/, int64_t index) { return index_out_of_range(index, 0, rows); });
  const int64_t octets = ceil_div(gather.compression.depth, kOctet);
  plan.method = Method::Gather;
  plan.allows_row_strides = false;
  plan.launch(table.program("compressed_gather.cl"), "gather_compressed", {indices.info.elements() * octets},
              plan.output(), table.weights, table.scales, table.zero_points, indices, fault, table.parameters,
              divisor(octets));
}

}  // namespace tercel::opencl
