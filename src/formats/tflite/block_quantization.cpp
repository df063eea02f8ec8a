#include "formats/tflite/block_quantization.h"

#include <algorithm>
#include <cstdint>
#include <span>

#include "core/arithmetic.h"
#include "core/errors.h"
#include "graph/composites/compressed_weights.h"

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

/// The scales or zero points of the older form, `block_size`. The file has one for each block of consecutive elements
/// along the last axis, in any shape.
Value listed_by_block(Builder& b, const TensorEntry& parameter, const Shape& counts) {
  if (!parameter.constant || parameter.constant->info().elements() != element_count(counts)) {
    invalid("it has {} blocks, so {} must be a constant with as many elements", element_count(counts),
            quote(parameter.name));
  }
  return b.reshape(b.constant(parameter.constant), counts);
}

/// The scales or zero points of the `block_shape` form, repeated so that only the blocks along `kept_axis` remain.
/// Along each axis, the file has one for each block or one for all. The last block may be short.
Value repeated_across(Builder& b, const TensorEntry& parameter, const Shape& shape, const Shape& block,
                      const Shape& counts, size_t kept_axis) {
  const auto fits = [](int64_t given, int64_t count) { return given == count || given == 1; };
  if (!parameter.constant || !std::ranges::equal(parameter.constant->info().shape, counts, fits)) {
    invalid("it has {} blocks, so {} must be a constant of that shape", to_string(counts), quote(parameter.name));
  }
  Value spread = b.constant(parameter.constant);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (axis != kept_axis && block[axis] > 1 && spread.shape()[axis] > 1) {
      const Value block_of_element = b.div(b.iota(shape[axis]), b.integers(Shape{block[axis]}));
      spread = b.gather(spread, block_of_element, static_cast<int64_t>(axis));
    }
  }
  return spread;
}

}  // namespace

Value dequantize_blocks(Builder& b, const Subgraph& subgraph, const TensorEntry& tensor, const Value& stored) {
  const schema::BlockwiseQuantization& blocks = *tensor.table->quantization()->details_as_BlockwiseQuantization();
  const Shape& shape = stored.shape();
  const std::span<const int32_t> extents = view(blocks.block_shape());
  Shape block(extents.begin(), extents.end());
  if (extents.empty()) {
    const int64_t size = blocks.block_size();
    if (size <= 0 || stored.extent(-1) % size != 0) {
      invalid("blocks of {} do not divide the last axis of {}", size, to_string(shape));
    }
    block = Shape(shape.size(), 1);
    block.back() = size;
  } else if (block.size() != shape.size() || std::ranges::min(block) < 1) {
    invalid("its block_shape is {}, but blocks need a positive extent for each axis of {}", to_string(block),
            to_string(shape));
  }
  Shape counts = shape;
  size_t longest = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    counts[axis] = ceil_div(shape[axis], block[axis]);
    longest = block[axis] >= block[longest] ? axis : longest;
  }
  const auto per_block = [&](int32_t index) {
    const TensorEntry& parameter = parameter_tensor(subgraph, index);
    if (!parameter.obstacle.empty()) {
      unsupported("tensor {} is not supported ({})", quote(parameter.name), parameter.obstacle);
    }
    return extents.empty() ? listed_by_block(b, parameter, counts)
                           : repeated_across(b, parameter, shape, block, counts, longest);
  };
  const Value zero_points = has_zero_points(subgraph, tensor, blocks) ? per_block(blocks.zero_points()) : Value();
  return dequantize_in_blocks(b, stored, per_block(blocks.scales()), zero_points, longest, block[longest]);
}

}  // namespace tercel::tflite
