#include "graph/carriers.h"

#include <algorithm>
#include <utility>

namespace tercel {
namespace {

void replace_by_carriers(std::vector<TensorSpec>& specs, bool is_output) {
  std::vector<TensorSpec> companions;
  for (TensorSpec& spec : specs) {
    if (has_companion(spec, is_output)) {
      const bool has_keys = spec.container == Container::Map || spec.container == Container::SequenceOfMaps;
      companions.push_back({.name = spec.name + (has_keys ? " (keys)" : " (layout)"), .type = DataType::Int64});
      spec = {.name = spec.name, .type = spec.type};
    }
    spec.type = carrier_of(spec.type);
  }
  specs.insert(specs.end(), companions.begin(), companions.end());
}

}  // namespace

bool has_companion(const TensorSpec& declared, bool is_output) {
  return declared.container != Container::None || (is_output && declared.is_optional);
}

bool is_carried(const TensorSpec& declared, bool is_output) {
  return is_edge_type(declared.type) || has_companion(declared, is_output);
}

void add_carriers(ModelDescription& model, std::shared_ptr<const StringTable> strings) {
  const auto has_carried = [](const std::vector<TensorSpec>& specs, bool is_output) {
    return std::ranges::any_of(specs, [&](const TensorSpec& spec) { return is_carried(spec, is_output); });
  };
  if (strings || has_carried(model.inputs, false) || has_carried(model.optional_inputs, false) ||
      has_carried(model.outputs, true)) {
    model.declared = {model.inputs, model.optional_inputs, model.outputs, std::move(strings)};
    replace_by_carriers(model.inputs, false);
    replace_by_carriers(model.optional_inputs, false);
    replace_by_carriers(model.outputs, true);
  }
}

std::vector<int64_t> layout_of(std::span<const Shape> shapes) {
  std::vector<int64_t> layout = {std::ssize(shapes)};
  for (const Shape& shape : shapes) {
    layout.push_back(std::ssize(shape));
    layout.insert(layout.end(), shape.begin(), shape.end());
  }
  return layout;
}

std::vector<Shape> shapes_in(std::span<const int64_t> layout) {
  std::vector<Shape> shapes;
  for (size_t at = 1; at < layout.size(); at += 1 + shapes.back().size()) {
    shapes.emplace_back(layout.subspan(at + 1, static_cast<size_t>(layout[at])));
  }
  return shapes;
}

}  // namespace tercel
