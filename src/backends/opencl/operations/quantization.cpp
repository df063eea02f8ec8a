#include "backends/opencl/operations/arguments.h"
#include "backends/opencl/operations/operations.h"
#include "core/errors.h"
#include "graph/definitions/requantize.h"

namespace tercel::opencl {
namespace {

Indexer indexer_with_scales(LaunchPlan& plan, const Quantization& quantization) {
  plan.method = Method::Elementwise;
  const Operand& y = plan.output();
  Strides along_scales(y.info.rank(), 0);
  if (!quantization.is_per_tensor()) {
    along_scales[quantization.axis] = 1;
  }
  return make_indexer(y.shape(), {y.strides(), plan.input().strides(), along_scales});
}

}  // namespace

template <>
void describe(LaunchPlan& plan, const QuantizeDescriptor& quantize) {
  const Indexer indexer = indexer_with_scales(plan, quantize.quantization);
  const IntegerRange range = range_of(quantize.type);
  plan.launch({"quantization.cl"}, "quantize", items_of(indexer), plan.output(), plan.input(),
              plan.table(quantize.quantization.scales), plan.table(quantize.quantization.zero_points), indexer,
              quantize.type, range.min, range.max);
}

template <>
void describe(LaunchPlan& plan, const DequantizeDescriptor& dequantize) {
  if (plan.input().element_size() > 4) {
    unsupported("it dequantizes no more than 32 bits");
  }
  const Indexer indexer = indexer_with_scales(plan, dequantize.quantization);
  plan.launch({"quantization.cl"}, "dequantize", items_of(indexer), plan.output(), plan.input(),
              plan.table(dequantize.quantization.scales), plan.table(dequantize.quantization.zero_points), indexer,
              plan.input().info.type);
}

template <>
void describe(LaunchPlan& plan, const LookupDescriptor& /*lookup*/) {
  const Operand x = plan.input();
  const Operand& y = plan.output();
  const Indexer indexer = make_indexer(y.shape(), {y.strides(), x.strides()});
  plan.method = Method::Table;
  plan.in_place_inputs = {0};
  plan.launch({"quantization.cl"}, "look_up", items_of(indexer), y, x, plan.input(1), indexer, y.element_size(),
              x.element_size());
}

}  // namespace tercel::opencl
