#pragma once

#include "tercel/tensor.h"

namespace tercel::cli {

/// A run's results as arrays that NumPy has: of its own numbers, or of strings. Narrow numbers are widened. A sequence
/// becomes NAME.0, NAME.1 and so on. A map is its values, with NAME.keys beside them; and so is a sequence of maps,
/// whose values are a row for each.
TensorMap plain_arrays(const TensorMap& outputs);

}  // namespace tercel::cli
