#pragma once

// Runs a region as an elementwise program (program.h), in one of three ways:
//
//   alone               its tasks are ranges of the elements;
//   after a producer    as that layer's epilogue, on each tile that the layer has just written;
//   before a reduction  on each chunk that the reduction is about to read, into a buffer of the thread's own.

#include "backends/cpu/workloads/offers.h"

namespace tercel::cpu {

/// The request's node is the region of `nodes`. Without a producer or a reduction, it also works as an ILineWorkload
/// whose output is a line buffer.
Offer offer_program(const Request& request, std::span<const Node* const> nodes);

}  // namespace tercel::cpu
