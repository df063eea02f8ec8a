#include "backends/cpu/workloads/sequences/compressed_gates.h"

#include <variant>
#include <vector>

#include "core/aligned_memory.h"
#include "core/raw_bytes.h"

namespace tercel::cpu {

template <>
Answer offer(const Request& request, const CompressedMatMulDescriptor& layer);

namespace {

/// The inputs of a CompressedMatMul, where `find(position)` gives one of the layer's, or `absent`.
template <typename T, typename Find>
std::vector<T> product_inputs(T rows, const CompressedGateProduct::Inputs& inputs, T absent, const Find& find) {
  std::vector<T> all{rows, find(inputs.weights), absent, absent, find(inputs.scales), find(inputs.scales + 1)};
  while (all.back() == absent) {
    all.pop_back();
  }
  return all;
}

}  // namespace

std::shared_ptr<const CompressedGateProduct::Plan> CompressedGateProduct::plan(const Request& request,
                                                                               const WeightCompression& compression,
                                                                               const Inputs& inputs, Offer& layer) {
  const auto find = [&](size_t position) { return request.node.optional_input(position); };
  const CompressedMatMulDescriptor descriptor{.compression = compression};
  const Node product{descriptor, product_inputs(find(inputs.state), inputs, kNoValue, find), {}};
  const Plan made{std::get<Offer>(offer(Request{request.graph, product, request.method, request.target}, descriptor)),
                  inputs, layer.packings.size(),
                  static_cast<size_t>(round_up(static_cast<int64_t>(layer.scratch_bytes), kCacheLine))};
  for (Packing packing : made.product.packings) {
    constexpr size_t kScales = CompressedMatMulDescriptor::kScalesInput;
    packing.input = packing.input < kScales ? inputs.weights : inputs.scales + packing.input - kScales;
    layer.packings.push_back(std::move(packing));
  }
  layer.scratch_bytes = made.scratch_offset + made.product.scratch_bytes;
  return std::make_shared<const Plan>(made);
}

CompressedGateProduct::CompressedGateProduct(const Plan& plan, const QueueDescriptor& layer, int64_t input_stride,
                                             int64_t sums_stride)
    : input_(layer.inputs[plan.inputs.state]->shape()[0], layer.inputs[plan.inputs.state]->shape()[1], input_stride),
      sums_(input_.rows.shape()[0], layer.inputs[plan.inputs.weights]->shape()[0], sums_stride),
      scratch_(raw_bytes(plan.product.scratch_bytes), *layer.scratch, plan.scratch_offset,
               static_cast<int64_t>(plan.product.scratch_bytes)) {
  const auto find = [&](size_t position) { return layer.optional_input(position); };
  const auto packed = std::span(layer.packed).subspan(plan.first_packing, plan.product.packings.size());
  product_ = plan.product.make_workload({product_inputs<const ITensorHandle*>(&input_.rows, plan.inputs, nullptr, find),
                                         {&sums_.rows},
                                         {packed.begin(), packed.end()},
                                         &scratch_});
}

void CompressedGateProduct::run(IScheduler& scheduler, const float* input, float* sums) {
  input_.memory.reset(const_cast<float*>(input));  // The product only reads it.
  sums_.memory.reset(sums);
  product_->execute(scheduler);
}

}  // namespace tercel::cpu
