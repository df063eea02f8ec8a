#pragma once

// Plans take and give only dense tensors of numbers. Any other input or output is *carried* by one or two of those. The
// session converts at its edges (runtime/edges.h), and the importer takes the carriers apart and puts them together.
//
//   Declared                   Its carrier, under its own name         Its companion, after all the carriers
//   strings                    int64: their numbers in a StringTable
//   narrow numbers             their `widened_type`
//   a sequence                 all its elements, in one vector         its layout
//   a map                      its values                              its keys
//   a sequence of maps         [maps, keys]                            the keys, which the maps share
//   an optional output         the tensor, or no elements              [1], or no elements
//
// A layout is int64: the count of tensors, and then each one's rank and extents. So [2, 1,3, 0] is a vector of three
// and a scalar. That of an empty optional has no elements.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "graph/model_source.h"

namespace tercel {

constexpr DataType carrier_of(DataType type) {
  return type == DataType::String ? DataType::Int64 : widened_type(type);
}

bool has_companion(const TensorSpec& declared, bool is_output);

/// Whether the carrier is anything but the caller's own tensor.
bool is_carried(const TensorSpec& declared, bool is_output);

/// If any end is carried, or the model has `strings`: moves the ends to `declared`, and puts the carriers in their
/// place.
void add_carriers(ModelDescription& model, std::shared_ptr<const StringTable> strings);

std::vector<int64_t> layout_of(std::span<const Shape> shapes);
std::vector<Shape> shapes_in(std::span<const int64_t> layout);

}  // namespace tercel
