#pragma once

// NonMaxSuppression, by the greedy algorithm: for each image and class, take the boxes in order of falling score, and
// keep each one whose intersection over union (IoU) with every box kept so far is at most the threshold. One rounding
// can decide which boxes stay, so all backends run this same code.

#include <cstddef>
#include <cstdint>

#include "tercel/sdk/queue_descriptors.h"

namespace tercel {

size_t suppression_scratch_bytes(int64_t box_count);

/// Takes dense handles, and scratch that is aligned for int64. It allocates nothing.
void suppress_boxes(const QueueOf<NonMaxSuppressionDescriptor>& queue, void* scratch);

}  // namespace tercel
