#include "formats/onnx/quantized_specs.h"

#include <algorithm>

#include "formats/onnx/operators.h"
#include "formats/onnx/operators/scaling.h"
#include "graph/axes.h"
#include "graph/definitions/requantize.h"

namespace tercel::onnx {
namespace {

/// The axis of per-axis scales. For activations, only QuantizeLinear and DequantizeLinear have one.
std::optional<int64_t> listed_axis(const LinkedNode& linked) {
  if (linked.op->name != "QuantizeLinear" && linked.op->name != "DequantizeLinear") {
    return std::nullopt;
  }
  const auto integer = [&](std::string_view name, int64_t fallback) {
    const auto found = std::ranges::find(linked.attributes, name, &Attribute::name);
    const auto* value = found != linked.attributes.end() ? std::get_if<int64_t>(&found->proto->value) : nullptr;
    return value != nullptr ? *value : fallback;
  };
  return integer("block_size", 0) == 0 ? std::optional(integer("axis", 1)) : std::nullopt;
}

}  // namespace

QuantizedSpecs::QuantizedSpecs(const Block& block) : tensors_(block.slot_count) {
  for (const Block::Initializer& initializer : block.initializers) {
    tensors_[initializer.slot].stored = initializer.tensor.constant.get();
  }
  for (const LinkedNode& linked : block.nodes) {
    for (size_t index = 0; index < linked.inputs.size(); ++index) {
      if (linked.inputs[index].slot != kNoSlot) {
        tensors_[linked.inputs[index].slot].readers.push_back({&linked, index});
      }
    }
    if (!linked.outputs.empty() && linked.outputs[0] != kNoSlot) {
      tensors_[linked.outputs[0]].writer = &linked;
    }
  }
}

std::optional<Quantization> QuantizedSpecs::as_read(Slot slot, const TensorSpec& spec) const {
  if (slot == kNoSlot) {
    return std::nullopt;
  }
  std::optional<Quantization> agreed;
  for (const auto& [linked, input] : tensors_[slot].readers) {
    const bool dequantizes = linked->op != nullptr && linked->op->quantized.has_integers_at(input);
    const std::optional<Quantization> own = dequantizes ? parameters_at(*linked, input + 1, spec) : std::nullopt;
    if (!own || (agreed && agreed != own)) {
      return std::nullopt;
    }
    agreed = own;
  }
  return agreed;
}

std::optional<Quantization> QuantizedSpecs::as_written(Slot slot, const TensorSpec& spec) const {
  const LinkedNode* linked = tensors_[slot].writer;
  const std::optional<size_t> scale =
      linked != nullptr && linked->op != nullptr ? linked->op->quantized.output_scale : std::nullopt;
  return scale ? parameters_at(*linked, *scale, spec) : std::nullopt;
}

std::optional<Quantization> QuantizedSpecs::parameters_at(const LinkedNode& linked, size_t scale_index,
                                                          const TensorSpec& spec) const {
  const auto slot_at = [&](size_t index) { return index < linked.inputs.size() ? linked.inputs[index].slot : kNoSlot; };
  const auto list_at = [&](size_t index) -> Constant::Values {
    const Constant* stored = slot_at(index) != kNoSlot ? tensors_[slot_at(index)].stored : nullptr;
    const bool is_list = stored != nullptr && stored->info().elements() <= kMaxListedScales &&
                         (stored->info().rank() == 1 || stored->info().elements() == 1);
    elements_read_ += is_list ? stored->info().elements() : 0;
    return is_list && elements_read_ <= 4 * kMaxListedScales ? stored->read() : nullptr;
  };
  const Constant::Values scales = list_at(scale_index);
  const Constant::Values zero_points = list_at(scale_index + 1);
  if (!scales || (!zero_points && slot_at(scale_index + 1) != kNoSlot)) {
    return std::nullopt;
  }

  Quantization quantization = listed_quantization(*scales, zero_points.get());
  Shape shape = spec.shape.value_or(Shape());
  try {
    if (!quantization.is_per_tensor()) {
      const std::optional<int64_t> axis = listed_axis(linked);
      if (!axis) {
        return std::nullopt;
      }
      quantization.axis = normalize_axis(*axis, shape.size());
    }
    std::replace(shape.begin(), shape.end(), kFreeAxis, int64_t{std::ssize(quantization.scales)});
    check_quantization(quantization, {spec.type, shape});
  } catch (const Error&) {
    return std::nullopt;  // The model can still be inspected. Importing the node says what is wrong.
  }
  return quantization;
}

}  // namespace tercel::onnx
