#pragma once

#include <cstddef>
#include <vector>

#include "graph/builder.h"
#include "graph/shape_rules/operands.h"

// A composite operation is one that simpler operations can spell, such as attention. Importers emit it whole, so a
// backend that has a fused kernel finds it without any pattern matching. Its `decompose` function serves all the other
// backends, through DecompositionMutator, and is also what `reference` runs, so the two cannot disagree.
//
// A new composite needs a descriptor that derives from CompositeDescriptor, and a file in this folder that specialises
// `infer` and `decompose`. No backend has to be told.

namespace tercel {

/// What a decomposition starts from. The shape rule has checked the inputs, and float16 has become float32.
struct CompositeInputs {
  std::vector<Value> values;

  /// The narrowest type for statistics that can overflow or cancel, such as a variance. It is float32 in a plan, and
  /// float64 on `reference`, which has to be more accurate than the kernels that are checked against it.
  DataType statistics_type;

  /// An empty Value if the input is absent.
  Value operator[](size_t index) const { return index < values.size() ? values[index] : Value(); }
};

/// Spells a composite in simpler operations, which may be composites too, and returns its outputs. It must not resolve
/// a value. A composite that does not specialise it fails to link.
template <typename D>
std::vector<Value> decompose(Builder& b, const D& /*parameters*/, const CompositeInputs& in);

}  // namespace tercel
