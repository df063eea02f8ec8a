#pragma once

#include <cstdint>

#include "tercel/sdk/queue_descriptors.h"

namespace tercel::reference {

/// The definition of one operation, on dense handles that have been validated, with at least one output that is not
/// empty. Each operation specialises it in its family's file; one that does not fails to link.
template <typename D>
void compute(const QueueDescriptorWithParameters<D>& queue);

/// Unary on one float.
double apply_unary(const ElementwiseUnaryDescriptor& function, double x);

/// Finishes a convolution or matrix product whose output holds the sums. It rounds as the separate operations would,
/// so fusing them changes no bit.
void apply_epilogue(const Epilogue& epilogue, const QueueDescriptor& queue);

}  // namespace tercel::reference
