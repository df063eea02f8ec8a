#include "trial.h"

#include <algorithm>
#include <string>

#include "generated_inputs.h"
#include "input_files.h"
#include "input_shapes.h"
#include "text.h"

namespace tercel::cli {
namespace {

constexpr size_t kUntimedSteps = 2;  // One copies the caches that it is fed, and the next frees the ones they replace.
constexpr size_t kTimedSteps = 16;

}  // namespace

Trial::Trial(const Model& model, const Arguments& arguments)
    : model_(model), arguments_(arguments), given_(read_inputs(model, arguments.inputs)) {
  if (!arguments.decode) {
    shapes_ = resolve_shapes(model, arguments.shapes, given_);
    return;
  }
  const int64_t past = *arguments.decode;
  step_.emplace(model, arguments, given_);
  shapes_ = step_->shapes_after(past);
  if (arguments.in_place && past > 0 && past < step_->tokens()) {
    refuse("--in-place: --decode must be 0, or at least the " + std::to_string(step_->tokens()) + " tokens of a step");
  }
  for (const auto& [name, tensor] : given_) {
    if (tensor.shape() != shapes_.at(name)) {
      refuse("--decode " + std::to_string(past) + ": input " + quote(name) + " is " + to_string(tensor.shape()) +
             ", but the step needs " + to_string(shapes_.at(name)));
    }
  }
}

void Trial::generate_inputs() {
  const auto generated = [&](const ShapeMap& shapes, int64_t past) {
    TensorMap inputs;
    for (const auto& [name, tensor] : given_) {
      if (shapes.contains(name) && tensor.shape() == shapes.at(name)) {
        inputs.set(name, tensor);
      }
    }
    if (step_) {
      step_->add_counters(shapes, past, inputs);
    }
    generate_missing(model_, shapes, arguments_.session.float_io, inputs);
    return inputs;
  };
  const int64_t past = arguments_.decode.value_or(0);
  if (!arguments_.in_place) {
    runs_.push_back(generated(shapes_, past));
    return;
  }
  const int64_t earlier_steps = std::min<int64_t>(kUntimedSteps + kTimedSteps - 1, past / step_->tokens());
  for (int64_t length = past - earlier_steps * step_->tokens(); length <= past; length += step_->tokens()) {
    ShapeMap fed = step_->shapes_after(length);
    std::erase_if(fed, [&](const auto& input) { return !runs_.empty() && is_cache(model_, input.first); });
    runs_.push_back(generated(fed, length));
  }
}

SessionOptions Trial::session_options(const Model& model, const Arguments& arguments) {
  SessionOptions options = arguments.session;
  if (arguments.in_place) {
    options.carry.insert(model.caches().begin(), model.caches().end());
  }
  return options;
}

const TensorMap& Trial::set_up(const Session& session) {
  next_run_ %= runs_.size();
  while (next_run_ < std::min(kUntimedSteps, runs_.size() - 1)) {
    session.run(runs_[next_run_++]);
  }
  return runs_[next_run_++];
}

}  // namespace tercel::cli
