#pragma once

#include <optional>

#include "core/digest.h"
#include "tercel/sdk/constant.h"

namespace tercel {

/// Stands for the bytes that a recipe computes, given their type and shape. It reads none of them. Empty if the recipe
/// does not say all that they depend on, as with a decoder that holds a table of its own.
std::optional<Digest> digest_of(const Constant::Recipe& recipe);

}  // namespace tercel
