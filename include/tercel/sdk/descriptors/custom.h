#pragma once

#include <memory>
#include <vector>

#include "tercel/sdk/descriptors/base.h"
#include "tercel/sdk/tensor_info.h"

namespace tercel {
// NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): that is how a descriptor replaces a default.
struct CustomKernel;

/// Exactly `inputs` -> the outputs of a kernel from <tercel/custom_operator.h>, on the host. It is never folded.
struct CustomDescriptor : BaseDescriptor {
  static constexpr std::string_view kName = "Custom";

  std::vector<TensorInfo> inputs = {};
  std::shared_ptr<const CustomKernel> kernel = {};

  auto fields() const { return std::tie(inputs, kernel); }
  OperationProperties properties() const { return {.foldable = false}; }
  bool operator==(const CustomDescriptor&) const = default;
};
// NOLINTEND(bugprone-derived-method-shadowing-base-method)
}  // namespace tercel
