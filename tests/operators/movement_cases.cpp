#include "core/errors.h"
#include "operators/operator_cases.h"

namespace tercel::operator_tests {
namespace {

void add_transposes(CaseList& list, const Tensor& x) {
  Shape order;
  while (order.size() < x.shape().size()) {
    order.push_back(static_cast<int64_t>(order.size()));
  }
  do {
    list.add(to_string(order), TransposeDescriptor{.dim_mappings = PermutationVector(order)}, {x});
  } while (std::next_permutation(order.begin(), order.end()));
}

/// A concatenation of parts with these extents along `axis`, and the split that undoes it.
void add_concat_and_split(CaseList& list, DataType type, Shape shape, size_t axis, const std::vector<int64_t>& sizes) {
  Inputs parts;
  for (const int64_t size : sizes) {
    shape[axis] = size;
    parts.emplace_back(list.random_of(type, shape));
  }
  const ConcatDescriptor concat{.axis = axis};
  list.add(text("axis {}", axis), concat, parts);
  list.add(text("axis {}", axis), SplitDescriptor{.axis = axis, .sizes = sizes}, {reference_output(concat, parts)});
}

void add_slices(CaseList& list, const Tensor& x) {
  const SliceDescriptor slices[] = {
      {{}, {1, 0, 0}, {1, 1, 1}, {2, 5, 19}}, {{}, {0, 1, 3}, {1, 1, 1}, {3, 3, 13}},
      {{}, {0, 1, 1}, {2, 2, 3}, {2, 2, 6}},  {{}, {2, 4, 18}, {-1, -1, -1}, {3, 5, 19}},
      {{}, {0, 4, 7}, {1, -2, 1}, {3, 3, 1}}, {{}, {1, 2, 3}, {1, INT64_MAX, 1}, {1, 1, 1}}};
  for (SliceDescriptor slice : slices) {
    const std::string label = text("from {} by {}", to_string(slice.starts), to_string(slice.steps));
    list.add(label, slice, {x});
    const Tensor starts = int64s({3}, {slice.starts.begin(), slice.starts.end()});
    slice.starts = {0, 0, 0};
    list.add(label, slice, {x, starts});
  }
}

void add_pads(CaseList& list, DataType type) {
  for (const PadMode mode : enumerators(PadMode::Constant, PadMode::Wrap)) {
    const auto add = [&](const Shape& shape, const Shape& before, const Shape& after) {
      list.add(text("{}, {} and {}", label_of(mode), to_string(before), to_string(after)),
               PadDescriptor{{}, mode, before, after}, {list.random_of(type, shape), tensor(type, {}, {9})});
    };
    add({2, 4, 5, 19}, {0, 1, 2, 0}, {0, 2, 1, 0});
    add({1, 2, 3, 5}, {0, 0, 0, 0}, {0, 0, 0, 12});
    add({2, 1, 3}, {1, 3, 7}, {5, 2, 1});
    add({3, 4}, {0, 0}, {0, 0});
    add({5}, {2}, {3});
    if (type == DataType::Float32) {
      add({1, 57, 55, 35}, {0, 1, 1, 0}, {0, 1, 2, 0});
    }
  }
  list.add("empty", PadDescriptor{{}, PadMode::Constant, {1, 0}, {1, 2}},
           {Tensor(type, {0, 3}), tensor(type, {}, {9})});
}

}  // namespace

void add_movement_cases(CaseList& list) {
  for (const DataType type : kMovedTypes) {
    const Tensor x = list.random_of(type, {3, 5, 19});
    list.add("", CopyDescriptor{}, {x});
    list.add("", CopyDescriptor{}, {list.random_of(type, {})});
    for (const Shape& shape : {Shape{15, 19}, Shape{3, 95}, Shape{19, 1, 3, 5}}) {
      list.add(to_string(shape), ReshapeDescriptor{.shape = shape}, {x});
    }
    add_transposes(list, list.random_of(type, {9, 17, 35}));
    add_slices(list, x);
    add_pads(list, type);
    for (const size_t axis : {0, 1, 2}) {
      add_concat_and_split(list, type, {3, 5, 7}, axis, {1, 17, 0, 4});
    }
    add_concat_and_split(list, type, {3, 5}, 1, {1, 1});
    for (const Shape& shape : {Shape{1, 1, 1}, Shape{1, 1, 19}, Shape{3, 5, 1}, Shape{3, 1, 19}, Shape{1, 5, 1}}) {
      list.add("", BroadcastDescriptor{.shape = {3, 5, 19}}, {list.random_of(type, shape)});
    }
  }
  for (const int64_t length : kRowLengths) {
    const TransposeDescriptor swap{.dim_mappings = {1, 0}};
    list.add("", swap, {list.random({length, 37})});
    list.add("", swap, {list.random({37, length})});
    list.add("short runs", TransposeDescriptor{.dim_mappings = {1, 0, 2}},
             {list.random_of(DataType::UInt8, {9, 2, length})});
  }
  add_transposes(list, list.random({2, 3, 1, 5}));
  list.add("", TransposeDescriptor{.dim_mappings = {0, 1, 4, 2, 5, 3}}, {list.random({2, 3, 2, 2, 5, 7})});
  const SliceDescriptor window{.starts = {0, 0}, .steps = {1, -1}, .shape = {2, 3}};
  for (const int64_t start : {int64_t{1}, int64_t{5}, INT64_MAX, INT64_MIN}) {
    list.add("outside", window, {list.random({4, 5}), int64s({2}, {0, start})}).fails = true;
  }

  // Large enough for many tasks.
  const Tensor image = list.random({1, 3, 227, 229});
  const Tensor features = list.random({1, 45, 47, 67});
  list.add("", TransposeDescriptor{.dim_mappings = {0, 2, 3, 1}}, {image});
  list.add("", TransposeDescriptor{.dim_mappings = {0, 3, 1, 2}}, {features});
  list.add("", TransposeDescriptor{.dim_mappings = {0, 3, 1, 2}}, {list.random({1, 83, 79, 3})});
  list.add("ten axes", TransposeDescriptor{.dim_mappings = {9, 7, 5, 3, 1, 8, 6, 4, 2, 0}},
           {list.random_of(DataType::Int16, {5, 2, 2, 3, 2, 2, 2, 2, 2, 4})});
  list.add("channel shuffle", TransposeDescriptor{.dim_mappings = {0, 1, 3, 2}}, {list.random({13, 14, 2, 58})});
  list.add("", TransposeDescriptor{.dim_mappings = {1, 2, 0}}, {list.random({5, 7, 1})});
  list.add("", TransposeDescriptor{.dim_mappings = {1, 0, 2}}, {list.random({5, 7, 1})});
  list.add("", CopyDescriptor{}, {features});
  list.add("", SliceDescriptor{{}, {0, 1, 0, 2}, {1, 1, 1, 1}, {1, 43, 47, 64}}, {features});
  list.add("", BroadcastDescriptor{.shape = features.shape()}, {list.random({1, 1, 47, 1})});
  add_concat_and_split(list, DataType::Float32, features.shape(), 3, {24, 43});
}

void add_indexing_cases(CaseList& list) {
  for (const DataType type : kMovedTypes) {
    const Tensor x = list.random_of(type, {4, 5, 19});
    for (const size_t axis : {0, 1, 2}) {
      const std::string label = text("axis {}", axis);
      const int64_t extent = x.shape()[axis];
      for (const Shape& shape : {Shape{}, Shape{7}, Shape{2, 3}}) {
        list.add(label, GatherDescriptor{.axis = axis}, {x, list.indices(shape, extent)});
      }
      Shape picked{3, 4, 17};
      picked[axis] = 6;
      list.add(label, GatherElementsDescriptor{.axis = axis}, {x, list.indices(picked, extent)});
      list.add(label, ScatterElementsDescriptor{.axis = axis},
               {x, list.indices(picked, extent), list.random_of(type, picked)});
      list.add("", GatherNdDescriptor{}, {x, list.indices({2, 3, static_cast<int64_t>(axis) + 1}, 4)});
    }
    list.add("batched", GatherDescriptor{.axis = 1, .batch_dims = 1}, {x, list.indices({4, 3}, 5)});
    list.add("batched", GatherDescriptor{.axis = 2, .batch_dims = 1}, {x, list.indices({4, 2, 3}, 19)});
    list.add("batched", GatherDescriptor{.axis = 2, .batch_dims = 2}, {x, list.indices({4, 5}, 19)});
    list.add("batched", GatherNdDescriptor{.batch_dims = 1}, {x, list.indices({4, 3, 1}, 5)});
    list.add("batched", GatherNdDescriptor{.batch_dims = 2}, {x, list.indices({4, 5, 1}, 19)});
  }

  const Tensor table = list.random({211, 131});
  list.add("rows", GatherDescriptor{.axis = 0}, {table, list.indices({1031}, 211)});
  list.add("columns", GatherDescriptor{.axis = 1}, {table, list.indices({601}, 131)});
  list.add("", GatherElementsDescriptor{.axis = 1}, {table, list.indices({211, 401}, 131)});
  list.add("", GatherNdDescriptor{}, {table, list.indices({1031, 1}, 211)});
  for (const int64_t index : {int64_t{211}, int64_t{-212}, INT64_MAX, INT64_MIN}) {
    for (const Descriptor& gather :
         {Descriptor(GatherDescriptor{}), Descriptor(GatherElementsDescriptor{}), Descriptor(GatherNdDescriptor{})}) {
      list.add(text("index {}", index), gather, {table, int64s({2, 1}, {0, index})}).fails = true;
    }
  }
  list.add("empty", GatherDescriptor{}, {list.random({0, 3}), int64s({1}, {0})}).fails = true;

  for (const ScatterOperation operation : enumerators(ScatterOperation::Replace, ScatterOperation::Min)) {
    for (const DataType type : {DataType::Float32, DataType::Int32, DataType::Int64}) {
      const auto values = [&](const Shape& shape) { return list.random(shape, -2e9, 2e9, type); };
      list.add(label_of(operation), ScatterNdDescriptor{.operation = operation},
               {values({4, 5, 7}), list.indices({9, 2}, 4), values({9, 7})});
      list.add(label_of(operation), ScatterElementsDescriptor{.axis = 1, .operation = operation},
               {values({4, 5, 7}), list.indices({3, 6, 5}, 5), values({3, 6, 5})});
    }
    list.add(label_of(operation), ScatterNdDescriptor{.operation = operation},
             {floats({4}, {1, kNan}), int64s({4, 1}, {0, 1, 2, 2}), floats({4}, {kNan, 2, 3, 0})});
  }
  list.add("no updates", ScatterNdDescriptor{}, {counting({3, 2}), int64s({0, 1}, {0}), counting({0, 2})});
  list.add("out of range", ScatterNdDescriptor{}, {counting({3}), int64s({1, 1}, {3}), counting({1})}).fails = true;
  list.add("out of range", ScatterElementsDescriptor{}, {counting({3}), int64s({1}, {-4}), counting({1})}).fails = true;

  list.add("", NonZeroDescriptor{}, {list.random_of(DataType::Bool, {3, 5, 7})});
  for (const DataType type : {DataType::UInt8, DataType::Int16, DataType::Float32, DataType::Float64}) {
    list.add("", NonZeroDescriptor{}, {tensor(type, {3, 7}, {0, -0.0, 128, kNan, 1})});
    list.add("", NonZeroDescriptor{}, {tensor(type, {}, {1})});
  }
  list.add("", NonZeroDescriptor{}, {int64s({2}, {INT64_MIN, 0})});
  list.add("", NonZeroDescriptor{}, {counting({0, 2})});
}

}  // namespace tercel::operator_tests
