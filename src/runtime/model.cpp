#include "tercel/model.h"

#include <algorithm>

#include "backends/reference/reference_backend.h"
#include "core/errors.h"
#include "runtime/file_source.h"
#include "runtime/model_state.h"
#include "system/paths.h"
#include "tercel/custom_operator.h"

namespace tercel {
namespace {

std::shared_ptr<Model::State> make_state(const std::string& name, const std::shared_ptr<ModelFile>& file,
                                         const std::vector<CustomOperator>& operators) {
  for (const CustomOperator& op : operators) {
    if (op.name.empty() || !op.prepare) {
      fail(ErrorKind::InvalidArgument, "the custom operator {} needs a name and a prepare function", quote(op.name));
    }
  }
  return std::make_shared<Model::State>(name, FileSource::parse(file, operators), reference::evaluate);
}

}  // namespace

std::string to_string(const TensorSpec& spec) {
  if (spec.is_optional || spec.container != Container::None) {
    const std::string map = text("map from {} to {}", to_string(spec.key_type), to_string(spec.type));
    const std::string tensor = to_string({.type = spec.type, .shape = spec.shape, .axis_names = spec.axis_names});
    const bool is_sequence = spec.container == Container::Sequence || spec.container == Container::SequenceOfMaps;
    const bool has_keys = spec.container == Container::Map || spec.container == Container::SequenceOfMaps;
    return text("{}{}{}", spec.is_optional ? "optional " : "", is_sequence ? "sequence of " : "",
                has_keys ? map : tensor);
  }
  if (!spec.shape) {
    return text("{} of any rank", to_string(spec.type));
  }
  size_t axis = 0;
  const auto describe = [&](int64_t extent) {
    const std::string name = axis < spec.axis_names.size() ? printable(spec.axis_names[axis]) : "";
    ++axis;
    return extent != kFreeAxis ? std::to_string(extent) : name.empty() ? "?" : name;
  };
  return text("{} [{}]", to_string(spec.type), join(*spec.shape, describe, ","));
}

Model Model::load(const std::filesystem::path& path) {
  return load(path, {});
}

Model Model::load(const std::filesystem::path& path, const std::vector<CustomOperator>& operators) {
  const std::string name = printable(to_utf8(path));
  return Model(in_model(name, [&] { return make_state(name, std::make_shared<ModelFile>(path), operators); }));
}

Model Model::from_bytes(std::span<const std::byte> bytes) {
  return from_bytes(bytes, {});
}

Model Model::from_bytes(std::span<const std::byte> bytes, const std::vector<CustomOperator>& operators) {
  const std::string name = "the model in memory";
  return Model(in_model(name, [&] { return make_state(name, std::make_shared<ModelFile>(bytes), operators); }));
}

std::map<std::string, std::string> Model::State::name_caches() const {
  const ModelDescription& model = description();
  std::map<std::string, std::string> names;
  for (const CacheLink& cache : model.caches) {
    names.emplace(model.outputs[cache.output].name, model.named_input(cache.input).name);
  }
  return names;
}

const std::vector<std::string>& Model::signatures() const {
  return state_->description().signatures;
}

Model Model::signature(const std::string& key) const {
  return in_model(state_->name, [&] {
    const std::vector<std::string>& keys = signatures();
    const auto found = std::ranges::find(keys, key);
    if (found == keys.end()) {
      fail(ErrorKind::InvalidArgument, "there is no signature {}; the model has {}", quote(key),
           keys.empty() ? "none" : join(keys, quote));
    }
    return Model(std::make_shared<State>(*state_, state_->source->signature(found - keys.begin())));
  });
}

const std::string& Model::format() const {
  return state_->description().format;
}

const std::vector<TensorSpec>& Model::inputs() const {
  const ModelDescription& model = state_->description();
  return model.declared ? model.declared->inputs : model.inputs;
}

const std::vector<TensorSpec>& Model::optional_inputs() const {
  const ModelDescription& model = state_->description();
  return model.declared ? model.declared->optional_inputs : model.optional_inputs;
}

const std::vector<TensorSpec>& Model::outputs() const {
  const ModelDescription& model = state_->description();
  return model.declared ? model.declared->outputs : model.outputs;
}

bool Model::has_state() const {
  return state_->description().state_count != 0;
}

const std::map<std::string, std::string>& Model::caches() const {
  return state_->caches;
}

const std::map<std::string, std::string>& Model::metadata() const {
  return state_->description().metadata;
}

const std::map<std::string, std::string>& Model::properties() const {
  return state_->description().properties;
}

const std::vector<OperatorUse>& Model::operators() const {
  return state_->description().operators;
}

}  // namespace tercel
