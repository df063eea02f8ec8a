#include <algorithm>
#include <vector>

#include "backends/reference/operations.h"
#include "core/cancellation.h"
#include "graph/definitions/forest.h"

namespace tercel::reference {
namespace {

template <typename T>
void walk_forest(const Forest& forest, const ITensorHandle& x, T* output) {
  const ForestNode<T>* nodes = forest.nodes<T>();
  std::vector<double> totals(static_cast<size_t>(forest.targets) + 1);
  CancellationPoll poll;
  for (int64_t row = 0; row < x.shape()[0]; ++row) {
    const T* features = x.data<T>() + row * x.shape()[1];
    std::ranges::fill(totals, forest.first_total());
    for (uint32_t at : forest.roots) {
      for (; nodes[at].next(features) != at; at = nodes[at].next(features)) {
        poll.advance();
      }
      poll.advance(forest.targets);
      forest.add_leaf(nodes[at].flip, totals.data());
    }
    output = std::transform(totals.begin(), totals.end() - 1, output,
                            [&](double total) { return static_cast<T>(forest.result_of(total)); });
  }
}

}  // namespace

template <>
void compute(const QueueDescriptorWithParameters<TreeEnsembleDescriptor>& queue) {
  const Forest& forest = *queue.parameters.forest;
  ITensorHandle& y = *queue.outputs[0];
  forest.type == DataType::Float32 ? walk_forest(forest, *queue.inputs[0], y.mutable_data<float>())
                                   : walk_forest(forest, *queue.inputs[0], y.mutable_data<double>());
}

}  // namespace tercel::reference
