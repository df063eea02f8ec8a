#pragma once

#include <cstddef>
#include <cstdint>

#include "graph/builder.h"

namespace tercel {

/// The first `count` fields of `bits` bits in each row of a matrix of bytes, lowest bits first, as a byte each.
Value unpack_fields(Builder& b, const Value& bytes, int bits, int64_t count);

/// (integers - zero points) * scales, as float32, where `block` neighbours along `axis` share a scale. The scales, and
/// the zero points if there are any, must broadcast to one for each block. Bytes go through a Decompress, which lets
/// CompressedWeightsMutator find them again.
Value dequantize_in_blocks(Builder& b, const Value& integers, const Value& scales, const Value& zero_points,
                           size_t axis, int64_t block);

}  // namespace tercel
