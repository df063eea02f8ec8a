#pragma once

#include <cstdint>
#include <optional>

#include "tercel/sdk/graph.h"

namespace tercel {

/// A tensor's elements, in row-major order, seen as a matrix of weights.
struct WeightMatrix {
  int64_t outputs;
  int64_t depth;
  bool is_transposed = false;  ///< It is [depth, outputs], and not [outputs, depth].
};

/// The operands of a CompressedMatMul or CompressedGather.
struct StoredWeights {
  WeightCompression compression;
  ValueId fields;
  ValueId scales = kNoValue;
  ValueId zero_points = kNoValue;
};

/// What a float32 constant was widened from, if that can be had as compressed weights. No values are read but the zero
/// points. The same stored tensor always gives the same constants, so a table and its transpose share them.
std::optional<StoredWeights> find_stored_weights(Graph& graph, const ConstantPtr& reals, WeightMatrix matrix);

/// The same weights. If their bytes were unpacked from narrower integers, `bits` says so, and where the rows allow it
/// the fields are the file's own bytes.
StoredWeights with_narrowest_fields(Graph& graph, StoredWeights weights);

}  // namespace tercel
