#include <algorithm>
#include <iterator>

#include "drop_ins/tflite_c/handles.h"

using namespace tercel;
using namespace tercel::litert;

namespace {

using NamedIndices = std::map<std::string, size_t>;

const char* name_at(const NamedIndices& ports, int position, std::string_view thing) {
  return std::next(ports.begin(), checked_position(position, ports.size(), thing))->first.c_str();
}

int index_named(const NamedIndices& ports, const char* name, std::string_view thing) {
  const auto found = ports.find(not_null(name, "name"));
  if (found == ports.end()) {
    fail(ErrorKind::InvalidArgument, "the signature has no {} {}, but has {}", thing, quote(name),
         join(ports, [](const auto& port) { return quote(port.first); }));
  }
  return static_cast<int>(found->second);
}

}  // namespace

TfLiteSignatureRunner* TfLiteInterpreterGetSignatureRunner(const TfLiteInterpreter* interpreter, const char* key) {
  return with_handle(__func__, interpreter, [&](auto& own) {
    const TfliteTables& tables = *own.file.tables;
    // With no key, LiteRT takes the first.
    const std::string chosen =
        key == nullptr && !tables.signatures.empty() ? tables.signatures[0].key : not_null(key, "key");
    const Model model = own.file.model.signature(chosen);
    const TfliteSignature& signature = *std::ranges::find(tables.signatures, chosen, &TfliteSignature::key);
    std::unique_ptr<Subgraph>& subgraph = own.subgraphs[signature.subgraph];
    if (!subgraph) {
      subgraph = std::make_unique<Subgraph>(tables.subgraphs[signature.subgraph], model,
                                            own.main().session().signature(chosen), own.reporter);
    }
    return new TfLiteSignatureRunner{own, signature, *subgraph};
  });
}

void TfLiteSignatureRunnerDelete(TfLiteSignatureRunner* runner) {
  delete runner;
}

size_t TfLiteSignatureRunnerGetInputCount(const TfLiteSignatureRunner* runner) {
  return with_handle(__func__, runner, [](auto& own) { return own.signature.inputs.size(); });
}

size_t TfLiteSignatureRunnerGetOutputCount(const TfLiteSignatureRunner* runner) {
  return with_handle(__func__, runner, [](auto& own) { return own.signature.outputs.size(); });
}

const char* TfLiteSignatureRunnerGetInputName(const TfLiteSignatureRunner* runner, int32_t position) {
  return with_handle(__func__, runner, [&](auto& own) { return name_at(own.signature.inputs, position, "input"); });
}

const char* TfLiteSignatureRunnerGetOutputName(const TfLiteSignatureRunner* runner, int32_t position) {
  return with_handle(__func__, runner, [&](auto& own) { return name_at(own.signature.outputs, position, "output"); });
}

TfLiteTensor* TfLiteSignatureRunnerGetInputTensor(TfLiteSignatureRunner* runner, const char* name) {
  return with_handle(__func__, runner,
                     [&](auto& own) { return &own.subgraph.tensor(index_named(own.signature.inputs, name, "input")); });
}

const TfLiteTensor* TfLiteSignatureRunnerGetOutputTensor(const TfLiteSignatureRunner* runner, const char* name) {
  return with_handle(__func__, runner, [&](auto& own) {
    return &own.subgraph.tensor(index_named(own.signature.outputs, name, "output"));
  });
}

TfLiteStatus TfLiteSignatureRunnerResizeInputTensor(TfLiteSignatureRunner* runner, const char* name, const int* extents,
                                                    int32_t rank) {
  return with_handle(__func__, runner, [&](auto& own) {
    own.subgraph.resize_input(index_named(own.signature.inputs, name, "input"), extents, rank);
  });
}

TfLiteStatus TfLiteSignatureRunnerAllocateTensors(TfLiteSignatureRunner* runner) {
  return with_handle(__func__, runner, [](auto& own) { own.subgraph.allocate(); });
}

TfLiteStatus TfLiteSignatureRunnerInvoke(TfLiteSignatureRunner* runner) {
  return with_handle(__func__, runner, [](auto& own) { own.interpreter.invoke(own.subgraph); });
}

TfLiteStatus TfLiteSignatureRunnerCancel(TfLiteSignatureRunner* runner) {
  return with_handle(__func__, runner, [](auto& own) { own.interpreter.cancel(); });
}
