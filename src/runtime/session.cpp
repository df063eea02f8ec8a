#include "tercel/session.h"

#include "backends/cpu/kernel_sets.h"
#include "graph/definitions/random_numbers.h"
#include "runtime/engine.h"
#include "runtime/model_state.h"
#include "runtime/prepared/prepared_weights.h"
#include "runtime/prepared/saving.h"
#include "tercel/version.h"

namespace tercel {

struct Session::State {
  State(std::shared_ptr<Model::State> shared_model, SessionOptions given, const Engine* sibling)
      : model(std::move(shared_model)),
        options(std::move(given)),
        prepared(PreparedWeights::open(*model->source, options)),
        engine(*model->source, model->constants, options, sibling, prepared.get()) {}

  static std::unique_ptr<State> make(const Model& model, const SessionOptions& options,
                                     const Engine* sibling = nullptr) {
    const std::shared_ptr<Model::State>& shared = Model::State::of(model);
    return in_model(shared->name, [&] { return std::make_unique<State>(shared, options, sibling); });
  }

  std::shared_ptr<Model::State> model;
  SessionOptions options;
  std::unique_ptr<PreparedWeights> prepared;
  Engine engine;
};

Session::Session(const Model& model, const SessionOptions& options) : state_(State::make(model, options)) {}

Session::Session(std::unique_ptr<State> state) : state_(std::move(state)) {}
Session::Session(Session&& other) noexcept = default;
Session& Session::operator=(Session&& other) noexcept = default;
Session::~Session() = default;

TensorMap Session::run(const TensorMap& inputs, const std::stop_token& stop) const {
  return in_model(state_->model->name, [&] { return state_->engine.run(inputs, stop); });
}

TensorMap Session::run_only(const TensorMap& inputs, const std::vector<std::string>& outputs,
                            const std::stop_token& stop) const {
  return in_model(state_->model->name, [&] { return state_->engine.run(inputs, stop, &outputs); });
}

void Session::run_into(const TensorMap& inputs, const TensorMap& outputs, const std::stop_token& stop) const {
  in_model(state_->model->name, [&] { state_->engine.run_into(inputs, outputs, stop); });
}

PlanReport Session::plan(const ShapeMap& shapes) const {
  return in_model(state_->model->name, [&] { return state_->engine.plan(shapes); });
}

PlanReport Session::profile(const TensorMap& inputs, TensorMap* outputs, const std::stop_token& stop) const {
  return in_model(state_->model->name, [&] { return state_->engine.profile(inputs, outputs, stop); });
}

void Session::prepare(const ShapeMap& shapes) const {
  in_model(state_->model->name, [&] { state_->engine.prepare(shapes); });
}

std::string Session::save_prepared(const ShapeMap& shapes, const TensorMap& inputs) const {
  const Model::State& model = *state_->model;
  return in_model(model.name,
                  [&] { return prepare_and_save(*model.source, model.constants, state_->options, shapes, inputs); });
}

void Session::reset_state() const {
  state_->engine.reset_state();
}

void Session::reset_layer_states() const {
  state_->engine.reset_layer_states();
}

Session Session::signature(const std::string& key) const {
  return Session(State::make(Model::State::wrap(state_->model).signature(key), state_->options, &state_->engine));
}

int Session::threads() const {
  return state_->engine.threads();
}

std::string_view cpu_instruction_set() {
  return cpu::name_of(cpu::select_kernels());
}

void set_seed(uint64_t seed) {
  seed_unrepeatable_numbers(seed);
}

std::string_view version() {
  return TERCEL_VERSION;
}

}  // namespace tercel
