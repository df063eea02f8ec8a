#pragma once

#include <map>
#include <memory>
#include <string>

#include "core/float_mode.h"
#include "graph/constants/constant_store.h"
#include "graph/model_source.h"
#include "tercel/model.h"

namespace tercel {

struct Model::State {
  State(std::string printable_name, std::unique_ptr<IModelSource> parsed, Evaluator evaluator)
      : name(std::move(printable_name)), source(std::move(parsed)), store(std::make_shared<ConstantStore>(evaluator)) {}

  /// Another view of the same file, with the same weights.
  State(const State& original, std::unique_ptr<IModelSource> view)
      : name(original.name), source(std::move(view)), store(original.store) {}

  std::string name;  ///< Printable, for messages.
  std::shared_ptr<const IModelSource> source;
  std::shared_ptr<ConstantStore> store;
  ConstantStore& constants = *store;
  std::map<std::string, std::string> caches = name_caches();

  const ModelDescription& description() const { return source->description(); }
  std::map<std::string, std::string> name_caches() const;

  static const std::shared_ptr<State>& of(const Model& model) { return model.state_; }
  static Model wrap(std::shared_ptr<State> state) { return Model(std::move(state)); }
};

/// Calls `function` in IEEE arithmetic, whatever mode the host has set. An error that leaves it starts with the model's
/// name.
template <typename Function>
decltype(auto) in_model(const std::string& name, Function&& function) {
  const FloatModeScope arithmetic(FloatMode::Ieee);
  try {
    return function();
  } catch (const Error& error) {
    throw Error(error.kind(), name + ": " + error.what());
  }
}

}  // namespace tercel
