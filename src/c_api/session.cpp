#include "c_api/boundary.h"
#include "c_api/handles.h"

namespace tercel::c_api {
namespace {

std::stop_token token_of(const TercelStop* stop) {
  return stop != nullptr ? stop->source.get_token() : std::stop_token();
}

}  // namespace
}  // namespace tercel::c_api

using namespace tercel;
using namespace tercel::c_api;

TercelStatus tercel_stop_create(TercelStop** stop) {
  return create(__func__, stop, "stop", [] { return std::stop_source(); });
}

void tercel_stop_free(TercelStop* stop) {
  delete stop;
}

TercelStatus tercel_stop_request(TercelStop* stop) {
  return guard(__func__, [&] { required(stop, "stop")->source.request_stop(); });
}

TercelStatus tercel_session_create(const TercelModel* model, const TercelOptions* options, TercelSession** session) {
  return create(__func__, session, "session", [&] {
    return Session(required(model, "model")->model, options != nullptr ? options->options : SessionOptions());
  });
}

TercelStatus tercel_session_signature(const TercelSession* session, const char* key, TercelSession** signature) {
  return create(__func__, signature, "signature",
                [&] { return required(session, "session")->session.signature(required(key, "key")); });
}

void tercel_session_free(TercelSession* session) {
  delete session;
}

TercelStatus tercel_session_prepare(const TercelSession* session, const TercelTensors* inputs) {
  return guard(__func__, [&] {
    ShapeMap shapes;
    for (const auto& [name, tensor] : required(inputs, "inputs")->map) {
      shapes.emplace(name, tensor.shape());
    }
    required(session, "session")->session.prepare(shapes);
  });
}

TercelStatus tercel_session_save_prepared(const TercelSession* session, const TercelTensors* inputs) {
  return guard(__func__, [&] {
    required(session, "session")->session.save_prepared({}, inputs != nullptr ? inputs->map : TensorMap());
  });
}

TercelStatus tercel_session_reset_state(const TercelSession* session) {
  return guard(__func__, [&] { required(session, "session")->session.reset_state(); });
}

TercelStatus tercel_session_run(const TercelSession* session, const TercelTensors* inputs, const TercelStop* stop,
                                TercelTensors** outputs) {
  return guard(__func__, [&] {
    *required(outputs, "outputs") = nullptr;
    auto results =
        std::make_unique<TercelTensors>();  // First, since nothing may fail once a run has changed the state.
    results->map = required(session, "session")->session.run(required(inputs, "inputs")->map, token_of(stop));
    *outputs = results.release();
  });
}

TercelStatus tercel_session_run_into(const TercelSession* session, const TercelTensors* inputs, const TercelStop* stop,
                                     const TercelTensors* outputs) {
  return guard(__func__, [&] {
    required(session, "session")
        ->session.run_into(required(inputs, "inputs")->map, required(outputs, "outputs")->map, token_of(stop));
  });
}
