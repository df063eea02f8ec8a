#pragma once

#include <vector>

#include "tercel/sdk/descriptors/base.h"

namespace tercel {

struct ChainLink;

/// Operations that a backend has claimed as one workload. Each has one output, which is the first input of the next.
/// The chain's inputs are the first link's first input, and then the other inputs of each link in turn.
struct ChainDescriptor : BaseDescriptor {
  static constexpr std::string_view kName = "Chain";

  std::vector<ChainLink> links;

  bool operator==(const ChainDescriptor& other) const;
};

}  // namespace tercel
