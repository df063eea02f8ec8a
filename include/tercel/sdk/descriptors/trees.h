#pragma once

#include <memory>

#include "tercel/sdk/descriptors/base.h"

namespace tercel {
// NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): that is how a descriptor replaces a default.
struct Forest;

/// x [rows, features] -> [rows, targets], of the forest's type, which is float32 or float64. Each row goes down each
/// decision tree to a leaf, and the leaves' weights are combined by target, in float64 and in the order of the trees.
/// The forest is opaque outside the library.
struct TreeEnsembleDescriptor : BaseDescriptor {
  static constexpr std::string_view kName = "TreeEnsemble";

  std::shared_ptr<const Forest> forest = {};

  auto fields() const { return std::tie(forest); }
  bool operator==(const TreeEnsembleDescriptor&) const = default;
};
// NOLINTEND(bugprone-derived-method-shadowing-base-method)
}  // namespace tercel
