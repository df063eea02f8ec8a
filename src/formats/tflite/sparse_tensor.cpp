// Decodes TFLite's sparse tensors, which use the format of the TACO compiler (Kjolstad et al., 2017): a generalisation
// of CSR in which each axis is either dense or compressed.
//
// For example, [[0, 5, 0], [7, 0, 8]] in CSR has dense rows and compressed columns, with the segments {0, 1, 3}, the
// indices {1, 0, 2} and the values {5, 7, 8}: row r has the entries from segments[r] up to segments[r + 1].

#include "formats/tflite/sparse_tensor.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <variant>
#include <vector>

#include "core/arithmetic.h"
#include "core/errors.h"
#include "formats/model_limits.h"
#include "graph/constants/constant_store.h"

namespace tercel::tflite {
namespace {

/// A list of int32, uint16 or uint8 from the file, read as int64.
class IndexArray {
 public:
  IndexArray() = default;

  IndexArray(schema::SparseIndexVector type, const void* table) {
    if (type == schema::SparseIndexVector::Int32Vector) {
      values_ = values_of<schema::Int32Vector>(table);
    } else if (type == schema::SparseIndexVector::Uint16Vector) {
      values_ = values_of<schema::Uint16Vector>(table);
    } else if (type == schema::SparseIndexVector::Uint8Vector) {
      values_ = values_of<schema::Uint8Vector>(table);
    }
  }

  int64_t size() const {
    return std::visit([](auto values) -> int64_t { return std::ssize(values); }, values_);
  }

  int64_t operator[](int64_t position) const {
    return std::visit([position](auto values) -> int64_t { return values[position]; }, values_);
  }

 private:
  template <typename Table>
  static auto values_of(const void* table) -> decltype(view(std::declval<Table>().values())) {
    return view(or_defaults(static_cast<const Table*>(table)).values());
  }

  std::variant<std::span<const int32_t>, std::span<const uint16_t>, std::span<const uint8_t>> values_;
};

/// The values are the leaves of a tree with one level for each axis, and one more for each axis that is divided into
/// blocks. In a dense level, each node of the level above has every index as a child. In a compressed one, node `p` has
/// those in segment `p` of `indices`.
struct Level {
  int64_t extent = 0;
  int64_t stride = 0;  // In the dense tensor.
  bool compressed = false;
  IndexArray segments;
  IndexArray indices;
};

std::vector<Level> parse_levels(const Shape& shape, const schema::SparsityParameters& sparsity) {
  const std::span<const int32_t> order = view(sparsity.traversal_order());
  const std::span<const int32_t> block_map = view(sparsity.block_map());
  const auto& metadata = tables(sparsity.dim_metadata());
  const size_t count = shape.size() + block_map.size();
  std::vector<int32_t> axes(std::min(count, 2 * shape.size()));
  std::iota(axes.begin(), axes.end(), 0);
  if (order.size() != count || metadata.size() != count || !std::ranges::is_permutation(order, axes)) {
    invalid("its sparse layout must visit each of {} axes and {} block axes once", shape.size(), block_map.size());
  }

  std::vector<Level> levels(count);
  const auto level_of = [&](size_t axis) -> Level& {
    return levels[std::ranges::find(order, static_cast<int32_t>(axis)) - order.begin()];
  };
  for (size_t depth = 0; depth < count; ++depth) {
    const schema::DimensionMetadata& entry = *metadata[depth];
    levels[depth] = {.extent = entry.dense_size(),
                     .compressed = entry.format() != schema::DimensionType::DENSE,
                     .segments = {entry.array_segments_type(), entry.array_segments()},
                     .indices = {entry.array_indices_type(), entry.array_indices()}};
  }
  const Strides strides = dense_strides(shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    level_of(axis).extent = shape[axis];
    level_of(axis).stride = strides[axis];
  }
  for (size_t index = 0; index < block_map.size(); ++index) {
    Level& blocks = level_of(checked_index(block_map[index], shape.size(), "blocked axis"));
    Level& within = level_of(shape.size() + index);
    if (within.extent <= 0 || blocks.extent % within.extent != 0) {
      invalid("sparse blocks of {} do not divide axis {} of {}", within.extent, block_map[index], to_string(shape));
    }
    within.stride = blocks.stride;
    blocks.stride = checked_mul(blocks.stride, within.extent);
    blocks.extent /= within.extent;
  }
  return levels;
}

/// Checks a level that has `parents` nodes above it, and returns how many it has itself.
int64_t count_nodes(const Level& level, int64_t parents) {
  if (!level.compressed) {
    return checked_mul(parents, level.extent);
  }
  const int64_t nodes = level.indices.size();
  bool sound = level.segments.size() - 1 == parents && level.segments[0] == 0 && level.segments[parents] == nodes;
  for (int64_t parent = 0; sound && parent < parents; ++parent) {
    sound = level.segments[parent] <= level.segments[parent + 1];
  }
  if (!sound) {
    invalid("its sparse segments must be {} positions that rise from 0 to {}", parents + 1, nodes);
  }
  for (int64_t node = 0; node < nodes; ++node) {
    if (level.indices[node] < 0 || level.indices[node] >= level.extent) {
      invalid("sparse index {} is outside an axis of extent {}", level.indices[node], level.extent);
    }
  }
  return nodes;
}

void place_values(std::span<const Level> levels, int64_t node, const std::byte* values, std::byte* dense,
                  size_t element_size) {
  if (levels.empty()) {
    std::memcpy(dense, values + node * element_size, element_size);
    return;
  }
  const Level& level = levels.front();
  const int64_t first = level.compressed ? level.segments[node] : node * level.extent;
  const int64_t last = level.compressed ? level.segments[node + 1] : first + level.extent;
  for (int64_t child = first; child < last; ++child) {
    const int64_t index = level.compressed ? level.indices[child] : child - first;
    place_values(levels.subspan(1), child, values, dense + index * level.stride * element_size, element_size);
  }
}

}  // namespace

ConstantPtr sparse_constant(const TensorInfo& info, const schema::SparsityParameters& sparsity,
                            const std::shared_ptr<const ModelFile>& file, FileRange values, ReadBudget& budget) {
  if (info.type == DataType::Bool || info.bytes() == 0) {
    invalid("a sparse tensor must hold numbers, but this is {}", to_string(info));
  }
  check_sparse_size(info);
  std::vector<Level> levels = parse_levels(info.shape, sparsity);
  int64_t leaves = 1;
  for (const Level& level : levels) {
    budget.spend(level.segments.size() + level.indices.size());
    leaves = count_nodes(level, leaves);
  }
  const size_t element_size = size_of(info.type);
  if (checked_mul(leaves, static_cast<int64_t>(element_size)) > static_cast<int64_t>(values.size)) {
    invalid("its buffer has {} bytes, but its sparse layout has {} {} values", values.size, leaves,
            to_string(info.type));
  }
  // The levels point into the file's in-memory outline, so the decoder keeps the file alive.
  return decoded_constant(
      info, file_bytes(file, values),
      [file, levels = std::move(levels), element_size](std::span<const std::byte> stored, std::byte* dense) {
        place_values(levels, 0, stored.data(), dense, element_size);
      });
}

}  // namespace tercel::tflite
