#pragma once

#include <string>
#include <vector>

#include "tercel/session.h"

namespace tercel::cli {

/// A shape for every input: that of its array, its --shape value, or the model's own. A free axis takes the extent
/// given to another of the same name, or 1 if it is the first axis; any other is an error.
ShapeMap resolve_shapes(const Model& model, const std::vector<std::string>& arguments, const TensorMap& arrays = {});

/// The first half of that: the shapes that are given or declared, with the free axes that have no extent by name.
ShapeMap known_shapes(const Model& model, const std::vector<std::string>& arguments, const TensorMap& arrays);

/// The second half.
ShapeMap complete_shapes(const Model& model, ShapeMap shapes);

}  // namespace tercel::cli
