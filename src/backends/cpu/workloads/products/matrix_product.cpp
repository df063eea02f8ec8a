// MatMul: a batch of products for the driver, unless packing would not pay.

#include <algorithm>

#include "backends/cpu/workloads/products/dynamic_product.h"
#include "backends/cpu/workloads/products/product.h"
#include "backends/cpu/workloads/products/unpacked_products.h"
#include "backends/cpu/workloads/products/weighted_layer.h"

namespace tercel::cpu {
namespace {

Shape leading_axes(const TensorInfo& info) {
  return {info.shape.begin(), info.shape.end() - 2};
}

/// With one b, all of a's matrices are one tall one.
Batch batch_of(const Request& request) {
  const Shape b = leading_axes(request.input(1));
  return element_count(b) > 1 ? Batch{leading_axes(request.input(0)), b, leading_axes(request.output())} : Batch{};
}

/// Each product of the batch is a pointwise convolution of one line.
Product batched_product(const Request& request, bool transpose_b, const Batch& batch) {
  const int64_t depth = request.input().channels();
  const int64_t columns = request.output().channels();
  const int64_t rows = request.output().elements() / columns / element_count(batch.output);
  const WindowGeometry geometry(Window(1, WindowAxis{}), {1, rows, depth}, {1, rows, columns});
  WeightMatrices weights = convolution_matrices(geometry, 1);
  weights.count = element_count(batch.b);
  if (!transpose_b) {
    weights.channel_stride = columns;
    weights.column_stride = 1;
  }
  return {
      Method::Gemm, std::move(weights), element_count(batch.output), [=](int64_t index) {
        return Subproduct{geometry, batch.source(batch.b, index), batch.source(batch.a, index) * rows, index * rows};
      }};
}

template <typename D>
Offer offer_packed_or_not(const Request& request, const D& product) {
  const Batch batch = batch_of(request);
  if (auto offer = request.method == Method::Gemm ? std::nullopt : offer_unpacked(request, product, batch)) {
    return std::move(*offer);
  }
  return offer_product(request, product, batched_product(request, product.transpose_b, batch));
}

}  // namespace

template <>
Answer offer(const Request& request, const MatMulDescriptor& product) {
  if (computes_in(request.kernels(), request.input().type)) {
    return offer_packed_or_not(request, product);
  }
  std::optional<Offer> offer = offer_unpacked(request, product, batch_of(request));
  return offer ? Answer(std::move(*offer)) : request.refuse_type();
}

template <>
Answer offer_quantized(const Request& request, const MatMulDescriptor& product) {
  return offer_packed_or_not(request, product);
}

template <>
Answer offer(const Request& request, const DynamicMatMulDescriptor& product) {
  if (!fits_dynamic_product(request)) {
    return Refusal{"its input is empty, or its zero points vary by row or by matrix"};
  }
  return offer_packed_or_not(request, product);
}

}  // namespace tercel::cpu
