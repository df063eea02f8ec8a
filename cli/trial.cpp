#include "trial.h"

#include <string>

#include "generated_inputs.h"
#include "input_files.h"
#include "input_shapes.h"
#include "text.h"

namespace tercel::cli {

Trial::Trial(const Model& model, const Arguments& arguments)
    : model_(model), arguments_(arguments), inputs_(read_inputs(model, arguments.inputs)) {
  if (!arguments.decode) {
    shapes_ = resolve_shapes(model, arguments.shapes, inputs_);
    return;
  }
  const int64_t past = *arguments.decode;
  step_.emplace(model, arguments, inputs_);
  shapes_ = step_->shapes_after(past);
  if (arguments.in_place && past > 0 && past < step_->tokens()) {
    refuse("--in-place: --decode must be 0, or at least the " + std::to_string(step_->tokens()) + " tokens of a step");
  }
  for (const auto& [name, tensor] : inputs_) {
    if (tensor.shape() != shapes_.at(name)) {
      refuse("--decode " + std::to_string(past) + ": input " + quote(name) + " is " + to_string(tensor.shape()) +
             ", but the step needs " + to_string(shapes_.at(name)));
    }
  }
}

void Trial::generate_inputs() {
  const auto generated = [&](const ShapeMap& shapes, int64_t past) {
    TensorMap inputs;
    for (const auto& [name, tensor] : inputs_) {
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
  ShapeMap fed = shapes_;
  if (arguments_.in_place && past > 0) {
    const int64_t earlier = past - step_->tokens();
    step_before_ = generated(step_->shapes_after(earlier), earlier);
    std::erase_if(fed, [&](const auto& input) { return is_cache(model_, input.first); });
  }
  inputs_ = generated(fed, past);
}

SessionOptions Trial::session_options(const Model& model, const Arguments& arguments) {
  SessionOptions options = arguments.session;
  if (arguments.in_place) {
    options.carry.insert(model.caches().begin(), model.caches().end());
  }
  return options;
}

const TensorMap& Trial::set_up(const Session& session) const {
  if (step_before_) {
    session.run(*step_before_);
  }
  return inputs_;
}

}  // namespace tercel::cli
