// The definition of products and look-ups with compressed weights: widen the weights to float32, and go on as usual.
// Where a backend has no kernel of its own the widening is folded, so it happens once for the model.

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

/// The fields of [rows, bytes], as [rows, depth] bytes.
Value unpacked_fields(Builder& b, const WeightCompression& format, const Value& bytes) {
  const int bits = format.stored_bits;
  if (bits == 8) {
    return b.slice(bytes, 1, 0, format.depth);
  }
  const auto byte = [&](int value) { return b.scalar(DataType::UInt8, value); };
  const Value raw =
      b.apply(BitCastDescriptor{.type = DataType::UInt8, .shape = {bytes.extent(0), bytes.extent(1), 1}}, {bytes});
  const Value shifts = b.cast(b.mul(b.iota(8 / bits), b.integers(Shape{bits})), DataType::UInt8);
  Value fields =
      b.binary(BinaryOperation::And, b.binary(BinaryOperation::ShiftRight, raw, shifts), byte((1 << bits) - 1));
  if (bytes.type() == DataType::Int8) {  // Extends the sign.
    const int sign = 1 << (bits - 1);
    fields = b.sub(b.cast(b.binary(BinaryOperation::Xor, fields, byte(sign)), DataType::Int8),
                   b.scalar(DataType::Int8, sign));
  }
  return out_of_blocks(b, fields, format.depth);
}

Value widened(Builder& b, const WeightCompression& format, const Value& stored, const Value& scales,
              const Value& zero_points) {
  if (!scales) {
    return b.cast(stored, DataType::Float32);
  }
  const Value fields = in_blocks(b, b.cast(unpacked_fields(b, format, stored), DataType::Float32), format.block);
  const Value zeros = zero_points ? b.unsqueeze(zero_points, Shape{2}) : b.scalar_like(fields, format.zero_point);
  return out_of_blocks(b, b.mul(b.sub(fields, zeros), b.unsqueeze(scales, Shape{2})), format.depth);
}

/// The reals that [rows, depth] stands for once each block is rounded to 8 bits.
Value rounded_rows(Builder& b, const Value& rows, int64_t block, bool has_zero_point) {
  const Value x = in_blocks(b, rows, block);
  const auto constant = [&](double value) { return b.scalar_like(x, value); };
  const auto extreme = [&](ReduceOperation operation, const Value& values) {
    return b.reduce(operation, values, axis_range(2, 3), true);
  };
  const auto round = [&](const Value& values) { return b.unary(UnaryOperation::Round, values); };
  const Value low = has_zero_point ? b.min(extreme(ReduceOperation::Min, x), constant(0)) : Value();
  const Value scale = has_zero_point ? b.sub(b.div(b.max(extreme(ReduceOperation::Max, x), constant(0)), constant(255)),
                                             b.div(low, constant(255)))
                                     : b.div(extreme(ReduceOperation::Max, b.abs(x)), constant(127));
  const Value divisor = b.select(b.compare(ComparisonOperation::Equal, scale, constant(0)), constant(1), scale);
  Value steps = round(b.div(x, divisor));
  if (has_zero_point) {
    const Value zero_point = b.clamp(round(b.div(b.neg(low), divisor)), 0, 255);
    steps = b.sub(b.clamp(b.add(steps, zero_point), 0, 255), zero_point);
  } else {
    steps = b.clamp(steps, -127, 127);
  }
  return out_of_blocks(b, b.mul(steps, scale), rows.extent(1));
}

}  // namespace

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
  Value rows = b.reshape(in[0], {-1, format.depth});
  if (product.rounding != InputRounding::None) {
    rows = rounded_rows(b, rows, product.rounding == InputRounding::SymmetricBlocks ? format.block : format.depth,
                        product.rounding == InputRounding::AsymmetricRows);
  }
  const Value weights = widened(b, format, in[1], in[Self::kScalesInput], in[Self::kZeroPointsInput]);
  const Shape shape = with_extent(in[0].info(), in[0].rank() - 1, weights.extent(0)).shape;
  const Value residual = in[Epilogue::kResidualInput];
  const Value y = b.apply(MatMulDescriptor{.transpose_b = true, .epilogue = product.epilogue},
                          {rows, weights, in[Epilogue::kBiasInput],
                           residual && !product.is_gated ? b.reshape(residual, {-1, weights.extent(0)}) : Value()});
  return {product.is_gated ? b.mul(b.reshape(y, shape), residual) : b.reshape(y, shape)};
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
      widened(b, gather.compression, picked(0), picked(Self::kScalesInput), picked(Self::kZeroPointsInput)), shape)};
}

}  // namespace tercel
