// The definition of products and look-ups with compressed weights: widen the weights to float32, and go on as usual.
// Where a backend has no kernel of its own the widening is folded, so it happens once for the model.

#include "graph/composites/compressed_weights.h"

#include <algorithm>
#include <vector>

#include "core/arithmetic.h"
#include "core/errors.h"
#include "graph/axes.h"
#include "graph/composites/composite.h"

namespace tercel {
namespace {

/// Checks the weights, the scales and the zero points, and returns the matrix's rows.
int64_t compressed_rows(const WeightCompression& format, const Operands& in, size_t weights_input,
                        size_t scales_input) {
  const TensorInfo& weights = in[weights_input];
  expect_rank(weights, 2, "weights");
  if (format.depth < 1 || format.block < 1) {
    invalid("the depth is {} and the block size {}, but both must be positive", format.depth, format.block);
  }
  const int64_t rows = weights.shape[0];
  if (weights.type == DataType::Float16 || weights.type == DataType::BFloat16) {
    if (weights.shape[1] != format.depth || format.stored_bits != 16 || in.size() > scales_input) {
      invalid("the weights {} must have rows of {} values, and no scales", to_string(weights), format.depth);
    }
    return rows;
  }
  const auto is_width = [](int bits) { return bits == 2 || bits == 4 || bits == 8; };
  if ((weights.type != DataType::Int8 && weights.type != DataType::UInt8) || !is_width(format.stored_bits) ||
      !is_width(format.bits) || format.bits > format.stored_bits ||
      checked_mul(weights.shape[1], 8 / format.stored_bits) < format.depth) {
    invalid("the weights {} must be bytes, with {} fields of 2, 4 or 8 bits in each row", to_string(weights),
            format.depth);
  }
  const TensorInfo per_block{DataType::Float32, {rows, format.blocks()}};
  in.expect(scales_input, "scales", per_block);
  in.expect_optional(scales_input + 1, "zero points", per_block);
  return rows;
}

/// [rows, depth] as [rows, blocks, block], with zeros after the last.
Value in_blocks(Builder& b, const Value& x, int64_t block) {
  const int64_t size = std::min(block, x.extent(1));
  const int64_t missing = (size - x.extent(1) % size) % size;
  return b.reshape(b.pad(x, {.before = {0, 0}, .after = {0, missing}}), {x.extent(0), -1, size});
}

Value out_of_blocks(Builder& b, const Value& blocks, int64_t depth) {
  return b.slice(b.reshape(blocks, {blocks.extent(0), -1}), 1, 0, depth);
}

/// (fields - zero points) * scales, for float32 fields [rows, depth].
Value scaled_blocks(Builder& b, const WeightCompression& format, const Value& fields, const Value& scales,
                    const Value& zero_points) {
  Value blocks = in_blocks(b, fields, format.block);
  if (zero_points || format.zero_point != 0) {
    blocks = b.sub(blocks, zero_points ? b.unsqueeze(zero_points, Shape{2}) : b.scalar_like(blocks, format.zero_point));
  }
  return out_of_blocks(b, b.mul(blocks, b.unsqueeze(scales, Shape{2})), format.depth);
}

/// Float16 weights have become float32 by the time that a decomposition sees them.
Value decompressed(Builder& b, const WeightCompression& format, const Value& weights, const Value& scales,
                   const Value& zero_points) {
  return scales ? b.apply(DecompressDescriptor{.compression = format}, {weights, scales, zero_points})
                : b.cast(weights, DataType::Float32);
}

/// The input of a product, once it is rounded.
Value rounded_input(Builder& b, const CompressedMatMulDescriptor& product, const Value& x) {
  const RoundRowsDescriptor round{.has_zero_point = product.rounding == InputRounding::AsymmetricRows};
  if (product.rounding != InputRounding::SymmetricBlocks) {
    return product.rounding == InputRounding::None ? x : b.apply(round, {x});
  }
  const int64_t depth = product.compression.depth;
  const Value blocks = in_blocks(b, b.reshape(x, {-1, depth}), product.compression.block);
  return b.reshape(out_of_blocks(b, b.apply(round, {blocks}), depth), x.shape());
}

}  // namespace

Value unpack_fields(Builder& b, const Value& bytes, int bits, int64_t count) {
  if (bits == 8) {
    return b.slice(bytes, 1, 0, count);
  }
  const auto byte = [&](int value) { return b.scalar(DataType::UInt8, value); };
  const Value raw = b.unsqueeze(b.cast(bytes, DataType::UInt8), Shape{2});
  const Value shifts = b.cast(b.mul(b.iota(8 / bits), b.integers(Shape{bits})), DataType::UInt8);
  Value fields =
      b.binary(BinaryOperation::And, b.binary(BinaryOperation::ShiftRight, raw, shifts), byte((1 << bits) - 1));
  if (bytes.type() == DataType::Int8) {  // Extends the sign.
    const int sign = 1 << (bits - 1);
    fields = b.sub(b.cast(b.binary(BinaryOperation::Xor, fields, byte(sign)), DataType::Int8),
                   b.scalar(DataType::Int8, sign));
  }
  return out_of_blocks(b, fields, count);
}

Value dequantize_in_blocks(Builder& b, const Value& integers, const Value& scales, const Value& zero_points,
                           size_t axis, int64_t block) {
  if (integers.elements() == 0) {
    return b.literal({DataType::Float32, integers.shape()}, nullptr);
  }
  const auto along = static_cast<int64_t>(axis);
  const WeightCompression format{.depth = integers.extent(along), .block = std::min(block, integers.extent(along))};
  const Shape counts = with_extent(integers.info(), axis, format.blocks()).shape;
  const auto per_block = [&](const Value& parameter) {
    const Value all = b.broadcast(b.cast(parameter, DataType::Float32), counts);
    return b.reshape(b.move_axis(all, along, -1), {-1, format.blocks()});
  };
  const Value moved = b.move_axis(integers, along, -1);
  const Value rows = b.reshape(moved, {-1, format.depth});
  const Value zeros = zero_points ? per_block(zero_points) : Value();
  const Value reals = size_of(rows.type()) == 1
                          ? b.apply(DecompressDescriptor{.compression = format}, {rows, per_block(scales), zeros})
                          : scaled_blocks(b, format, b.cast(rows, DataType::Float32), per_block(scales), zeros);
  return b.move_axis(b.reshape(reals, moved.shape()), -1, along);
}

template <>
Outputs infer(const DecompressDescriptor& decompress, const Operands& in) {
  const int64_t rows = compressed_rows(decompress.compression, in, 0, DecompressDescriptor::kScalesInput);
  return TensorInfo{DataType::Float32, {rows, decompress.compression.depth}};
}

template <>
std::vector<Value> decompose(Builder& b, const DecompressDescriptor& decompress, const CompositeInputs& in) {
  const WeightCompression& format = decompress.compression;
  const Value scales = in[DecompressDescriptor::kScalesInput];
  if (!scales) {
    return {b.cast(in[0], DataType::Float32)};
  }
  const Value fields = b.cast(unpack_fields(b, in[0], format.stored_bits, format.depth), DataType::Float32);
  return {scaled_blocks(b, format, fields, scales, in[DecompressDescriptor::kZeroPointsInput])};
}

template <>
Outputs infer(const RoundRowsDescriptor& /*round*/, const Operands& in) {
  expect_axis(in[0], 0);
  return in.of_type(0, DataType::Float32);
}

template <>
std::vector<Value> decompose(Builder& b, const RoundRowsDescriptor& round, const CompositeInputs& in) {
  const Value x = in[0];
  const auto constant = [&](double value) { return b.scalar_like(x, value); };
  const auto extreme = [&](ReduceOperation operation, const Value& values) {
    return b.reduce(operation, values, axis_range(x.rank() - 1, x.rank()), true);
  };
  const auto in_steps = [&](const Value& values, const Value& scale) {
    const Value divisor = b.select(b.compare(ComparisonOperation::Equal, scale, constant(0)), constant(1), scale);
    return b.unary(UnaryOperation::Round, b.div(values, divisor));
  };
  if (!round.has_zero_point) {
    const Value scale = b.div(extreme(ReduceOperation::Max, b.abs(x)), constant(127));
    return {b.mul(b.clamp(in_steps(x, scale), -127, 127), scale)};
  }
  const Value low = b.min(extreme(ReduceOperation::Min, x), constant(0));
  const Value high = b.max(extreme(ReduceOperation::Max, x), constant(0));
  const Value scale = b.sub(b.div(high, constant(255)), b.div(low, constant(255)));  // high - low may overflow.
  const Value zero_point = b.clamp(in_steps(b.neg(low), scale), 0, 255);
  return {b.mul(b.sub(b.clamp(b.add(in_steps(x, scale), zero_point), 0, 255), zero_point), scale)};
}

template <>
Outputs infer(const CompressedMatMulDescriptor& product, const Operands& in) {
  const TensorInfo& a = in.of_type(0, DataType::Float32);
  const int64_t columns = compressed_rows(product.compression, in, 1, CompressedMatMulDescriptor::kScalesInput);
  if (a.rank() == 0 || a.channels() != product.compression.depth) {
    invalid("the weights expect rows of {} values, but the input is {}", product.compression.depth, to_string(a));
  }
  const TensorInfo output = with_extent(a, a.rank() - 1, columns);
  in.expect_optional(Epilogue::kBiasInput, "bias", {DataType::Float32, {columns}});
  in.expect_optional(Epilogue::kResidualInput, "residual", output);
  if (product.is_gated) {
    in.expect(Epilogue::kResidualInput, "gate", output);
  }
  return output;
}

template <>
std::vector<Value> decompose(Builder& b, const CompressedMatMulDescriptor& product, const CompositeInputs& in) {
  using Self = CompressedMatMulDescriptor;
  const WeightCompression& format = product.compression;
  const Value rows = rounded_input(b, product, b.with_rank(in[0], 2));
  const Value weights = decompressed(b, format, in[1], in[Self::kScalesInput], in[Self::kZeroPointsInput]);
  const Value residual = in[Epilogue::kResidualInput];
  const Value added = residual && !product.is_gated ? b.with_rank(residual, 2) : Value();
  const Value sums = b.apply(MatMulDescriptor{.transpose_b = true, .epilogue = product.epilogue},
                             {rows, weights, in[Epilogue::kBiasInput], added});
  const Value y = in[0].rank() == 1 ? b.squeeze(sums, Shape{0}) : sums;
  return {product.is_gated ? b.mul(y, residual) : y};
}

template <>
Outputs infer(const CompressedGatherDescriptor& gather, const Operands& in) {
  compressed_rows(gather.compression, in, 0, CompressedGatherDescriptor::kScalesInput);
  Shape shape = in.of_type(1, DataType::Int64).shape;
  shape.push_back(gather.compression.depth);
  return TensorInfo{DataType::Float32, shape};
}

template <>
std::vector<Value> decompose(Builder& b, const CompressedGatherDescriptor& gather, const CompositeInputs& in) {
  using Self = CompressedGatherDescriptor;
  const Value indices = b.reshape(in[1], {-1});
  const auto picked = [&](size_t input) { return in[input] ? b.gather(in[input], indices, 0) : Value(); };
  Shape shape = in[1].shape();
  shape.push_back(gather.compression.depth);
  return {b.reshape(
      decompressed(b, gather.compression, picked(0), picked(Self::kScalesInput), picked(Self::kZeroPointsInput)),
      shape)};
}

}  // namespace tercel
