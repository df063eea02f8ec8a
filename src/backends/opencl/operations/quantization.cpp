#include "backends/opencl/operations/arguments.h"
#include "backends/opencl/operations/operations.h"
#include "core/errors.h"
#include "graph/definitions/requantize.h"

namespace tercel::opencl {
namespace {

Walk walk_with_scales(Recipe& recipe, const Quantization& quantization) {
  recipe.method = "elementwise";
  const Operand& y = recipe.output();
  Strides along_scales(y.info.rank(), 0);
  if (!quantization.is_per_tensor()) {
    along_scales[quantization.axis] = 1;
  }
  return walk_over(y.shape(), {y.strides(), recipe.input().strides(), along_scales});
}

}  // namespace

template <>
void describe(Recipe& recipe, const QuantizeDescriptor& quantize) {
  const Walk walk = walk_with_scales(recipe, quantize.quantization);
  const IntegerRange range = range_of(quantize.type);
  recipe.launch({"quantization.cl"}, "quantize", items_of(walk), recipe.output(), recipe.input(),
                recipe.table(quantize.quantization.scales), recipe.table(quantize.quantization.zero_points), walk,
                quantize.type, range.min, range.max);
}

template <>
void describe(Recipe& recipe, const DequantizeDescriptor& dequantize) {
  if (recipe.input().element_size() > 4) {
    unsupported("it dequantizes no more than 32 bits");
  }
  const Walk walk = walk_with_scales(recipe, dequantize.quantization);
  recipe.launch({"quantization.cl"}, "dequantize", items_of(walk), recipe.output(), recipe.input(),
                recipe.table(dequantize.quantization.scales), recipe.table(dequantize.quantization.zero_points), walk,
                recipe.input().info.type);
}

template <>
void describe(Recipe& recipe, const LookupDescriptor& /*lookup*/) {
  const Operand x = recipe.input();
  const Operand& y = recipe.output();
  const Walk walk = walk_over(y.shape(), {y.strides(), x.strides()});
  recipe.method = "table";
  recipe.in_place_inputs = {0};
  recipe.launch({"quantization.cl"}, "look_up", items_of(walk), y, x, recipe.input(1), walk, y.element_size(),
                x.element_size());
}

}  // namespace tercel::opencl
