#pragma once

#include <cstdint>

#include "tercel/sdk/queue_descriptors.h"

namespace tercel::reference {

/// The definition of one operation, on dense handles that have been validated, with at least one output that is not
/// empty. Each operation specialises it in its family's file; one that does not fails to link. A composite
/// needs none, since its decomposition defines it.
template <typename D>
void compute(const QueueDescriptorWithParameters<D>& queue);

/// Applies a unary function, such as an activation, to one value.
double apply_unary(const ElementwiseUnaryDescriptor& function, double x);

/// Applies the bias, the residual and the activation to an output that holds a layer's sums. It rounds after each, as
/// the separate operations would, so fusing them changes no bit.
void apply_epilogue(const Epilogue& epilogue, const QueueDescriptor& queue);

}  // namespace tercel::reference
