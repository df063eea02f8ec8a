#pragma once

#include <cstddef>
#include <vector>

#include "tercel/sdk/descriptors/base.h"

namespace tercel {

struct RegionNode;

/// A small graph that a backend has claimed as one workload. Each of its nodes has one output. The region's inputs are
/// those of each node in turn, less the ones that another of its nodes makes; a tensor that is read twice comes twice.
///
/// For example, in `a * sigmoid(a) + b` the nodes' sources are {outside}, {outside, 0} and {1, outside}, the inputs are
/// a, a and b, and the results are {2}.
struct RegionDescriptor : BaseDescriptor {
  static constexpr std::string_view kName = "Region";
  static constexpr size_t kOutside = ~size_t{0};

  std::vector<RegionNode> nodes;
  std::vector<size_t> results;  ///< The nodes whose outputs are the region's. The last node comes first.

  bool operator==(const RegionDescriptor& other) const;
};

}  // namespace tercel
