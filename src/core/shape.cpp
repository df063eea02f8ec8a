#include "tercel/shape.h"

#include <bit>

#include "core/arithmetic.h"
#include "core/errors.h"
#include "core/limits.h"
#include "tercel/sdk/permutation_vector.h"
#include "tercel/sdk/tensor_info.h"

namespace tercel {
namespace {

std::string list(std::span<const int64_t> values) {
  return "[" +
         join(
             values, [](int64_t value) { return std::to_string(value); }, ",") +
         "]";
}

}  // namespace

void detail::throw_too_many_axes(size_t limit) {
  unsupported("more than {} axes are needed, which is the limit", limit);
}

int64_t element_count(std::span<const int64_t> extents) {
  // An empty tensor's other extents are bounded too, since its strides are made from them.
  int64_t product = 1;
  bool empty = false;
  for (const int64_t extent : extents) {
    if (extent < 0) {
      invalid("the shape {} has a negative extent", list(extents));
    }
    empty |= extent == 0;
    if (__builtin_mul_overflow(product, std::max<int64_t>(extent, 1), &product) || product > kMaxElements) {
      unsupported("the shape {} passes the limit of 2^{} elements", list(extents),
                  std::countr_zero<uint64_t>(kMaxElements));
    }
  }
  return empty ? 0 : product;
}

std::string to_string(const Shape& shape) {
  return list(shape);
}

std::string to_string(const TensorInfo& info) {
  return text("{} {}", to_string(info.type), to_string(info.shape));
}

Strides row_major_strides(const Shape& shape, int64_t row_stride) {
  Strides strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;) {
    strides[axis - 1] = axis + 1 == shape.size() ? row_stride : strides[axis] * shape[axis];
  }
  return strides;
}

Strides dense_strides(const Shape& shape) {
  return row_major_strides(shape, shape.empty() ? 1 : shape.back());
}

PermutationVector::PermutationVector(std::span<const int64_t> dim_mappings) {
  const auto rank = static_cast<int64_t>(dim_mappings.size());
  for (const int64_t axis : dim_mappings) {
    if (axis < 0 || axis >= rank || std::ranges::count(dim_mappings_, axis) != 0) {
      invalid("the permutation {} must name each axis from 0 to {} once", list(dim_mappings), rank - 1);
    }
    dim_mappings_.push_back(static_cast<uint8_t>(axis));
  }
}

PermutationVector PermutationVector::identity(size_t rank) {
  PermutationVector permutation;
  for (size_t axis = 0; axis < rank; ++axis) {
    permutation.dim_mappings_.push_back(static_cast<uint8_t>(axis));
  }
  return permutation;
}

PermutationVector PermutationVector::channels_last(size_t rank) {
  if (rank < 2) {
    invalid("a tensor of rank {} has no batch and channel axes", rank);
  }
  PermutationVector permutation = identity(rank);
  permutation.dim_mappings_.erase(1);
  permutation.dim_mappings_.push_back(1);
  return permutation;
}

bool PermutationVector::is_identity() const {
  return std::ranges::is_sorted(dim_mappings_);
}

PermutationVector PermutationVector::inverse() const {
  PermutationVector inverse = *this;
  for (size_t axis = 0; axis < size(); ++axis) {
    inverse.dim_mappings_[(*this)[axis]] = static_cast<uint8_t>(axis);
  }
  return inverse;
}

PermutationVector PermutationVector::then(const PermutationVector& next) const {
  PermutationVector both;
  both.dim_mappings_ = next.apply(dim_mappings_);
  return both;
}

}  // namespace tercel
