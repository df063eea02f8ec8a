// A file does not say which of its inputs count tokens, so their roles are told from the names that exporters give
// them. After 5 tokens, a step has caches [1,heads,5,head size], a mask of six ones, one token, and the position 5.

#include "decoding_step.h"

#include <algorithm>
#include <initializer_list>
#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include <fmt/format.h>

#include "generated_inputs.h"
#include "input_files.h"
#include "input_shapes.h"
#include "text.h"

namespace tercel::cli {
namespace {

enum class Role : uint8_t { Cache, Mask, Positions, TotalLength, Other };

bool is_named(const TensorSpec& input, std::initializer_list<std::string_view> words) {
  return std::ranges::any_of(words, [&](std::string_view word) { return input.name.find(word) != std::string::npos; });
}

/// Null unless the input is a cache.
const TensorSpec* present_of(const Model& model, const TensorSpec& input) {
  for (const auto& [output, past] : model.caches()) {
    if (past == input.name) {
      return &*std::ranges::find(model.outputs(), output, &TensorSpec::name);
    }
  }
  return nullptr;
}

Role role_of(const Model& model, const TensorSpec& input) {
  if (present_of(model, input) != nullptr) {
    return Role::Cache;
  }
  if (is_named(input, {"mask"}) && !is_named(input, {"encoder", "cross"}) && input.shape && !input.shape->empty()) {
    return Role::Mask;
  }
  if (is_integer(input.type) && is_named(input, {"total_seq", "nonpad"})) {
    return Role::TotalLength;
  }
  if (is_integer(input.type) && is_named(input, {"pos", "write_ind", "seqlens", "past_seq"})) {
    return Role::Positions;
  }
  return Role::Other;
}

/// The free axis that the present names otherwise, or failing that the usual one. None in a buffer of a fixed size.
std::optional<size_t> growing_axis(const TensorSpec& past, const TensorSpec& present) {
  const Shape& shape = *past.shape;
  std::vector<size_t> free_axes;
  std::vector<size_t> renamed;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == kFreeAxis) {
      free_axes.push_back(axis);
      if (axis < std::min(past.axis_names.size(), present.axis_names.size()) &&
          past.axis_names[axis] != present.axis_names[axis]) {
        renamed.push_back(axis);
      }
    }
  }
  const size_t usual = shape.size() - 2;
  const std::vector<size_t>& candidates = renamed.empty() ? free_axes : renamed;
  if (std::ranges::count(candidates, usual) != 0) {
    return usual;
  }
  // A first axis is the batch, and the last of four a head's size, unless the names say that it grows.
  const auto found = std::ranges::find_if(
      candidates, [&](size_t axis) { return !renamed.empty() || (axis > 0 && axis + 1 < shape.size()); });
  return found != candidates.end() ? std::optional(*found) : std::nullopt;
}

/// The first `length` of each row are kept. A float mask of more than two axes is one that is added to the scores.
Tensor mask_of(const TensorSpec& input, const Shape& shape, int64_t length) {
  if (shape.back() < length) {
    refuse(fmt::format("--decode: input {} is {}, which has no room for {} tokens", quote(input.name), to_string(shape),
                       length));
  }
  constexpr float kLowestHalf = -65504;
  const bool is_added = is_float(input.type) && shape.size() > 2;
  const float kept = is_added ? 0 : 1;
  const float dropped = is_added ? kLowestHalf : 0;
  const Tensor mask(DataType::Float32, shape);
  int64_t index = 0;
  for (float& value : mask.mutable_values<float>()) {
    value = index++ % shape.back() < length ? kept : dropped;
  }
  return mask.cast(input.type);
}

/// Counts up from `first` along the last axis, `period` at a time.
Tensor count_from(const TensorSpec& input, const Shape& shape, int64_t first, int64_t period) {
  const Tensor counts(DataType::Int64, shape);
  int64_t index = 0;
  for (int64_t& value : counts.mutable_values<int64_t>()) {
    value = first + index++ % std::max<int64_t>(period, 1);
  }
  return counts.cast(input.type);
}

bool has_free_axes(const Shape& shape) {
  return std::ranges::count(shape, kFreeAxis) != 0;
}

/// Whether the input has a row for each of the step's tokens. An encoder's tokens are others.
bool follows_tokens(const TensorSpec& input, Role role) {
  return role != Role::Cache && !is_named(input, {"encoder", "cross"}) &&
         (role != Role::Other || is_integer(input.type) || is_named(input, {"embed"}));
}

}  // namespace

