#include <algorithm>
#include <array>

#include "core/arithmetic.h"
#include "core/errors.h"
#include "formats/tflite/operators.h"
#include "graph/axes.h"

namespace tercel::tflite {
namespace {

Value import_transpose(Builder& b, const TfliteNode& node) {
  const Value& x = node.input(0);
  std::vector<int64_t> order = resolve_exactly(b, node.input(1), x.rank());
  for (int64_t& axis : order) {
    axis = static_cast<int64_t>(normalize_axis(axis, x.rank()));
  }
  return b.transpose(x, PermutationVector(order));
}

Value import_tile(Builder& b, const TfliteNode& node) {
  return b.tile(node.input(0), resolve_exactly(b, node.input(1), node.input(0).rank()));
}

// Joining and splitting.

Value import_concatenation(Builder& b, const TfliteNode& node) {
  const auto& options = node.options<schema::ConcatenationOptions>();
  std::vector<Value> parts = node.inputs();
  if (node.input(0).rank() == 0) {
    for (Value& part : parts) {
      part = b.with_rank(part, 1);
    }
  }
  return activate(b, b.concat(std::move(parts), options.axis()), options.fused_activation_function());
}

Value import_pack(Builder& b, const TfliteNode& node) {
  const std::array<int64_t, 1> axis{node.options<schema::PackOptions>().axis()};
  std::vector<Value> parts = node.inputs();
  for (Value& part : parts) {
    part = b.unsqueeze(part, axis);
  }
  return b.concat(std::move(parts), axis[0]);
}

std::vector<Value> split_evenly(Builder& b, const Value& x, int64_t axis, size_t count) {
  const int64_t size = x.extent(axis) / static_cast<int64_t>(count);
  if (size * static_cast<int64_t>(count) != x.extent(axis)) {
    invalid("axis {} of {} does not split into {} equal parts", axis, to_string(x.shape()), count);
  }
  return b.split(x, axis, std::vector<int64_t>(count, size));
}

std::vector<Value> import_unpack(Builder& b, const TfliteNode& node) {
  const std::array<int64_t, 1> axis{node.options<schema::UnpackOptions>().axis()};
  std::vector<Value> parts = split_evenly(b, node.input(0), axis[0], node.output_count());
  for (Value& part : parts) {
    part = b.squeeze(part, axis);
  }
  return parts;
}

std::vector<Value> import_split(Builder& b, const TfliteNode& node) {
  return split_evenly(b, node.input(1), b.resolve_integer(node.input(0)), node.output_count());
}

std::vector<Value> import_split_v(Builder& b, const TfliteNode& node) {
  const Value& x = node.input(0);
  std::vector<int64_t> sizes = resolve_exactly(b, node.input(1), node.output_count());
  const int64_t axis = b.resolve_integer(node.input(2));
  if (const auto rest = std::ranges::find(sizes, -1); rest != sizes.end()) {
    int64_t others = 1;  // Cancels the -1.
    for (const int64_t size : sizes) {
      others = checked_add(others, size);
    }
    *rest = x.extent(axis) - std::max<int64_t>(others, 0);
  }
  return b.split(x, axis, std::move(sizes));
}

// Borders.

/// The widths in a [count, 2] operand, for `count` axes from `first` on.
PadDescriptor resolve_widths(Builder& b, const Value& widths, size_t first, size_t count, size_t rank) {
  const std::vector<int64_t> values = resolve_exactly(b, widths, 2 * count);
  if (const auto negative = std::ranges::find_if(values, [](int64_t width) { return width < 0; });
      negative != values.end()) {
    invalid("a border is {} wide, but none may be negative", *negative);
  }
  PadDescriptor pad{.before = PerAxis<int64_t>(rank, 0), .after = PerAxis<int64_t>(rank, 0)};
  for (size_t axis = 0; axis < count; ++axis) {
    pad.before[first + axis] = values[2 * axis];
    pad.after[first + axis] = values[2 * axis + 1];
  }
  return pad;
}

Value import_pad(Builder& b, const TfliteNode& node) {
  const Value& x = node.input(0);
  return b.pad(x, resolve_widths(b, node.input(1), 0, x.rank(), x.rank()), node.optional_input(2));
}

Value import_mirror_pad(Builder& b, const TfliteNode& node) {
  const Value& x = node.input(0);
  PadDescriptor pad = resolve_widths(b, node.input(1), 0, x.rank(), x.rank());
  const bool reflect = node.options<schema::MirrorPadOptions>().mode() == schema::MirrorPadMode::REFLECT;
  pad.mode = reflect ? PadMode::Reflect : PadMode::Symmetric;
  return b.pad(x, pad);
}

Value import_dilate(Builder& b, const TfliteNode& node) {
  return dilate(b, node.input(0), Shape(resolve_exactly(b, node.input(1), node.input(0).rank())), node.input(2));
}

// Moving blocks of pixels to and from other axes.

int64_t count_blocks(const Value& x, size_t axis, int64_t block) {
  if (block <= 0 || x.shape()[axis] % block != 0) {
    invalid("blocks of {} do not divide axis {} of {}", block, axis, to_string(x.shape()));
  }
  return x.shape()[axis] / block;
}

Value import_space_to_depth(Builder& b, const TfliteNode& node) {
  const Value& x = node.input(0, 4);
  const int64_t block = node.options<schema::SpaceToDepthOptions>().block_size();
  const int64_t height = count_blocks(x, 1, block);
  const int64_t width = count_blocks(x, 2, block);
  const int64_t run = checked_mul(block, x.extent(3));
  const Value blocks = b.transpose(b.reshape(x, {x.extent(0), height, block, width, run}), {0, 1, 3, 2, 4});
  return b.reshape(blocks, {x.extent(0), height, width, checked_mul(block, run)});
}

Value import_depth_to_space(Builder& b, const TfliteNode& node) {
  const Value& x = node.input(0, 4);
  const int64_t block = node.options<schema::DepthToSpaceOptions>().block_size();
  const int64_t run = count_blocks(x, 3, block);
  const int64_t channels = count_blocks(x, 3, block * block);
  const Value rows = b.transpose(b.reshape(x, {x.extent(0), x.extent(1), x.extent(2), block, run}), {0, 1, 3, 2, 4});
  return b.reshape(rows, {x.extent(0), checked_mul(x.extent(1), block), checked_mul(x.extent(2), block), channels});
}

Shape resolve_block(Builder& b, const TfliteNode& node) {
  const Shape block = resolve_shape(b, node.input(1));
  if (block.size() >= node.input(0).rank()) {
    invalid("the block {} has too many axes for {}", to_string(block), to_string(node.input(0).shape()));
  }
  return block;
}

/// From [N, count 1, block 1, count 2, block 2, ..., rest] to [block 1, block 2, ..., N, count 1, count 2, ..., rest].
PermutationVector blocks_first(size_t spatial_rank) {
  const auto last = static_cast<int64_t>(2 * spatial_rank + 1);
  PerAxis<int64_t> order;
  for (int64_t axis = 2; axis < last; axis += 2) {
    order.push_back(axis);
  }
  order.push_back(0);
  for (int64_t axis = 1; axis <= last; axis += 2) {
    order.push_back(axis);
  }
  return PermutationVector(order);
}

Value import_space_to_batch(Builder& b, const TfliteNode& node) {
  const Shape block = resolve_block(b, node);
  const Value x = b.pad(node.input(0), resolve_widths(b, node.input(2), 1, block.size(), node.input(0).rank()));
  Shape split{x.extent(0)};
  Shape result = x.shape();
  result[0] = checked_mul(x.extent(0), element_count(block));
  for (size_t axis = 0; axis < block.size(); ++axis) {
    result[axis + 1] = count_blocks(x, axis + 1, block[axis]);
    split.push_back(result[axis + 1]);
    split.push_back(block[axis]);
  }
  split.push_back(extent_product(x.shape(), block.size() + 1, x.rank()));
  return b.reshape(b.transpose(b.reshape(x, split), blocks_first(block.size())), result);
}

Value import_batch_to_space(Builder& b, const TfliteNode& node) {
  const Shape block = resolve_block(b, node);
  const Value& x = node.input(0);
  PadDescriptor crop = resolve_widths(b, node.input(2), 1, block.size(), x.rank());
  Shape result = x.shape();
  result[0] = count_blocks(x, 0, element_count(block));
  Shape split = block;
  split.push_back(result[0]);
  for (size_t axis = 1; axis <= block.size(); ++axis) {
    split.push_back(result[axis]);
    result[axis] = checked_mul(result[axis], block[axis - 1]);
    crop.before[axis] *= -1;
    crop.after[axis] *= -1;
  }
  split.push_back(extent_product(x.shape(), block.size() + 1, x.rank()));
  return b.pad(b.reshape(b.transpose(b.reshape(x, split), blocks_first(block.size()).inverse()), result), crop);
}

constexpr OperatorImporter kMovementImporters[] = {
    {Code::TRANSPOSE, import_transpose, reads(2), Scales::Ignored},
    {Code::TILE, import_tile, reads(2), Scales::Ignored},
    {Code::CONCATENATION, import_concatenation, reads<schema::ConcatenationOptions>(Reads::kAny), Scales::Shared},
    {Code::PACK, import_pack, reads<schema::PackOptions>(Reads::kAny), Scales::Shared},
    {Code::UNPACK, import_unpack, reads<schema::UnpackOptions>(1, Reads::kAny), Scales::Ignored},
    {Code::SPLIT, import_split, reads(2, Reads::kAny), Scales::Ignored},
    {Code::SPLIT_V, import_split_v, reads(3, Reads::kAny), Scales::Ignored},
    {Code::PAD, import_pad, reads(3), Scales::Shared, /*plain_input=*/1},
    {Code::PADV2, import_pad, reads(3), Scales::Shared, /*plain_input=*/1},
    {Code::MIRROR_PAD, import_mirror_pad, reads<schema::MirrorPadOptions>(2), Scales::Ignored},
    {Code::DILATE, import_dilate, reads(3), Scales::Ignored},
    {Code::SPACE_TO_DEPTH, import_space_to_depth, reads<schema::SpaceToDepthOptions>(1), Scales::Ignored},
    {Code::DEPTH_TO_SPACE, import_depth_to_space, reads<schema::DepthToSpaceOptions>(1), Scales::Ignored},
    {Code::SPACE_TO_BATCH_ND, import_space_to_batch, reads(3), Scales::Shared},
    {Code::BATCH_TO_SPACE_ND, import_batch_to_space, reads(3), Scales::Ignored},
};

}  // namespace

Value dilate(Builder& b, Value x, const Shape& dilations, const Value& filler) {
  for (size_t axis = 0; axis < dilations.size(); ++axis) {
    if (dilations[axis] < 1) {
      invalid("the dilations are {}, but must be positive", to_string(dilations));
    }
    if (dilations[axis] == 1) {
      continue;
    }
    const AroundAxis around = around_axis(x.shape(), axis);
    const Value spread = b.pad(b.reshape(x, {around.outer, around.extent, 1, around.inner}),
                               {.before = {0, 0, 0, 0}, .after = {0, 0, dilations[axis] - 1, 0}}, filler);
    Shape shape = x.shape();
    shape[axis] = checked_mul(around.extent, dilations[axis]);
    x = b.slice(b.reshape(spread, shape), static_cast<int64_t>(axis), 0,
                std::max<int64_t>(shape[axis] - dilations[axis] + 1, 0));
  }
  return x;
}

Family movement_operators() {
  return kMovementImporters;
}

}  // namespace tercel::tflite
