#include "operators/operator_cases.h"

namespace tercel::operator_tests {
namespace {

void add_overflow_cases(CaseList& list, CacheOverflow overflow) {
  const CacheUpdateDescriptor update{.axis = 1, .extent = 7, .overflow = overflow};
  for (const int64_t start : {INT64_MIN, int64_t{-1}, int64_t{0}, int64_t{4}, int64_t{5}, int64_t{20}, INT64_MAX}) {
    list.add(label_of(overflow), update, {list.random({2, 7, 3}), list.random({2, 3, 3}), int64s({2}, {2, start})})
        .fails = overflow == CacheOverflow::Refuse && (start < 0 || start > 4);
  }
}

/// Two heads of 8, among three, in the rows [2, 5, 24] of a product.
void add_fresh_head_cases(CaseList& list) {
  CacheUpdateDescriptor update{.axis = 2, .extent = 9, .fresh_heads = FreshHeads{{8, 120, 8, 24}, 5}};
  Inputs inputs{list.random({2, 2, 9, 8}), list.random({2, 5, 24}), int64s({2}, {4, 1})};
  list.add("heads in place", update, inputs);
  inputs.resize(CacheUpdateDescriptor::kCosinesInput);
  inputs.insert(inputs.end(), {list.random({6, 3}), list.random({6, 3}), list.indices({2, 5}, 6)});
  for (const bool interleaved : {false, true}) {
    update.interleaved = interleaved;
    list.add("rotated", update, inputs);
  }
  inputs.back() = int64s({1, 1}, {6});
  list.add("past the tables", update, inputs).fails = true;
}

}  // namespace

void add_cache_cases(CaseList& list) {
  for (const DataType type : kMovedTypes) {
    for (size_t axis = 0; axis < 3; ++axis) {
      Shape fresh{5, 5, 5};
      fresh[axis] = 2;
      for (const int64_t extent : {4, 5, 9}) {
        list.add("", CacheUpdateDescriptor{.axis = axis, .extent = extent, .fill = 3},
                 {list.random_of(type, {5, 5, 5}), list.random_of(type, fresh), int64s({1}, {extent - 3})});
      }
    }
  }
  for (const CacheOverflow overflow : enumerators(CacheOverflow::Refuse, CacheOverflow::Wrap)) {
    add_overflow_cases(list, overflow);
  }
  const CacheUpdateDescriptor update{.axis = 1, .extent = 6};
  const auto none = std::nullopt;
  list.add("no past", update, {list.random({2, 0, 3}), list.random({2, 4, 3}), int64s({1}, {0})});
  list.add("no new positions", update, {list.random({2, 4, 3}), list.random({2, 0, 3}), int64s({1}, {0})});
  list.add("padding", update, {floats({2, 6, 1}, {1, 2, 3, 4, kNan, kNan}), none, none, int64s({}, {4})});
  for (size_t input = CacheUpdateDescriptor::kCacheLengthInput; input <= CacheUpdateDescriptor::kOutputPitchInput;
       ++input) {
    for (const int64_t wrong : {-1, 7}) {
      Inputs inputs(input + 1);
      inputs.front() = list.random({2, 6, 3});
      inputs.back() = int64s({}, {wrong});
      list.add("a length or pitch out of range", update, inputs).fails = true;
    }
  }
  list.add("a gap", CacheUpdateDescriptor{.axis = 1, .extent = 6, .allows_gap = false},
           {list.random({2, 3, 3}), list.random({2, 1, 3}), int64s({1}, {4})})
      .fails = true;
  list.add("many tasks", CacheUpdateDescriptor{.axis = 1, .extent = 700, .overflow = CacheOverflow::Wrap},
           {list.random({2, 700, 64}), list.random({2, 300, 64}), int64s({2}, {230, 650})});
  add_fresh_head_cases(list);
}

}  // namespace tercel::operator_tests
