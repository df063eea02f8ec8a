// Tercel has no symbolic shapes, so this infers them from plans for a few sizes. An axis is fixed if it is so in all of
// them, and has the name of an input's axis that it always equals.

#include "tercel/detail/inferred_outputs.h"

#include <algorithm>

#include "tercel/session.h"

namespace tercel::detail {
namespace {

// The free axes are tried at these extents, plus a step for each further name. Models accept multiples of 32 most
// often.
constexpr int64_t kTriedExtents[] = {1, 32, 224};
constexpr int64_t kTriedStep = 32;

struct Trial {
  AxisExtents extents;  // Axes with no name share the empty one.
  std::vector<TensorSpec> outputs;
};

bool is_unknown(const TensorSpec& spec, size_t axis) {
  return (*spec.shape)[axis] == kFreeAxis && spec.axis_names[axis].empty();
}

bool is_vague(const TensorSpec& spec) {
  bool has_unknown = !spec.shape;
  for (size_t axis = 0; spec.shape && axis < spec.shape->size(); ++axis) {
    has_unknown = has_unknown || is_unknown(spec, axis);
  }
  return has_unknown && spec.container == Container::None;
}

/// None if they could not tell a fixed axis from a free one.
std::vector<Trial> try_sizes(const Model& model, const AxisExtents& fixed) {
  const Session session(model, {.threads = 1, .log = [](std::string_view) {}});
  std::vector<Trial> trials;
  for (const int64_t first : kTriedExtents) {
    Trial trial;
    ShapeMap shapes;
    for (const TensorSpec& declared : model.inputs()) {
      const TensorSpec input = with_fixed_axes(declared, fixed);
      Shape& shape = shapes[input.name] = *input.shape;
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        if (shape[axis] == kFreeAxis) {
          const int64_t extent = first + (first > 1 ? kTriedStep * std::ssize(trial.extents) : 0);
          shape[axis] = trial.extents.try_emplace(input.axis_names[axis], extent).first->second;
        }
      }
    }
    try {
      trial.outputs = session.plan(shapes).outputs;
    } catch (const Error&) {
      continue;  // The model need not take that size.
    }
    if (trial.outputs.empty()) {
      return {};
    }
    if (trial.extents.empty()) {
      return {trial};
    }
    trials.push_back(std::move(trial));
  }
  return trials.size() > 1 ? trials : std::vector<Trial>();
}

void infer_shape(TensorSpec& output, size_t index, const std::vector<Trial>& trials) {
  const auto in_all = [&](const auto& holds) {
    return std::ranges::all_of(trials, [&](const Trial& trial) { return holds(trial, trial.outputs[index].shape); });
  };
  const TensorSpec& first = trials.front().outputs[index];
  if (!in_all([&](const Trial&, const auto& shape) { return shape && shape->size() == first.shape->size(); })) {
    return;
  }
  output.type = first.type;
  const size_t rank = first.shape->size();
  if (!output.shape || output.shape->size() != rank) {
    output.shape = Shape(rank, kFreeAxis);
    output.axis_names.assign(rank, "");
  }
  for (size_t axis = 0; axis < rank; ++axis) {
    if (!is_unknown(output, axis)) {
      continue;
    }
    if (in_all([&](const Trial&, const auto& shape) { return (*shape)[axis] == (*first.shape)[axis]; })) {
      (*output.shape)[axis] = (*first.shape)[axis];
    }
    for (const auto& free : trials.front().extents) {
      if (in_all(
              [&](const Trial& trial, const auto& shape) { return (*shape)[axis] == trial.extents.at(free.first); })) {
        output.axis_names[axis] = free.first;
      }
    }
  }
}

}  // namespace

TensorSpec with_fixed_axes(TensorSpec spec, const AxisExtents& extents) {
  for (size_t axis = 0; spec.shape && axis < spec.shape->size(); ++axis) {
    const auto fixed = extents.find(spec.axis_names[axis]);
    if (fixed != extents.end() && (*spec.shape)[axis] == kFreeAxis) {
      (*spec.shape)[axis] = fixed->second;
      spec.axis_names[axis].clear();
    }
  }
  return spec;
}

std::vector<TensorSpec> infer_outputs(const Model& model, const AxisExtents& extents) {
  std::vector<TensorSpec> outputs = model.outputs();
  for (TensorSpec& output : outputs) {
    output = with_fixed_axes(output, extents);
  }
  const auto has_rank = [](const TensorSpec& input) { return input.shape.has_value(); };
  if (std::ranges::any_of(outputs, is_vague) && std::ranges::all_of(model.inputs(), has_rank)) {
    const std::vector<Trial> trials = try_sizes(model, extents);
    for (size_t index = 0; !trials.empty() && index < outputs.size(); ++index) {
      if (is_vague(outputs[index])) {
        infer_shape(outputs[index], index, trials);
      }
    }
  }
  return outputs;
}

}  // namespace tercel::detail
