#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "drop_ins/delegate/node_model.h"

namespace tercel::litert {

/// Which of a subgraph's nodes Tercel runs.
class Claims {
 public:
  explicit Claims(TfLiteContext& context);

  const std::vector<int>& nodes() const { return nodes_; }

  /// The others: how many there are of each "OPERATOR: reason".
  const std::map<std::string, size_t>& declined() const { return declined_; }

  /// The model for one of the partitions that LiteRT makes of `nodes()`.
  NodeModel model_of(const TfLiteDelegateParams& partition) const;

 private:
  TfLiteContext& context_;
  std::vector<int> nodes_;
  std::map<std::string, size_t> declined_;

  // Weights often pass through a node, as float16 ones do through DEQUANTIZE. LiteRT puts all such nodes in the first
  // partition. Each partition repeats those that it needs, so that their results are constants there too.
  std::map<int, int> constant_writers_;  // By tensor.
  std::set<int> read_by_litert_;
};

}  // namespace tercel::litert
