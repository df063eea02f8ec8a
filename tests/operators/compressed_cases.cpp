// Products and look-ups with compressed weights. Results are near 1, so that an input which is rounded to the wrong
// integer changes them by far more than the tolerance.

#include <cmath>

#include "core/arithmetic.h"
#include "core/errors.h"
#include "operators/operator_cases.h"
#include "operators/sme_kernels.h"

namespace tercel::operator_tests {
namespace {

constexpr Tolerance kCompressedTolerance{.absolute = 1e-5, .relative = 1e-5};

enum class ZeroPoints : uint8_t { Constant, Integers, Reals };

struct StoredMatrix {
  int64_t rows;
  int64_t depth;
  int64_t block;
  int stored_bits;
  int bits = stored_bits;
  DataType type = DataType::UInt8;
  ZeroPoints zero_points = ZeroPoints::Constant;
  DataType scales_fit = DataType::Float32;
  int64_t spare_bytes = 0;
};

struct CompressedOperands {
  WeightCompression format;
  Tensor weights;
  Inputs block_values = {};  ///< Scales and zero points.
};

CompressedOperands random_compressed(CaseList& list, const StoredMatrix& matrix) {
  WeightCompression format{matrix.depth, matrix.block, matrix.stored_bits, matrix.bits};
  const double size = 2 / std::sqrt(static_cast<double>(matrix.depth));
  if (is_float(matrix.type)) {
    return {format, list.random({matrix.rows, matrix.depth}, -size, size).cast(matrix.type)};
  }
  const int range = 1 << matrix.bits;
  const int least = matrix.type == DataType::Int8 ? -range / 2 : 0;
  const Tensor weights(matrix.type, {matrix.rows, ceil_div(matrix.depth * matrix.stored_bits, 8) + matrix.spare_bytes});
  const int64_t in_byte = 8 / matrix.stored_bits;
  const Tensor fields = list.random({static_cast<int64_t>(weights.byte_size()) * in_byte}, 0, range, DataType::Int32);
  auto* bytes = static_cast<uint8_t*>(weights.mutable_data());
  std::fill_n(bytes, weights.byte_size(), 0);
  int64_t at = 0;
  for (const int32_t field : fields.values<int32_t>()) {
    bytes[at / in_byte] |= ((field + least) & ((1 << matrix.stored_bits) - 1)) << (at % in_byte * matrix.stored_bits);
    ++at;
  }

  const Shape blocks{matrix.rows, format.blocks()};
  Inputs values{list.random(blocks, -size / range, 2 * size / range).cast(matrix.scales_fit).cast(DataType::Float32)};
  format.zero_point = least + range / 2 - (matrix.rows % 2 == 0 ? 0 : 1);
  if (matrix.zero_points != ZeroPoints::Constant) {
    const DataType type = matrix.zero_points == ZeroPoints::Integers ? DataType::Int32 : DataType::Float32;
    values.emplace_back(list.random(blocks, least, least + range, type).cast(DataType::Float32));
  }
  return {format, weights, values};
}

std::string describe_matrix(const StoredMatrix& matrix) {
  return text("{} bits in {}, blocks of {}", matrix.bits, matrix.stored_bits, matrix.block);
}

/// Every kind of field, block, scale and zero point. The widths leave a part of a panel, and of a vector.
std::vector<StoredMatrix> stored_matrices() {
  using enum DataType;
  using enum ZeroPoints;
  return {
      {34, 64, 32, 4, 4, UInt8, Constant, BFloat16},
      {33, 75, 32, 4, 4, UInt8, Integers, Float16, 10},
      {7, 150, 64, 4, 4, Int8, Reals},
      {17, 41, 41, 4, 4, Int8},
      {9, 50, 7, 4, 4, UInt8, Integers},
      {5, 67, 19, 4, 2, Int8},
      {16, 48, 16, 8, 4, Int8, Constant, Float16},
      {35, 37, 100, 8, 8, Int8},
      {8, 70, 24, 8, 8, UInt8, Reals, BFloat16},
      {3, 5, 1, 8, 2, UInt8},
      {18, 140, 128, 2, 2, UInt8, Integers},
      {6, 45, 17, 2, 2, Int8},
      {1, 1, 1, 8},
      {37, 35, 1, 16, 16, Float16},
      {10, 50, 20, 16, 16, BFloat16},
  };
}

OperatorCase& add_compressed_product(CaseList& list, const StoredMatrix& matrix, const Tensor& x,
                                     CompressedMatMulDescriptor product, bool has_bias = false,
                                     bool has_residual = false) {
  const CompressedOperands operands = random_compressed(list, matrix);
  product.compression = operands.format;
  Shape shape = x.shape();
  shape.back() = matrix.rows;
  Inputs inputs{x, operands.weights, has_bias ? std::optional(list.random({matrix.rows})) : std::nullopt,
                has_residual ? std::optional(list.random(shape)) : std::nullopt};
  inputs.insert(inputs.end(), operands.block_values.begin(), operands.block_values.end());
  return list.add(text("{}, rounding {}", describe_matrix(matrix), static_cast<int>(product.rounding)), product, inputs,
                  kCompressedTolerance);
}

const std::vector<InputRounding> kRoundings = enumerators(InputRounding::None, InputRounding::AsymmetricRows);

void add_compressed_epilogue_cases(CaseList& list) {
  const ElementwiseUnaryDescriptor silu{.operation = UnaryOperation::Silu};
  const ElementwiseUnaryDescriptor clamp{.operation = UnaryOperation::Clamp, .alpha = -0.25F, .beta = 0.5F};
  for (const auto& [rows, rounding] : {std::pair(1, InputRounding::SymmetricRows), std::pair(7, InputRounding::None)}) {
    const auto add = [&, x = list.random({rows, 1, 20}), mode = rounding](Epilogue epilogue, bool is_gated,
                                                                          bool has_residual) {
      add_compressed_product(list, {37, 20, 16, 4}, x, {.rounding = mode, .epilogue = epilogue, .is_gated = is_gated},
                             true, has_residual);
    };
    add({}, false, true);
    add({}, true, true);
    for (const ElementwiseUnaryDescriptor& activation : {silu, clamp}) {
      add({activation}, false, false);
      add({activation}, false, true);
      add({activation, true}, false, true);
      add({activation}, true, true);
    }
  }
}

/// The largest fields meet the largest inputs, where a sum in 16 bits would be the first to overflow.
void add_extreme_field_cases(CaseList& list) {
  for (const int bits : {4, 8}) {
    for (const int64_t rows : {1, 12}) {
      for (const InputRounding rounding : {InputRounding::SymmetricRows, InputRounding::AsymmetricRows}) {
        Inputs& inputs =
            add_compressed_product(list, {2, 64, 64, bits}, floats({rows, 64}, {-1}), {.rounding = rounding}).inputs;
        inputs[1] = tensor(DataType::UInt8, inputs[1]->shape(), {255});
      }
    }
  }
}

/// With a scale of 1, these lie halfway between integers, and go to the even one. The second row is all zeros.
void add_rounding_tie_cases(CaseList& list) {
  for (const InputRounding rounding : kRoundings) {
    const double least = rounding == InputRounding::AsymmetricRows ? -128 : -127;
    const Tensor x = generate(DataType::Float32, {2, 32}, [&](int64_t at) {
      return at >= 32 ? 0 : at % 16 == 0 ? 127 : at % 16 == 1 ? least : static_cast<double>(at) - 15.5;
    });
    add_compressed_product(list, {5, 32, 16, 8}, x, {.rounding = rounding}).tolerance.absolute = 1e-4;
  }
}

/// An RMS normalisation of one row, a product that makes a gate if `has_gate`, and a product.
void add_fused_products(CaseList& list, const StoredMatrix& matrix, InputRounding rounding, bool has_gate) {
  Inputs inputs{list.random({1, 1, matrix.depth}, -3, 3), list.random({matrix.depth})};
  RegionDescriptor region{.nodes = {{NormalizeDescriptor{.axes = 0b100, .subtract_mean = false},
                                     std::vector(2, RegionDescriptor::kOutside)}}};
  const auto add_product = [&](CompressedMatMulDescriptor product, const std::optional<Tensor>& residual) {
    const CompressedOperands operands = random_compressed(list, matrix);
    product.compression = operands.format;
    Inputs own{operands.weights, list.random({matrix.rows}), residual};
    own.insert(own.end(), operands.block_values.begin(), operands.block_values.end());
    std::vector sources(1 + own.size(), RegionDescriptor::kOutside);
    sources[0] = 0;
    if (product.is_gated) {
      sources[Epilogue::kResidualInput] = 1;
      own.erase(own.begin() + Epilogue::kResidualInput - 1);
    }
    region.nodes.push_back({product, sources});
    inputs.insert(inputs.end(), own.begin(), own.end());
  };
  const Epilogue silu{{.operation = UnaryOperation::Silu}};
  if (has_gate) {
    add_product({.rounding = rounding}, std::nullopt);
    add_product({.rounding = rounding, .epilogue = silu, .is_gated = true}, std::nullopt);
  } else {
    add_product({.rounding = rounding, .epilogue = silu}, list.random({1, 1, matrix.rows}));
  }
  region.results = {region.nodes.size() - 1};
  list.add(describe_matrix(matrix), region, inputs, kCompressedTolerance).method = "tiles";
}

}  // namespace

void add_compressed_fusion_cases(CaseList& list) {
  std::vector<StoredMatrix> matrices = stored_matrices();
  matrices.push_back({21, 1096, 32, 4});
  matrices.push_back({3, 4096, 1, 16, 16, DataType::Float16});
  for (const StoredMatrix& matrix : matrices) {
    for (const bool has_gate : {false, true}) {
      add_fused_products(list, matrix, InputRounding::None, has_gate);
      if (matrix.block % 4 == 0 && matrix.block <= matrix.depth) {
        add_fused_products(list, matrix, InputRounding::SymmetricBlocks, has_gate);
      }
    }
  }
}

void add_compressed_product_cases(CaseList& list) {
  // One row, a few, and many with a last tile that is not full.
  size_t turn = 0;
  for (const StoredMatrix& matrix : stored_matrices()) {
    for (const int64_t rows : {1, 3, 23}) {
      for (const InputRounding rounding : {InputRounding::None, kRoundings[1 + turn++ % 3]}) {
        add_compressed_product(list, matrix, list.random({rows, matrix.depth}, -0.5, 1), {.rounding = rounding});
      }
    }
    ++turn;
  }

  // Several passes along the depth, long blocks, and several tasks.
  for (const InputRounding rounding : {InputRounding::None, InputRounding::SymmetricBlocks}) {
    add_compressed_product(list, {3, 1400, 640, 4}, list.random({23, 1400}), {.rounding = rounding});
  }
  add_compressed_product(list, {3, 1301, 1301, 8, 8, DataType::Int8}, list.random({30, 1301}, 0, 1),
                         {.rounding = InputRounding::AsymmetricRows});
  add_compressed_product(list, {70, 1100, 16, 8}, list.random({1100}), {.rounding = InputRounding::AsymmetricRows},
                         true, true);
  add_compressed_product(list, {33, 16, 16, 4}, list.random({2, 100, 16}), {.rounding = InputRounding::SymmetricRows},
                         true, true);

  // Whole octets with one scale each, at every width, deeper than a device stages at once, and over several tiles.
  for (const StoredMatrix& matrix :
       {StoredMatrix{3, 4168, 8, 2, 2, DataType::Int8},
        StoredMatrix{3, 4168, 32, 4, 4, DataType::Int8, ZeroPoints::Reals},
        StoredMatrix{3, 1048, 1048, 8, 8, DataType::Int8}, StoredMatrix{5, 264, 1, 16, 16, DataType::Float16},
        StoredMatrix{5, 264, 1, 16, 16, DataType::BFloat16}}) {
    for (const int64_t rows : {1, 2}) {
      const bool has_blocks = !is_float(matrix.type);
      add_compressed_product(list, matrix, list.random({rows, matrix.depth}),
                             {.rounding = has_blocks ? InputRounding::SymmetricBlocks : InputRounding::None});
    }
  }
  add_compressed_product(list, {261, 40, 8, 4}, list.random({133, 40}), {.is_gated = true}, true, true);
  // Several tiles each way, deep enough to be split, whose last split ends within a step.
  add_compressed_product(list, {67, 296, 8, 4}, list.random({73, 296}), {.is_gated = true}, true, true);

  // A zero point that is too large for integer sums.
  OperatorCase& far =
      add_compressed_product(list, {4, 512, 512, 4}, floats({2, 512}, {1}), {.rounding = InputRounding::SymmetricRows});
  CompressedMatMulDescriptor moved = *far.descriptor.as<CompressedMatMulDescriptor>();
  moved.compression.zero_point = 1 << 20;
  far.descriptor = moved;

  add_compressed_epilogue_cases(list);
  add_extreme_field_cases(list);
  add_rounding_tie_cases(list);
}

// SME takes 32 rows and 32 columns at a time, and a call has up to 192 rows.
void add_sme_compressed_float_cases(CaseList& list) {
  using enum DataType;
  const Epilogue silu{{.operation = UnaryOperation::Silu}};
  add_compressed_product(list, {41, 160, 32, 4, 4, UInt8, ZeroPoints::Integers, Float16}, list.random({64, 160}),
                         {.rounding = InputRounding::SymmetricBlocks, .epilogue = silu, .is_gated = true}, true, true);
  add_compressed_product(list, {33, 50, 32, 4}, list.random({197, 50}), {}, true);
  add_compressed_product(list, {70, 260, 128, 4, 4, Int8}, list.random({33, 260}), {});
  add_compressed_product(list, {32, 141, 1, 16, 16, Float16}, list.random({61, 141}), {});
}

void add_sme_compressed_byte_cases(CaseList& list) {
  using enum DataType;
  add_compressed_product(list, {41, 530, 256, 4, 4, UInt8, ZeroPoints::Integers, BFloat16}, list.random({31, 530}),
                         {.rounding = InputRounding::SymmetricBlocks}, true, true);
  add_compressed_product(list, {33, 601, 601, 8, 8, Int8}, list.random({49, 601}, 0, 1),
                         {.rounding = InputRounding::AsymmetricRows}, true);
  add_compressed_product(list, {9, 256, 256, 4}, list.random({197, 256}), {.rounding = InputRounding::SymmetricRows});
}

void add_compressed_gather_cases(CaseList& list) {
  const auto add = [&](const StoredMatrix& matrix, const Tensor& indices) -> OperatorCase& {
    const CompressedOperands operands = random_compressed(list, matrix);
    Inputs inputs{operands.weights, indices};
    inputs.insert(inputs.end(), operands.block_values.begin(), operands.block_values.end());
    return list.add(describe_matrix(matrix), CompressedGatherDescriptor{.compression = operands.format}, inputs);
  };
  for (const StoredMatrix& matrix : stored_matrices()) {
    add(matrix, list.indices({2, 9}, matrix.rows));
  }
  add({40, 1100, 4, 4}, list.indices({11}, 40));
  add({4, 20, 16, 4}, int64s({}, {3}));
  add({4, 20, 16, 4}, int64s({2}, {0, 4})).fails = true;
  add({4, 20, 16, 4}, int64s({1}, {-5})).fails = true;
  add({0, 20, 16, 4}, int64s({1}, {0})).fails = true;
}

}  // namespace tercel::operator_tests
