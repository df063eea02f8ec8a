#include "formats/tflite/block_quantization.h"

#include <algorithm>
#include <cstdint>
#include <span>

#include "core/arithmetic.h"
#include "core/errors.h"

namespace tercel::tflite {
namespace {

const TensorEntry& parameter_tensor(const Subgraph& subgraph, int32_t index) {
  return subgraph.tensors[checked_index(index, subgraph.tensors.size(), "tensor")];
}

/// Writers say "no zero points" with -1, or by leaving the field out. That reads as 0, which is also a valid tensor
/// index, so 0 counts only if tensor 0 is a constant that could be the zero points.
bool has_zero_points(const Subgraph& subgraph, const TensorEntry& tensor, const schema::BlockwiseQuantization& blocks) {
  if (blocks.zero_points() != 0) {
    return blocks.zero_points() > 0;
  }
  const TensorEntry& first = subgraph.tensors[0];
  const ConstantPtr& scales = parameter_tensor(subgraph, blocks.scales()).constant;
  return first.constant && scales && blocks.scales() != 0 && &first != &tensor &&
         (!view(blocks.block_shape()).empty() || first.constant->info().shape == scales->info().shape);
}

/// The scales or zero points of the older form, `block_size`, as a column. The file has one for each block of
/// consecutive elements along the last axis, in any shape.
Value per_block_column(Builder& b, const TensorEntry& parameter, int64_t count) {
  if (!parameter.constant || parameter.constant->info().elements() != count) {
    invalid("it has {} blocks, so {} must be a constant with as many elements", count, quote(parameter.name));
  }
  return b.reshape(b.cast(b.constant(parameter.constant), DataType::Float32), {count, 1});
}

/// The scales or zero points of the `block_shape` form, expanded so that they broadcast against the weights. Along each
/// axis, the file has one for each block or one for all. The last block may be short.
Value expanded_to_elements(Builder& b, const TensorEntry& parameter, const Shape& shape, const Shape& block) {
  Shape counts = shape;
  std::ranges::transform(shape, block, counts.begin(),
                         [](int64_t extent, int64_t size) { return ceil_div(extent, size); });
  const auto fits = [](int64_t given, int64_t count) { return given == count || given == 1; };
  if (!parameter.constant || !std::ranges::equal(parameter.constant->info().shape, counts, fits)) {
    invalid("it has {} blocks, so {} must be a constant of that shape", to_string(counts), quote(parameter.name));
  }
  Value spread = b.cast(b.constant(parameter.constant), DataType::Float32);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (block[axis] > 1 && spread.shape()[axis] > 1) {
      const Value block_of_element = b.div(b.iota(shape[axis]), b.integers(Shape{block[axis]}));
      spread = b.gather(spread, block_of_element, static_cast<int64_t>(axis));
    }
  }
  return spread;
}

}  // namespace

Value dequantize_blocks(Builder& b, const Subgraph& subgraph, const TensorEntry& tensor, const Value& stored) {
  const schema::BlockwiseQuantization& blocks = *tensor.table->quantization()->details_as_BlockwiseQuantization();
  const std::span<const int32_t> extents = view(blocks.block_shape());
  const Shape block(extents.begin(), extents.end());
  const int64_t size = blocks.block_size();
  Value levels = b.cast(stored, DataType::Float32);
  if (block.empty()) {
    if (size <= 0 || stored.extent(-1) % size != 0) {
      invalid("blocks of {} do not divide the last axis of {}", size, to_string(stored.shape()));
    }
    levels = b.reshape(levels, {stored.elements() / size, size});
  } else if (block.size() != stored.rank() || std::ranges::min(block) < 1) {
    invalid("its block_shape is {}, but blocks need a positive extent for each axis of {}", to_string(block),
            to_string(stored.shape()));
  }
  const auto spread = [&](int32_t index) {
    const TensorEntry& parameter = parameter_tensor(subgraph, index);
    if (!parameter.obstacle.empty()) {
      unsupported("tensor {} is not supported ({})", quote(parameter.name), parameter.obstacle);
    }
    return block.empty() ? per_block_column(b, parameter, levels.extent(0))
                         : expanded_to_elements(b, parameter, stored.shape(), block);
  };
  if (has_zero_points(subgraph, tensor, blocks)) {
    levels = b.sub(levels, spread(blocks.zero_points()));
  }
  return b.reshape(b.mul(levels, spread(blocks.scales())), stored.shape());
}

}  // namespace tercel::tflite
