#pragma once

#include <memory>
#include <vector>

#include "tercel/sdk/queue_descriptors.h"

namespace tercel::reference {

using SharedHandle = std::shared_ptr<const ITensorHandle>;

/// Runs one operation into outputs that it allocates.
std::vector<SharedHandle> evaluate_into_new_tensors(const Descriptor& descriptor,
                                                    std::vector<const ITensorHandle*> inputs);

/// Runs a composite as the operations of its decomposition.
void compute_composite(const Descriptor& composite, const QueueDescriptor& queue);

}  // namespace tercel::reference
