#include "drop_ins/tflite_c/handles.h"

using namespace tercel;
using namespace tercel::litert;

namespace {

int index_at(const std::vector<int>& indices, int position, std::string_view thing) {
  return indices[checked_position(position, indices.size(), thing)];
}

}  // namespace

TfLiteInterpreter::TfLiteInterpreter(const TfLiteModel& given, const TfLiteInterpreterOptions& options)
    : file(given), reporter(options.reporter), is_cancellable(options.is_cancellable) {
  if (!options.refusal.empty()) {
    unsupported("{}", options.refusal);
  }
  SessionOptions session = options.session;
  session.log = [messages = reporter](std::string_view warning) {
    messages.report("tercel: %.*s", static_cast<int>(warning.size()), warning.data());
  };
  const Model model = with_resizable_inputs(file.model);
  subgraphs[0] = std::make_unique<Subgraph>(file.tables->subgraphs[0], model, Session(model, session), reporter);
}

void TfLiteInterpreter::invoke(Subgraph& subgraph) const {
  std::stop_token token;
  if (is_cancellable) {
    const std::lock_guard lock(stop_mutex);
    if (stop.stop_requested()) {  // A cancellation ends only the run that it meets.
      stop = {};
    }
    token = stop.get_token();
  }
  subgraph.invoke(token);
}

void TfLiteInterpreter::cancel() const {
  if (!is_cancellable) {
    fail(ErrorKind::InvalidArgument, "it needs TfLiteInterpreterOptionsEnableCancellation");
  }
  const std::lock_guard lock(stop_mutex);
  stop.request_stop();
}

TfLiteInterpreter* TfLiteInterpreterCreate(const TfLiteModel* model, const TfLiteInterpreterOptions* options) {
  return guarded(__func__, options != nullptr ? options->reporter : Reporter(), [&] {
    return new TfLiteInterpreter(*not_null(model, "model"), options != nullptr ? *options : TfLiteInterpreterOptions());
  });
}

void TfLiteInterpreterDelete(TfLiteInterpreter* interpreter) {
  delete interpreter;
}

int32_t TfLiteInterpreterGetInputTensorCount(const TfLiteInterpreter* interpreter) {
  return with_handle(__func__, interpreter, [](auto& own) -> int { return own.main().inputs().size(); });
}

int32_t TfLiteInterpreterGetOutputTensorCount(const TfLiteInterpreter* interpreter) {
  return with_handle(__func__, interpreter, [](auto& own) -> int { return own.main().outputs().size(); });
}

const int* TfLiteInterpreterInputTensorIndices(const TfLiteInterpreter* interpreter) {
  return with_handle(__func__, interpreter, [](auto& own) { return own.main().inputs().data(); });
}

const int* TfLiteInterpreterOutputTensorIndices(const TfLiteInterpreter* interpreter) {
  return with_handle(__func__, interpreter, [](auto& own) { return own.main().outputs().data(); });
}

int32_t TfLiteInterpreterGetInputTensorIndex(const TfLiteInterpreter* interpreter, int32_t position) {
  return with_handle(__func__, interpreter,
                     [&](auto& own) { return index_at(own.main().inputs(), position, "input"); });
}

int32_t TfLiteInterpreterGetOutputTensorIndex(const TfLiteInterpreter* interpreter, int32_t position) {
  return with_handle(__func__, interpreter,
                     [&](auto& own) { return index_at(own.main().outputs(), position, "output"); });
}

TfLiteTensor* TfLiteInterpreterGetInputTensor(const TfLiteInterpreter* interpreter, int32_t position) {
  return with_handle(__func__, interpreter,
                     [&](auto& own) { return &own.main().tensor(index_at(own.main().inputs(), position, "input")); });
}

const TfLiteTensor* TfLiteInterpreterGetOutputTensor(const TfLiteInterpreter* interpreter, int32_t position) {
  return with_handle(__func__, interpreter,
                     [&](auto& own) { return &own.main().tensor(index_at(own.main().outputs(), position, "output")); });
}

// Weights are read when they are asked for. A tensor between two operators has its description, but no data.
TfLiteTensor* TfLiteInterpreterGetTensor(const TfLiteInterpreter* interpreter, int index) {
  return with_handle(__func__, interpreter, [&](auto& own) {
    OwnedTensor& tensor = own.main().tensor(index);
    if (tensor.data == nullptr && !own.main().is_port(index)) {
      if (const std::optional<Tensor> stored = tflite_stored_tensor(own.file.model, 0, index)) {
        tensor.hold_weights(*stored);
      }
    }
    return &tensor;
  });
}

TfLiteStatus TfLiteInterpreterResizeInputTensor(TfLiteInterpreter* interpreter, int32_t position, const int* extents,
                                                int32_t rank) {
  return with_handle(__func__, interpreter, [&](auto& own) {
    own.main().resize_input(index_at(own.main().inputs(), position, "input"), extents, rank);
  });
}

// The one flag waives LiteRT's need for an alignment of 64 bytes, which Tercel does not have.
TfLiteStatus TfLiteInterpreterSetCustomAllocationForTensor(TfLiteInterpreter* interpreter, int index,
                                                           const TfLiteCustomAllocation* allocation,
                                                           int64_t /*flags*/) {
  return with_handle(__func__, interpreter,
                     [&](auto& own) { own.main().use_memory(index, *not_null(allocation, "allocation")); });
}

TfLiteStatus TfLiteInterpreterAllocateTensors(TfLiteInterpreter* interpreter) {
  return with_handle(__func__, interpreter, [](auto& own) { own.main().allocate(); });
}

TfLiteStatus TfLiteInterpreterInvoke(TfLiteInterpreter* interpreter) {
  return with_handle(__func__, interpreter, [](auto& own) { own.invoke(own.main()); });
}

TfLiteStatus TfLiteInterpreterCancel(const TfLiteInterpreter* interpreter) {
  return with_handle(__func__, interpreter, [](auto& own) { own.cancel(); });
}

TfLiteStatus TfLiteInterpreterResetVariableTensors(TfLiteInterpreter* interpreter) {
  return with_handle(__func__, interpreter, [](auto& own) { own.main().session().reset_layer_states(); });
}

int32_t TfLiteInterpreterGetSignatureCount(const TfLiteInterpreter* interpreter) {
  return with_handle(__func__, interpreter, [](auto& own) -> int { return own.file.tables->signatures.size(); });
}

const char* TfLiteInterpreterGetSignatureKey(const TfLiteInterpreter* interpreter, int32_t position) {
  return with_handle(__func__, interpreter, [&](auto& own) {
    const std::vector<TfliteSignature>& signatures = own.file.tables->signatures;
    return signatures[checked_position(position, signatures.size(), "signature")].key.c_str();
  });
}
