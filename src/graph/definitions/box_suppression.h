#pragma once

// NonMaxSuppression. A last bit can decide which boxes stay, so the backends share this one definition.

#include <cstddef>
#include <cstdint>

#include "tercel/sdk/queue_descriptors.h"

namespace tercel {

size_t suppression_scratch_bytes(int64_t box_count);

/// Takes dense handles, and scratch that is aligned for int64. It allocates nothing.
void suppress_boxes(const QueueOf<NonMaxSuppressionDescriptor>& queue, void* scratch);

}  // namespace tercel
