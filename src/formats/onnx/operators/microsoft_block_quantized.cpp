// ONNX Runtime's operators on block-quantized weights: integers of 2, 4 or 8 bits, in blocks of neighbours that share
// a scale and a zero point. A weight is (integer - zero point) * scale.

#include <algorithm>

#include "core/arithmetic.h"
#include "core/errors.h"
#include "core/narrow_types.h"
#include "formats/onnx/operators.h"
#include "graph/axes.h"
#include "graph/composites/compressed_weights.h"

namespace tercel::onnx {
namespace {

// The `accuracy_level` that lets a product round its input to 8 bits. The lower ones allow only floats.
constexpr int64_t kInt8AccuracyLevel = 4;

// ONNX Runtime rounds at most so many inputs by one scale, however long the weights' blocks are.
constexpr int64_t kLongestRoundedBlock = 256;

/// An input as a matrix. Files give it in several shapes, so only its size is checked.
Value input_as_matrix(Builder& b, const OnnxNode& node, size_t index, std::string_view role, const Shape& shape) {
  if (node.stored_input(index).elements() != element_count(shape)) {
    invalid("{} holds the {}, so it must have {} rows of {}", node.describe_input(index), role, shape[0], shape[1]);
  }
  return b.reshape(node.input(index), shape);
}

void expect_type(const OnnxNode& node, size_t index, bool fits, std::string_view wanted) {
  if (!fits) {
    invalid("{} is {}, but must be {}", node.describe_input(index), to_string(node.stored_input(index).type()), wanted);
  }
}

/// MatMulNBits' zero points, as float32 [columns, blocks]. Integers are packed like the weights, row by row.
Value block_zero_points(Builder& b, const OnnxNode& node, const WeightCompression& format, int64_t columns) {
  const DataType type = node.stored_input(3).type();
  expect_type(node, 3, type == DataType::UInt8 || is_float(type), "uint8 or floats");
  if (is_float(type)) {
    return b.cast(input_as_matrix(b, node, 3, "zero points", {columns, format.blocks()}), DataType::Float32);
  }
  const Value bytes = input_as_matrix(b, node, 3, "zero points", {columns, ceil_div(format.blocks(), 8 / format.bits)});
  return b.cast(unpack_fields(b, bytes, format.bits, format.blocks()), DataType::Float32);
}

Value import_mat_mul_n_bits(Builder& b, const OnnxNode& node) {
  const int64_t depth = node.integer("K");
  const int64_t columns = node.integer("N");
  const auto bits = static_cast<int>(node.integer("bits", 4));
  const int64_t block = node.integer("block_size");
  if (depth < 1 || columns < 1 || block < 1 || block % (8 / bits) != 0) {
    invalid("K is {}, N is {} and block_size is {}, but each must be positive, and a block must fill whole bytes",
            depth, columns, block);
  }
  const Value x = node.input_of_rank_at_least(0, 1);
  if (x.extent(-1) != depth) {
    invalid("K is {}, so the rows of {} must have that length", depth, node.describe_input(0));
  }
  expect_type(node, 0, x.type() == DataType::Float32, "float32, float16 or bfloat16");
  expect_type(node, 1, node.stored_input(1).type() == DataType::UInt8, "uint8");
  expect_type(node, 2, is_float(node.stored_input(2).type()), "floats");

  CompressedMatMulDescriptor product{
      .compression = {
          .depth = depth, .block = block, .stored_bits = bits, .bits = bits, .zero_point = 1 << (bits - 1)}};
  WeightCompression& format = product.compression;
  const Value weights =
      input_as_matrix(b, node, 1, "weights", {columns, checked_mul(format.blocks(), block / (8 / bits))});
  Value scales = b.cast(input_as_matrix(b, node, 2, "scales", {columns, format.blocks()}), DataType::Float32);
  Value zero_points = node.has_input(3) ? block_zero_points(b, node, format, columns) : Value();
  const Value bias =
      node.has_input(5) ? b.reshape(input_as_matrix(b, node, 5, "bias", {1, columns}), {columns}) : Value();

  // As in ONNX Runtime, zero points that may have fractions keep the product in floats.
  const bool has_fractions = zero_points && is_float(node.stored_input(3).type());
  if (node.integer("accuracy_level", 0) == kInt8AccuracyLevel && !has_fractions) {
    product.rounding = InputRounding::SymmetricBlocks;
    if (block > kLongestRoundedBlock && block % kLongestRoundedBlock == 0) {
      format.block = kLongestRoundedBlock;
      const Value long_blocks = b.div(b.iota(format.blocks()), b.integers(Shape{block / format.block}));
      scales = b.gather(scales, long_blocks, 1);
      zero_points = zero_points ? b.gather(zero_points, long_blocks, 1) : Value();
    }
  }
  return b.apply(product, {x, weights, bias, Value(), scales, zero_points});
}

/// Any table becomes a matrix, with the gathered axis outermost and the quantized one along its rows.
Value import_gather_block_quantized(Builder& b, const OnnxNode& node) {
  const Value& table = node.stored_input(0);
  const size_t axis = normalize_axis(node.integer("gather_axis", 0), table.rank());
  const size_t along = normalize_axis(node.integer("quantize_axis", 1), table.rank());
  const int64_t block = node.integer("block_size", 128);
  const DataType table_type = node.operand(0).type().value();
  const int type_bits = is_narrow(table_type) ? bits_of_narrow(table_type) : 0;
  const bool is_packed = type_bits == 0;  // Stored as uint8, several to a byte, and not as int4.
  if (axis == along || block < 1 || (is_packed && along + 1 != table.rank()) || table.elements() == 0) {
    unsupported(
        "{} must have elements, quantized in blocks along another axis than is gathered, and bytes along their last",
        node.describe_input(0));
  }
  expect_type(node, 0, !is_packed || table.type() == DataType::UInt8, "uint8, or integers of 4 or 2 bits");
  expect_type(node, 1, is_integer(node.stored_input(1).type()), "integers");
  expect_type(node, 2, is_float(node.stored_input(2).type()), "floats");
  const int bits = is_packed ? static_cast<int>(node.integer("bits", 4)) : type_bits;
  const int stored_bits = is_packed ? bits : 8;
  const WeightCompression format{.depth = table.shape()[along] * (8 / stored_bits),
                                 .block = block,
                                 .stored_bits = stored_bits,
                                 .bits = bits,
                                 .zero_point = is_packed ? 1 << (bits - 1) : 0};

  const auto later_along = static_cast<int64_t>(along < axis ? along + 1 : along);
  const auto reordered = [&](const Value& x) {
    return b.move_axis(b.move_axis(x, static_cast<int64_t>(axis), 0), later_along, -1);
  };
  const auto per_block = [&](size_t index, std::string_view role, int64_t width) {
    Shape shape = table.shape();
    shape[along] = width;
    if (node.stored_input(index).shape() != shape) {
      invalid("{} holds the {} of {}, so it must be {}", node.describe_input(index), role, node.describe_input(0),
              to_string(shape));
    }
    return b.reshape(reordered(node.input(index)), {-1, width});
  };
  const Value scales = b.cast(per_block(2, "scales", format.blocks()), DataType::Float32);
  Value zero_points;
  if (node.has_input(3)) {
    expect_type(node, 3, node.stored_input(3).type() == table.type(), "of the table's type");
    const Value bytes = per_block(3, "zero points", ceil_div(format.blocks(), 8 / stored_bits));
    zero_points = b.cast(unpack_fields(b, bytes, stored_bits, format.blocks()), DataType::Float32);
  }

  const Value fields = reordered(table);
  const Value indices = b.cast(node.input(1), DataType::Int64);
  Value rows = indices;
  if (table.rank() > 2) {  // An index picks several rows of the matrix.
    const Shape row_numbers(fields.shape().begin(), fields.shape().end() - 1);
    rows = b.gather(b.reshape(b.iota(scales.extent(0)), row_numbers), indices, 0);
  }
  Value y = b.apply(CompressedGatherDescriptor{.compression = format},
                    {b.reshape(fields, {-1, fields.extent(-1)}), rows, scales, zero_points});
  const auto index_axes = static_cast<int64_t>(indices.rank());
  y = b.move_axis(y, -1, index_axes + later_along - 1);
  for (int64_t outer = 0; outer < static_cast<int64_t>(axis); ++outer) {
    y = b.move_axis(y, index_axes + outer, outer);
  }
  return y;
}

constexpr Operator kMicrosoftBlockQuantizedOperators[] = {
    {"GatherBlockQuantized",
     import_gather_block_quantized,
     {.inputs = 4, .attributes = "bits:int=2|4|8 block_size:int gather_axis:int quantize_axis:int"}},
    {"MatMulNBits",
     import_mat_mul_n_bits,
     {.inputs = 6,
      .attributes = "K:int N:int bits:int=2|4|8 block_size:int accuracy_level:int=0|1|2|3|4 weight_prepacked:int=0",
      .lacked_input = {{4, "g_idx"}}}},
};

}  // namespace

std::span<const Operator> microsoft_block_quantized_operators() {
  return kMicrosoftBlockQuantizedOperators;
}

}  // namespace tercel::onnx
