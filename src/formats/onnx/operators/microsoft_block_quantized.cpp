// ONNX Runtime's operators on block-quantized weights: integers of 2, 4 or 8 bits, in blocks of neighbours that share
// a scale and a zero point. A weight is (integer - zero point) * scale.

#include <algorithm>

#include "core/arithmetic.h"
#include "core/errors.h"
#include "formats/onnx/operators.h"
#include "graph/axes.h"

namespace tercel::onnx {
namespace {

/// The first `count` integers of each of `rows` rows of bytes, lowest bits first.
Value unpack_bits(Builder& b, const Value& bytes, int64_t bits, int64_t rows, int64_t count) {
  const Value shifts = b.cast(b.mul(b.iota(8 / bits), b.integers(Shape{bits})), DataType::UInt8);
  const Value shifted = b.binary(BinaryOperation::ShiftRight, b.reshape(bytes, {rows, -1, 1}), shifts);
  const Value fields = b.binary(BinaryOperation::And, shifted, b.scalar(DataType::UInt8, (1 << bits) - 1));
  return b.slice(b.reshape(fields, {rows, -1}), 1, 0, count);
}

/// The weights are dequantized once for the model, and the product is in floats whatever `accuracy_level` allows.
Value import_mat_mul_n_bits(Builder& b, const OnnxNode& node) {
  const int64_t depth = node.integer("K");
  const int64_t columns = node.integer("N");
  const int64_t bits = node.integer("bits", 4);
  const int64_t block = node.integer("block_size");
  if (depth < 1 || columns < 1 || block < 1) {
    invalid("K is {}, N is {} and block_size is {}, but each must be positive", depth, columns, block);
  }
  const Value x = node.input(0);
  const int64_t blocks = (depth - 1) / block + 1;
  const auto in_blocks = [&](const Value& values, int64_t size) {
    return b.reshape(b.cast(values, x.type()), {columns, blocks, size});
  };
  Value zero_points = b.scalar_like(x, 1 << (bits - 1));
  if (const Value given = node.optional_input(3)) {
    zero_points = in_blocks(is_float(given.type()) ? given : unpack_bits(b, given, bits, columns, blocks), 1);
  }
  const Value integers = in_blocks(unpack_bits(b, node.input(1), bits, columns, checked_mul(blocks, block)), block);
  const Value reals = b.mul(b.sub(integers, zero_points), in_blocks(node.input(2), 1));
  const Value weights = b.slice(b.reshape(reals, {columns, -1}), 1, 0, depth);
  const Value product =
      b.apply(MatMulDescriptor{.transpose_b = true}, {b.with_rank(x, std::max<size_t>(x.rank(), 2)), weights});
  const Value y = x.rank() == 1 ? b.squeeze(product, Shape{0}) : product;
  return node.has_input(5) ? b.add(y, node.input(5)) : y;
}

/// Only the rows that are picked are unpacked and dequantized.
Value import_gather_block_quantized(Builder& b, const OnnxNode& node) {
  const Value& table = node.stored_input(0);
  const auto axis = static_cast<int64_t>(normalize_axis(node.integer("gather_axis", 0), table.rank()));
  const auto along = static_cast<int64_t>(normalize_axis(node.integer("quantize_axis", 1), table.rank()));
  const int64_t block = node.integer("block_size", 128);
  const bool is_packed = node.operand(0).packed_bits == 0;  // Stored as uint8, several to a byte, and not as int4.
  const int64_t bits = is_packed ? node.integer("bits", 4) : 8;
  if (axis == along || block < 1 || (is_packed && along + 1 != std::ssize(table.shape()))) {
    unsupported("{} must be quantized in blocks along another axis than is gathered, and bytes along their last",
                node.describe_input(0));
  }
  const Value indices = node.input(1);
  const Value scales = widen(b, b.gather(node.stored_input(2), indices, axis));
  const int64_t picked_along = along < axis ? along : along - std::ssize(table.shape());
  const auto picked = [&](size_t index, int64_t count) {
    const Value rows = b.gather(node.stored_input(index), indices, axis);
    Shape shape = rows.shape();
    shape[normalize_axis(picked_along, shape.size())] = count;
    const bool unpacks = bits != 8 && rows.elements() != 0;
    const Value integers = unpacks ? unpack_bits(b, rows, bits, rows.elements() / rows.extent(-1), count) : rows;
    return b.cast(b.reshape(integers, shape), scales.type());
  };
  const int64_t length = table.extent(along) * (8 / bits);
  const auto spread = [&](const Value& x) {
    return b.gather(x, b.div(b.iota(length), b.integers(Shape{block})), picked_along);
  };
  const Value zero_points = node.has_input(3) ? spread(picked(3, scales.extent(picked_along)))
                                              : b.scalar_like(scales, is_packed ? 1 << (bits - 1) : 0);
  return b.mul(b.sub(picked(0, length), zero_points), spread(scales));
}

constexpr Operator kMicrosoftBlockQuantizedOperators[] = {
    {"GatherBlockQuantized",
     import_gather_block_quantized,
     {.inputs = 4, .attributes = "bits:int=2|4|8 block_size:int gather_axis:int quantize_axis:int"}},
    {"MatMulNBits",
     import_mat_mul_n_bits,
     {.inputs = 6,
      .attributes = "K:int N:int bits:int=2|4|8 block_size:int weight_prepacked:int=0",
      .lacked_input = {{4, "g_idx"}}}},
};

}  // namespace

std::span<const Operator> microsoft_block_quantized_operators() {
  return kMicrosoftBlockQuantizedOperators;
}

}  // namespace tercel::onnx
