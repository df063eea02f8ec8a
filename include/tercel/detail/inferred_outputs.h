#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "tercel/model.h"

// Inputs and outputs as ONNX Runtime describes them, for the Python package and the library that stand in for it.
namespace tercel::detail {

/// Extents for free axes, by their names.
using AxisExtents = std::map<std::string, int64_t>;

TERCEL_API TensorSpec with_fixed_axes(TensorSpec spec, const AxisExtents& extents);

/// The model's outputs, with the ranks and extents that the file leaves out wherever they follow from the inputs'.
TERCEL_API std::vector<TensorSpec> infer_outputs(const Model& model, const AxisExtents& extents);

}  // namespace tercel::detail