bool is_cache(const Model& model, const std::string& input) {
  return std::ranges::any_of(model.caches(), [&](const auto& cache) { return cache.second == input; });
}

DecodingStep::DecodingStep(const Model& model, const Arguments& arguments, const TensorMap& given)
    : model_(model), known_(known_shapes(model, arguments.shapes, given)) {
  if (model.caches().empty()) {
    refuse("--decode: " + arguments.model + " has no key-value cache, which is an input that an output extends or " +
           "updates; it has " + describe_inputs(model) + "; leave out --decode to time a whole run");
  }
  for (const TensorSpec& input : model.inputs()) {
    const auto known = known_.find(input.name);
    if (role_of(model, input) == Role::Other && follows_tokens(input, Role::Other) && known != known_.end() &&
        known->second.size() >= 2) {
      batch_ = std::max<int64_t>(known->second[0], 1);
      tokens_ = std::max<int64_t>(known->second[1], 1);
      break;
    }
  }
  learn_head_sizes(arguments, given);
}

ShapeMap DecodingStep::shapes_after(int64_t past) const {
  return complete_shapes(model_, open_shapes_after(past));
}

void DecodingStep::add_counters(const ShapeMap& shapes, int64_t past, TensorMap& inputs) const {
  for (const TensorSpec& input : model_.inputs()) {
    if (inputs.find(input.name) != nullptr || !shapes.contains(input.name)) {
      continue;
    }
    const Shape& shape = shapes.at(input.name);
    const Role role = role_of(model_, input);
    if (role == Role::Mask) {
      inputs.set(input.name, mask_of(input, shape, past + tokens_));
    } else if (role == Role::TotalLength) {
      inputs.set(input.name, count_from(input, shape, past + tokens_, 1));
    } else if (role == Role::Positions) {
      const int64_t first = is_named(input, {"seqlens"}) ? past + tokens_ - 1 : past;  // The last token's position.
      inputs.set(input.name, count_from(input, shape, first, is_named(input, {"pos"}) ? tokens_ : 1));
    }
  }
}

ShapeMap DecodingStep::open_shapes_after(int64_t past) const {
  ShapeMap shapes = known_;
  for (const TensorSpec& input : model_.inputs()) {
    if (!input.shape || input.shape->empty() || shapes.at(input.name).size() != input.shape->size()) {
      continue;
    }
    Shape& shape = shapes.at(input.name);
    const Role role = role_of(model_, input);
    if (role == Role::Cache) {
      if (const std::optional<size_t> axis = growing_axis(input, *present_of(model_, input))) {
        shape[*axis] = past;
      }
    } else if (role == Role::Mask && input.shape->back() == kFreeAxis) {
      shape.back() = past + tokens_;
    }
    if (shape.front() == kFreeAxis) {
      shape.front() = shape.size() == 1 && is_named(input, {"pos"}) ? tokens_ : batch_;
    }
    if (follows_tokens(input, role)) {
      std::ranges::replace(shape, kFreeAxis, tokens_);
    }
  }
  return shapes;
}

void DecodingStep::learn_head_sizes(const Arguments& arguments, const TensorMap& given) {
  ShapeMap shapes = open_shapes_after(0);
  std::map<std::string, std::string> open_caches;
  for (const auto& [output, input] : model_.caches()) {
    if (shapes.contains(input) && has_free_axes(shapes[input])) {
      open_caches.emplace(output, input);
      std::ranges::replace(shapes[input], kFreeAxis, int64_t{0});
    }
  }
  if (open_caches.empty()) {
    return;
  }
  shapes = complete_shapes(model_, shapes);
  TensorMap inputs = given;
  add_counters(shapes, 0, inputs);
  generate_missing(model_, shapes, false, inputs);
  // On a model of its own, so that the session that is timed still has its weights to pack.
  const Session session(arguments.load_model(), {.threads = arguments.session.threads,
                                                 .memory_limit = arguments.session.memory_limit,
                                                 .log = [](std::string_view) {},
                                                 .time_limit_ms = arguments.session.time_limit_ms});
  const std::string place = "--decode: input " + quote(open_caches.begin()->second) +
                            " has free axes that --shape does not set, and a first step fails with it empty";
  const TensorMap outputs = at_place(place, [&] { return session.run(inputs); });
  for (const auto& [output, input] : open_caches) {
    known_[input] = outputs.at(output).shape();
  }
}

}  // namespace tercel::cli
