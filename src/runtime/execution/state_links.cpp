#include "runtime/execution/state_links.h"

#include <algorithm>
#include <string_view>

#include "core/errors.h"
#include "runtime/planning/input_slots.h"

namespace tercel {
namespace {

size_t position_to_carry(const std::vector<TensorSpec>& specs, const std::string& name, std::string_view role) {
  const auto found = std::ranges::find(specs, name, &TensorSpec::name);
  if (found == specs.end()) {
    fail(ErrorKind::InvalidArgument, "carry names the {0} {1}, but the model's {0}s are {2}", role, quote(name),
         specs.empty() ? "none" : join(specs, [](const TensorSpec& spec) { return quote(spec.name); }));
  }
  return static_cast<size_t>(found - specs.begin());
}

/// Of a fed input's axis with this name, or else kFreeAxis.
int64_t extent_named(const std::string& name, const ModelDescription& model,
                     std::span<const std::optional<TensorInfo>> inputs) {
  for (size_t input = 0; input < model.named_input_count() && !name.empty(); ++input) {
    const std::vector<std::string>& names = model.named_input(input).axis_names;
    const auto axis = static_cast<size_t>(std::ranges::find(names, name) - names.begin());
    if (inputs[input] && axis < std::min(names.size(), inputs[input]->rank())) {
      return inputs[input]->shape[axis];
    }
  }
  return kFreeAxis;
}

}  // namespace

std::vector<StateLink> link_state(const ModelDescription& model, const std::map<std::string, std::string>& carry) {
  std::vector<StateLink> links;
  links.reserve(model.state_count + carry.size());
  for (size_t index = 0; index < model.state_count; ++index) {
    links.push_back({InputSlots(model).first_state + index, model.outputs.size() + index});
  }
  std::vector<TensorSpec> inputs = model.inputs;
  inputs.insert(inputs.end(), model.optional_inputs.begin(), model.optional_inputs.end());
  for (const auto& [output_name, input_name] : carry) {
    const size_t output = position_to_carry(model.outputs, output_name, "output");
    const size_t input = position_to_carry(inputs, input_name, "input");
    const TensorSpec& from = model.outputs[output];
    const TensorSpec& to = inputs[input];
    if (from.type != to.type || (from.quantization && to.quantization && from.quantization != to.quantization)) {
      fail(ErrorKind::InvalidArgument, "output {} ({}) cannot be carried to input {} ({}), which has another {}",
           quote(from.name), to_string(from), quote(to.name), to_string(to),
           from.type != to.type ? "type" : "quantization");
    }
    if (const auto other = std::ranges::find(links, input, &StateLink::input); other != links.end()) {
      fail(ErrorKind::InvalidArgument, "outputs {} and {} are both carried to input {}",
           quote(model.outputs[other->output].name), quote(from.name), quote(to.name));
    }
    const auto cache = std::ranges::find(model.caches, input, &CacheLink::input);
    links.push_back({input, output, true, cache != model.caches.end() ? &*cache : nullptr});
  }
  return links;
}

Shape starting_shape(const ModelDescription& model, const StateLink& link,
                     std::span<const std::optional<TensorInfo>> inputs) {
  const TensorSpec& spec = model.named_input(link.input);
  Shape shape = spec.shape.value_or(Shape());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    int64_t& extent = shape[axis];
    if (extent == kFreeAxis && link.cache != nullptr) {
      const Shape& implied = link.cache->empty_shape;
      extent = axis == link.cache->axis ? 0 : axis < implied.size() ? implied[axis] : kFreeAxis;
    }
    if (extent == kFreeAxis && axis < spec.axis_names.size()) {
      extent = extent_named(spec.axis_names[axis], model, inputs);
    }
  }
  if (!spec.shape || std::ranges::count(shape, kFreeAxis) != 0) {
    fail(ErrorKind::InvalidArgument,
         "input {} is {}, and the other inputs do not settle its shape, so a first run must feed it; later runs take "
         "it from output {}",
         quote(spec.name), to_string(spec), quote(model.outputs[link.output].name));
  }
  return shape;
}

}  // namespace tercel
