// Which inputs are key-value caches. This only says where to try padding, so a wrong guess costs time, and no more.

#include "formats/onnx/growing/caches.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "formats/onnx/operators.h"

namespace tercel::onnx {
namespace {

/// A tensor that is one of the model's inputs, perhaps with positions added.
struct Descent {
  size_t input;
  std::optional<int64_t> extended_axis = {};
  bool implies_head_size = false;  ///< An empty past need not have the right one.
};

using Descents = std::vector<std::optional<Descent>>;

/// An operator that takes the past's keys and values side by side, and gives the present's as outputs 1 and 2.
struct CachingOperator {
  std::string_view domain;
  std::string_view name;
  size_t past;
};

constexpr CachingOperator kCachingOperators[] = {
    {"", "Attention", 4}, {"com.microsoft", "GroupQueryAttention", 3}, {"com.microsoft", "MultiHeadAttention", 6}};

Descents trace_block(const Block& block, const Descents& arguments);

Descents trace_node(const LinkedNode& node, const Descents& inputs) {
  Descents outputs(node.outputs.size());
  const auto extend = [&](size_t input, size_t output, int64_t axis) {
    if (input < inputs.size() && output < outputs.size() && inputs[input] && !inputs[input]->extended_axis) {
      outputs[output] = Descent{inputs[input]->input, axis, node.op->name == "GroupQueryAttention"};
    }
  };
  const std::string_view name = node.op->name;
  if (name == "If" || node.op == &function_call_operator()) {
    for (const Block& block : node.blocks) {
      const Descents results = trace_block(block, inputs);
      for (size_t index = 0; index < std::min(results.size(), outputs.size()); ++index) {
        outputs[index] = results[index] && results[index]->extended_axis ? results[index] : outputs[index];
      }
    }
  } else if ((name == "Identity" || name == "Cast") && !inputs.empty() && !outputs.empty()) {
    outputs[0] = inputs[0];
  } else if (name == "Concat" && inputs.size() > 1) {
    const auto axis = std::ranges::find(node.attributes, "axis", &Attribute::name);
    if (const auto* value = axis != node.attributes.end() ? std::get_if<int64_t>(&axis->proto->value) : nullptr) {
      extend(0, 0, *value);
    }
  }
  for (const CachingOperator& attention : kCachingOperators) {
    if (name == attention.name && node.op == find_operator(attention.domain, name, node.opset)) {
      extend(attention.past, 1, 2);
      extend(attention.past + 1, 2, 2);
    }
  }
  return outputs;
}

Descents trace_block(const Block& block, const Descents& arguments) {
  Descents slots(block.slot_count);
  for (size_t index = 0; index < std::min(block.inputs.size(), arguments.size()); ++index) {
    if (block.inputs[index] != kNoSlot) {
      slots[block.inputs[index]] = arguments[index];
    }
  }
  for (const Block::Capture& capture : block.captures) {
    slots[capture.slot] = arguments[capture.input];
  }
  Descents inputs;
  for (const LinkedNode& node : block.nodes) {
    inputs.clear();
    for (const Read& read : node.inputs) {
      inputs.push_back(read.slot == kNoSlot ? std::nullopt : slots[read.slot]);
    }
    if (node.op == nullptr || std::ranges::none_of(inputs, [](const auto& input) { return input.has_value(); })) {
      continue;
    }
    const Descents outputs = trace_node(node, inputs);
    for (size_t index = 0; index < outputs.size(); ++index) {
      if (node.outputs[index] != kNoSlot) {
        slots[node.outputs[index]] = outputs[index];
      }
    }
  }
  Descents outputs;
  for (const Slot slot : block.outputs) {
    outputs.push_back(slots[slot]);
  }
  return outputs;
}

/// Exporters name a mask's last axis as they do the present's positions, or else as they name no other.
bool is_cache_mask(const ModelDescription& model, size_t index) {
  const TensorSpec& input = model.inputs[index];
  if (!input.shape || input.shape->size() < 2 || input.shape->back() != kFreeAxis ||
      std::ranges::count(model.caches, index, &CacheLink::input) != 0) {
    return false;
  }
  const std::string& axis_name = input.axis_names.back();
  const auto has_it = [&](const TensorSpec& spec) {
    return &spec != &input && !axis_name.empty() && std::ranges::count(spec.axis_names, axis_name) != 0;
  };
  const bool counts_present = std::ranges::any_of(model.caches, [&](const CacheLink& cache) {
    const std::vector<std::string>& names = model.outputs[cache.output].axis_names;
    return cache.axis < names.size() && !axis_name.empty() && names[cache.axis] == axis_name;
  });
  const bool is_alone = std::ranges::none_of(model.inputs, has_it) && std::ranges::none_of(model.outputs, has_it);
  return counts_present || (is_alone && input.name.find("mask") != std::string::npos);
}

}  // namespace

void describe_caches(const Block& main, std::span<const size_t> positions, ModelDescription& description) {
  Descents arguments(main.inputs.size());
  for (size_t index = 0; index < description.inputs.size(); ++index) {
    arguments[positions[index]] = Descent{index};
  }
  const Descents outputs = trace_block(main, arguments);
  std::vector<bool> is_cache(description.inputs.size());
  for (size_t output = 0; output < outputs.size(); ++output) {
    const std::optional<Descent>& descent = outputs[output];
    if (!descent || !descent->extended_axis || is_cache[descent->input]) {
      continue;
    }
    const TensorSpec& input = description.inputs[descent->input];
    Shape empty = input.shape.value_or(Shape());
    const int64_t axis = *descent->extended_axis + (*descent->extended_axis < 0 ? std::ssize(empty) : 0);
    const bool is_buffer = descent->implies_head_size;  // GroupQueryAttention also fills a cache of a fixed size.
    if (axis < 0 || axis >= std::ssize(empty) || (empty[axis] != kFreeAxis && !is_buffer) ||
        input.type != description.outputs[output].type) {
      continue;
    }
    empty[axis] = std::max<int64_t>(empty[axis], 0);
    empty.back() = descent->implies_head_size ? std::max<int64_t>(empty.back(), 0) : empty.back();
    is_cache[descent->input] = true;
    description.caches.push_back({descent->input, output, static_cast<size_t>(axis), empty});
  }
  for (size_t index = 0; index < description.inputs.size() && !description.caches.empty(); ++index) {
    if (is_cache_mask(description, index)) {
      description.cache_masks.push_back(index);
    }
  }
}

}  // namespace tercel::onnx
