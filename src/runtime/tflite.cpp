#include "tercel/tflite.h"

#include "backends/reference/reference_backend.h"
#include "core/errors.h"
#include "formats/tflite/tables.h"
#include "formats/tflite/tflite_model.h"
#include "runtime/file_source.h"
#include "runtime/model_state.h"
#include "tercel/custom_operator.h"

namespace tercel {
namespace {

/// Importers work from the shapes that they are given, so only the description has to change.
class ResizableSource final : public IModelSource {
 public:
  explicit ResizableSource(std::shared_ptr<const IModelSource> original)
      : original_(std::move(original)), description_(original_->description()) {
    std::vector<std::vector<TensorSpec>*> lists = {&description_.inputs, &description_.outputs};
    if (std::optional<DeclaredEnds>& declared = description_.declared) {
      lists.insert(lists.end(), {&declared->inputs, &declared->outputs});
    }
    for (std::vector<TensorSpec>* specs : lists) {
      for (TensorSpec& spec : *specs) {
        spec.shape.reset();
        spec.axis_names.clear();
      }
    }
  }

  const ModelDescription& description() const override { return description_; }

  std::vector<Value> import(Builder& builder, std::vector<Value> inputs) const override {
    return original_->import(builder, std::move(inputs));
  }

  void back_up(BackupScope scope) const override { original_->back_up(scope); }

  Digest file_digest() const override { return original_->file_digest(); }

  std::unique_ptr<IModelSource> signature(size_t index) const override {
    return std::make_unique<ResizableSource>(original_->signature(index));
  }

 private:
  std::shared_ptr<const IModelSource> original_;
  ModelDescription description_;
};

/// Calls `read` with the model's file.
template <typename Read>
auto read_file_of(const Model& model, const Read& read) {
  const Model::State& state = *Model::State::of(model);
  return in_model(state.name, [&] {
    const auto* source = dynamic_cast<const FileSource*>(state.source.get());
    if (source == nullptr || model.format() != "tflite") {
      fail(ErrorKind::InvalidArgument, "this model was not loaded from a TFLite file");
    }
    return read(source->file());
  });
}

}  // namespace

TfliteTables tflite_tables(const Model& model) {
  return read_file_of(model, tflite::read_tables);
}

std::optional<Tensor> tflite_stored_tensor(const Model& model, size_t subgraph, size_t tensor) {
  return read_file_of(model, [&](const auto& file) { return tflite::read_stored_tensor(file, subgraph, tensor); });
}

TfliteIntermediates with_intermediates(const Model& model) {
  std::vector<size_t> outputs;
  auto source = read_file_of(model, [&](const auto& file) {
    return std::make_unique<FileSource>(file, tflite::parse_with_intermediates(file, outputs));
  });
  return {Model::State::wrap(std::make_shared<Model::State>(*Model::State::of(model), std::move(source))), outputs};
}

Model with_resizable_inputs(const Model& model) {
  const Model::State& state = *Model::State::of(model);
  return Model::State::wrap(std::make_shared<Model::State>(state, std::make_unique<ResizableSource>(state.source)));
}

Model tflite_with_borrowed_buffers(std::span<const std::byte> tables,
                                   std::map<size_t, std::span<const std::byte>> buffers) {
  const std::string name = "the model in memory";
  return in_model(name, [&] {
    const auto file = std::make_shared<ModelFile>(tables, std::move(buffers));
    auto source = std::make_unique<FileSource>(file, tflite::parse_model(file, {}));
    return Model::State::wrap(std::make_shared<Model::State>(name, std::move(source), reference::evaluate));
  });
}

}  // namespace tercel
