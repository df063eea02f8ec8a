#include "backends/opencl/operations/gates.h"

#include <algorithm>
#include <bit>

#include "backends/opencl/cost_model.h"
#include "backends/opencl/operations/arguments.h"
#include "backends/opencl/operations/operations.h"
#include "core/arithmetic.h"
#include "core/errors.h"

namespace tercel::opencl {
namespace {

struct GateProduct {
  Operand weights;
  bool has_outputs_first;  ///< The weights are [outputs, inputs].
  Operand bias;
  ElementwiseUnaryDescriptor activation;
  int64_t outputs;
};

void require_of_gate(bool condition) {
  if (!condition) {
    unsupported("it fuses a mean only with two float products on it, and a tensor that their result scales");
  }
}

/// The shape with one pixel.
Shape squeezed(Shape shape) {
  std::fill(shape.begin() + 1, shape.end() - 1, 1);
  return shape;
}

bool is_mean_of_pixels(const RegionStep& step) {
  const Shape& shape = step.inputs[0].shape();
  if (shape.size() < 3 || element_count(shape) == 0 || step.output.shape != squeezed(shape)) {
    return false;
  }
  const auto* pooling = step.node.descriptor.as<PoolingDescriptor>();
  for (size_t axis = 0; pooling != nullptr && axis < pooling->window.size(); ++axis) {
    const WindowAxis& window = pooling->window[axis];
    if (window.kernel != shape[axis + 1] || window.dilation != 1 || window.pad_before != 0 || window.pad_after != 0) {
      return false;
    }
  }
  return true;
}

GateProduct gate_product(const RegionStep& step) {
  const auto* convolution = step.node.descriptor.as<ConvolutionDescriptor>();
  const auto* product = step.node.descriptor.as<MatMulDescriptor>();
  require_of_gate(convolution != nullptr ? convolution->groups == 1 && !convolution->quantized &&
                                               convolution->window == Window(convolution->window.size(), WindowAxis())
                                         : product != nullptr && !product->quantized);
  const Operand& weights = step.inputs[1];
  const int64_t outputs = step.output.channels();
  require_of_gate(!step.input(Epilogue::kResidualInput) && weights.info.type == step.output.type && outputs > 0 &&
                  weights.info.elements() == outputs * step.inputs[0].info.channels());
  return {weights, convolution != nullptr || product->transpose_b, step.input(Epilogue::kBiasInput),
          step.node.descriptor.epilogue()->activation, outputs};
}

/// The products among the steps from the mean to the scaling, each of which must keep one row for each image.
std::vector<GateProduct> gate_products(std::span<const RegionStep> steps, int64_t images) {
  std::vector<GateProduct> products;
  for (const RegionStep& step : steps) {
    if (const auto* unary = step.node.descriptor.as<ElementwiseUnaryDescriptor>()) {
      require_of_gate(!products.empty() && products.back().activation.operation == UnaryOperation::Identity);
      products.back().activation = *unary;
    } else if (!step.node.descriptor.is<ReshapeDescriptor>()) {
      require_of_gate(step.inputs[0].info.elements() == images * step.inputs[0].info.channels());
      products.push_back(gate_product(step));
    }
  }
  require_of_gate(products.size() == 2);
  return products;
}

Operand pack_inputs_first(LaunchPlan& plan, const GateProduct& product) {
  const Operand& weights = product.weights;
  const Shape shape{weights.info.elements() / product.outputs, product.outputs};
  const Strides strides = product.has_outputs_first ? Strides{1, weights.row_stride} : Strides{weights.row_stride, 1};
  return plan.pack_weights(
      weights, text("gate {}", product.has_outputs_first), {weights.info.type, shape},
      [&](const Operand& packed) { add_copy(plan, shape, packed, packed.strides(), weights, strides); });
}

Gate share_out_gate(const Device& device, const TensorInfo& x, int64_t hidden) {
  const int64_t group_size = cost::cooperative_group_size(device);
  const auto abreast = [&](int64_t columns) {
    return std::min(static_cast<int64_t>(std::bit_ceil<uint64_t>(ceil_div(columns, 4))), group_size);
  };
  const int64_t images = x.shape[0];
  const int64_t pixels = x.elements() / images / x.channels();
  const int64_t slice_quads = cost::quads_per_gate_slice(device, images, x.channels(), abreast(x.channels()));
  const int64_t slices = ceil_div(x.channels(), 4 * slice_quads);
  // A work group loads this many pixels at once, so a smaller part would end no sooner.
  const int64_t batch = group_size / slice_quads * kHeldQuads;
  const int64_t wanted_parts = cost::parts_per_gate_slice(device, images * slices);
  const int64_t part_pixels = std::min(ceil_div(pixels, wanted_parts * batch), kMaxSerialSum) * batch;
  return {.pixels = narrow(pixels),
          .channels = narrow(x.channels()),
          .hidden = narrow(hidden),
          .slice_quads = narrow(slice_quads),
          .hidden_quads = narrow(abreast(hidden)),
          .slices = divisor(slices),
          .parts = divisor(ceil_div(pixels, part_pixels)),
          .part_pixels = narrow(part_pixels)};
}

}  // namespace

bool starts_gate(const Descriptor& operation) {
  const auto* reduce = operation.as<ReduceDescriptor>();
  const auto* pooling = operation.as<PoolingDescriptor>();
  return reduce != nullptr ? reduce->operation == ReduceOperation::Mean
                           : pooling != nullptr && pooling->operation == PoolingOperation::Average;
}

// The choice follows from the weights alone, so that a new shape needs no other program.
size_t length_of_gate(const Graph& graph, std::span<const Node* const> nodes) {
  for (size_t index = 1; index < nodes.size() && starts_gate(nodes[0]->descriptor); ++index) {
    const Node& node = *nodes[index];
    if (node.descriptor.is<ElementwiseBinaryDescriptor>()) {
      return index + 1;
    }
    // A product that is not tiled is on a device where local memory and barriers only cost.
    if (node.descriptor.epilogue() != nullptr &&
        (node.placement.offer.method != method_name(Method::Tiles) || !graph.constant(node.inputs[1]) ||
         !cost::fuses_gate_product(graph.info(node.inputs[1]).elements()))) {
      break;
    }
  }
  return 0;
}

void add_gate(LaunchPlan& plan, std::span<const RegionStep> steps) {
  for (size_t index = 1; index < steps.size(); ++index) {
    const std::vector<size_t>& sources = steps[index].node.sources;
    require_of_gate(sources[0] == index - 1 &&
                    std::ranges::count(sources, RegionDescriptor::kOutside) + 1 == std::ssize(sources));
  }
  const auto* scaling = steps.back().node.descriptor.as<ElementwiseBinaryDescriptor>();
  const Operand x = plan.input();
  const Operand& y = plan.output();
  require_of_gate(plan.outputs.size() == 1 && is_float(x.info.type) && is_mean_of_pixels(steps.front()) &&
                  scaling != nullptr && scaling->operation == BinaryOperation::Mul &&
                  steps.back().inputs[0].shape() == squeezed(x.shape()) && steps.back().inputs[1].info == x.info);
  const Operand& scaled = steps.back().inputs[1];
  const int64_t images = x.shape()[0];
  const std::vector<GateProduct> products = gate_products(steps.subspan(1, steps.size() - 2), images);
  const GateProduct& first = products[0];
  const GateProduct& second = products[1];
  if (first.outputs > kMaxGateHidden || !plan.device.can_run_tiles()) {
    unsupported("it fuses a gate of no more than {} hidden values, and only in local memory", int{kMaxGateHidden});
  }

  const Operand first_weights = pack_inputs_first(plan, first);
  const Operand second_weights = pack_inputs_first(plan, second);
  const Gate gate = share_out_gate(plan.device, x.info, first.outputs);
  const int64_t groups = images * gate.slices.value * gate.parts.value;
  const Operand partials = plan.scratch({DataType::Float32, {groups, round_up(first.outputs, 4)}});
  const ProgramName program =
      program_for("gate.cl", x.info.type,
                  needs_all_functions(first.activation.operation) || needs_all_functions(second.activation.operation));
  const int group_size = cost::cooperative_group_size(plan.device);
  const Range range{groups * group_size, group_size};
  plan.launch(program, "squeeze", range, partials, x, first_weights, gate, narrow(x.row_stride));
  plan.launch(program, "excite", range, y, scaled, partials, first.bias, second_weights, second.bias, gate,
              narrow(y.row_stride), narrow(scaled.row_stride), function_of(first.activation),
              function_of(second.activation));
  plan.in_place_inputs = {x.index, scaled.index};
}

}  // namespace tercel::opencl
