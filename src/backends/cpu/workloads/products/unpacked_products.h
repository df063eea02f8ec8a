#pragma once

// Matrix products that read both operands where they lie, because packing the right one would cost more than it saves.

#include <optional>

#include "backends/cpu/workloads/offers.h"

namespace tercel::cpu {

/// The leading axes of a product's operands and result, which broadcast. They are empty for a single product.
struct Batch {
  Shape a = {};
  Shape b = {};
  Shape output = {};

  /// Which of an operand's matrices goes into this matrix of the output.
  int64_t source(const Shape& operand, int64_t matrix) const {
    int64_t index = 0;
    int64_t stride = 1;
    for (size_t axis = output.size(); axis-- > 0; matrix /= output[axis]) {
      index += operand[axis] == 1 ? 0 : matrix % output[axis] * stride;
      stride *= operand[axis];
    }
    return index;
  }
};

/// Nothing where the product is better packed, or where no kernel takes its type.
std::optional<Offer> offer_unpacked(const Request& request, const MatMulDescriptor& product, const Batch& batch);
std::optional<Offer> offer_unpacked(const Request& request, const DynamicMatMulDescriptor& product, const Batch& batch);

}  // namespace tercel::cpu
