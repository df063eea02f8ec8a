#include <algorithm>

#include "backends/reference/operations.h"
#include "core/cancellation.h"
#include "graph/definitions/random_numbers.h"

namespace tercel::reference {

template <>
void compute(const QueueDescriptorWithParameters<RandomDescriptor>& queue) {
  constexpr int64_t kBetweenPolls = 999;  // Odd, so that backends that split the numbers otherwise are put to the test.
  const RandomNumbers numbers(queue.parameters, *queue.inputs[0]->data<int64_t>());
  const int64_t count = queue.outputs[0]->info().elements();
  auto* output = queue.outputs[0]->mutable_data<float>();
  CancellationPoll poll;
  for (int64_t first = 0; first < count; first += kBetweenPolls) {
    poll.advance(kBetweenPolls);
    numbers.fill(first, {output + first, output + std::min(first + kBetweenPolls, count)});
  }
}

}  // namespace tercel::reference
