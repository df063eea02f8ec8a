#include "drop_ins/tflite_c/handles.h"

using namespace tercel;
using namespace tercel::litert;

namespace {

TfLiteModel* model_handle(const Model& model) {
  auto tables = std::make_shared<TfliteTables>(tflite_tables(model));
  return new TfLiteModel{model, std::move(tables)};
}

}  // namespace

// Bindings compare this with TensorFlow's releases, to see which functions they may call.
const char* TfLiteVersion() {
  return "2.21.0";
}

const char* TfLiteExtensionApisVersion() {
  return TfLiteVersion();
}

int TfLiteSchemaVersion() {
  return 3;
}

TfLiteModel* TfLiteModelCreateWithErrorReporter(const void* data, size_t size, TfLiteReporter reporter,
                                                void* user_data) {
  return guarded("TfLiteModelCreate", {reporter, user_data}, [&] {
    return model_handle(Model::from_bytes({static_cast<const std::byte*>(not_null(data, "model's data")), size}));
  });
}

TfLiteModel* TfLiteModelCreate(const void* data, size_t size) {
  return TfLiteModelCreateWithErrorReporter(data, size, nullptr, nullptr);
}

TfLiteModel* TfLiteModelCreateFromFileWithErrorReporter(const char* path, TfLiteReporter reporter, void* user_data) {
  return guarded("TfLiteModelCreateFromFile", {reporter, user_data},
                 [&] { return model_handle(Model::load(not_null(path, "path"))); });
}

TfLiteModel* TfLiteModelCreateFromFile(const char* path) {
  return TfLiteModelCreateFromFileWithErrorReporter(path, nullptr, nullptr);
}

void TfLiteModelDelete(TfLiteModel* model) {
  delete model;
}
