#include <memory>
#include <thread>

#include "drop_ins/onnxruntime/entry.h"
#include "drop_ins/onnxruntime/memory.h"
#include "drop_ins/onnxruntime/sessions.h"
#include "drop_ins/onnxruntime/values.h"

namespace tercel::ort {

struct Fetch {
  std::string name;
  OrtValue value = {};
  bool is_callers = false;  ///< The result goes into the value's memory.
};

}  // namespace tercel::ort

/// What a run reads and writes. `Run` makes one for itself.
struct OrtIoBinding {
  const OrtSession* session;
  tercel::TensorMap inputs = {};
  std::vector<tercel::ort::Fetch> outputs = {};
};

namespace tercel::ort {
namespace {

/// A session would convert another type, but ONNX Runtime's callers expect an error.
void check_input(const TensorSpec& spec, const Tensor& given, const OrtSession& session) {
  if (spec.container == Container::None && given.type() != spec.type) {
    refuse("input {} is {}, but the model takes {}", quote(spec.name), to_string(given.type()), to_string(spec));
  }
  const auto fits = [](int64_t extent, int64_t declared) { return declared == kFreeAxis || extent == declared; };
  if (!session.fixed_axes.empty() && spec.container == Container::None && spec.shape && !spec.shape->empty() &&
      !std::ranges::equal(given.shape(), *spec.shape, fits)) {
    refuse("input {} is {}, but the options have fixed it as {}", quote(spec.name), to_string(given.shape()),
           to_string(spec));
  }
}

void bind_input(OrtIoBinding& binding, std::string_view name, const OrtValue& value) {
  if (!value.held) {
    return;
  }
  for (const std::vector<TensorSpec>* specs : {&binding.session->inputs, &binding.session->initializers}) {
    if (const auto spec = std::ranges::find(*specs, name, &TensorSpec::name); spec != specs->end()) {
      check_input(*spec, *value.held, *binding.session);
    }
  }
  binding.inputs.set(name, *value.held);
}

Fetch fetch_into(std::string_view name, const OrtValue* value) {
  return {std::string(name), value != nullptr ? *value : OrtValue(), value != nullptr && value->held};
}

void bind_output(OrtIoBinding& binding, std::string_view name, const OrtValue* value) {
  const auto bound = std::ranges::find(binding.outputs, name, &Fetch::name);
  (bound != binding.outputs.end() ? *bound : binding.outputs.emplace_back()) = fetch_into(name, value);
}

void fetch_outputs(const Session& session, const TensorMap& inputs, std::span<Fetch> fetches,
                   const std::stop_token& stop) {
  if (fetches.empty()) {
    refuse("at least one output must be asked for");
  }
  TensorMap buffers;
  for (const Fetch& fetch : fetches) {
    if (fetch.is_callers && !is_edge_type(fetch.value.held->type())) {
      buffers.set(fetch.name, *fetch.value.held);
    }
  }
  if (buffers.size() == fetches.size()) {
    return session.run_into(inputs, buffers, stop);
  }
  std::vector<std::string> names;
  std::ranges::transform(fetches, std::back_inserter(names), &Fetch::name);
  const TensorMap results = session.run_only(inputs, names, stop);
  for (Fetch& fetch : fetches) {
    const Tensor* result = results.find(fetch.name);
    if (fetch.is_callers) {
      copy_elements(tensor_in(result != nullptr ? OrtValue{*result} : OrtValue()), tensor_in(fetch.value));
    } else {
      fetch.value = result != nullptr ? OrtValue{*result} : OrtValue();
    }
  }
}

/// Programs look for ONNX Runtime's words in this message.
void run_fetches(const Session& session, OrtIoBinding& binding, const std::stop_token& stop) {
  try {
    fetch_outputs(session, binding.inputs, binding.outputs, stop);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::Cancelled) {
      fail(ErrorKind::Cancelled, "Exiting due to terminate flag being set to true.");
    }
    throw;
  }
}

std::stop_token stop_token_of(const OrtRunOptions* options) {
  return options != nullptr ? options->stop_token() : std::stop_token();
}

OrtIoBinding bind_arguments(const OrtSession& session, const char* const* input_names, const OrtValue* const* inputs,
                            size_t input_count, const char* const* output_names, std::span<OrtValue*> outputs) {
  OrtIoBinding binding{&session};
  for (size_t index = 0; index < input_count; ++index) {
    bind_input(binding, not_null(not_null(input_names, "the list of input names")[index], "an input's name"),
               *not_null(not_null(inputs, "the list of inputs")[index], "an input"));
  }
  for (size_t index = 0; index < outputs.size(); ++index) {
    binding.outputs.push_back(fetch_into(
        not_null(not_null(output_names, "the list of output names")[index], "an output's name"), outputs[index]));
  }
  return binding;
}

/// Gives a new handle for each null one in `handles`: all of them, or none if that fails.
void hand_over(std::span<const Fetch> fetches, std::span<OrtValue*> handles) {
  std::vector<std::unique_ptr<OrtValue>> made(fetches.size());
  for (size_t index = 0; index < fetches.size(); ++index) {
    if (handles[index] == nullptr) {
      made[index] = std::make_unique<OrtValue>(fetches[index].value);
    }
  }
  for (size_t index = 0; index < fetches.size(); ++index) {
    if (made[index]) {
      handles[index] = made[index].release();
    } else {
      *handles[index] = fetches[index].value;
    }
  }
}

void run_in_background(OrtIoBinding binding, std::stop_token stop, std::span<OrtValue*> outputs,
                       OrtRunCallback callback, void* user_data) {
  std::shared_ptr session = binding.session->session;
  std::thread([session = std::move(session), binding = std::move(binding), stop = std::move(stop), outputs, callback,
               user_data]() mutable {
    OrtStatus* status = nullptr;
    try {
      run_fetches(*session, binding, stop);
      hand_over(binding.outputs, outputs);
    } catch (...) {
      status = current_status("RunAsync");
    }
    // Once the program has heard, it may free its allocators, or exit.
    binding = {};
    session.reset();
    callback(user_data, outputs.data(), status == nullptr ? outputs.size() : 0, status);
  }).detach();
}

void list_bound_names(const OrtIoBinding& binding, OrtAllocator& allocator, char*& text, size_t*& lengths,
                      size_t& count) {
  const std::string joined = join(
      binding.outputs, [](const Fetch& fetch) { return fetch.name; }, "");
  Allocated<char> own_text = allocate<char>(allocator, joined.size());
  lengths = allocate<size_t>(allocator, binding.outputs.size()).release();
  std::ranges::transform(binding.outputs, lengths, [](const Fetch& fetch) { return fetch.name.size(); });
  std::ranges::copy(joined, own_text.get());
  text = own_text.release();
  count = binding.outputs.size();
}

void list_bound_values(const OrtIoBinding& binding, OrtAllocator& allocator, OrtValue**& values, size_t& count) {
  Allocated<OrtValue*> list = allocate<OrtValue*>(allocator, binding.outputs.size());
  const std::span handles(list.get(), binding.outputs.size());
  std::ranges::fill(handles, nullptr);
  hand_over(binding.outputs, handles);
  values = list.release();
  count = handles.size();
}

}  // namespace

std::vector<Entry> run_entries() {
  using Names = const char* const*;
  using Binding = OrtIoBinding;
  return {
      entry<"Run">([](OrtSession& session, const OrtRunOptions* options, Names input_names,
                      const OrtValue* const* inputs, size_t input_count, Names output_names, size_t output_count,
                      OrtValue** outputs) {
        const std::span handles = array_of(outputs, output_count, "the list of outputs");
        Binding binding = bind_arguments(session, input_names, inputs, input_count, output_names, handles);
        run_fetches(*session.session, binding, stop_token_of(options));
        hand_over(binding.outputs, handles);
      }),
      entry<"RunAsync">([](OrtSession& session, const OrtRunOptions* options, Names input_names,
                           const OrtValue* const* inputs, size_t input_count, Names output_names, size_t output_count,
                           OrtValue** outputs, OrtRunCallback callback, void* user_data) {
        const std::span handles = array_of(outputs, output_count, "the list of outputs");
        run_in_background(bind_arguments(session, input_names, inputs, input_count, output_names, handles),
                          stop_token_of(options), handles, not_null(callback, "the callback"), user_data);
      }),

      entry<"CreateIoBinding">([](OrtSession& session, Binding*& made) { made = new Binding{&session}; }),
      release_entry<"ReleaseIoBinding", Binding>(),
      entry<"BindInput">(
          [](Binding& binding, std::string_view name, const OrtValue& value) { bind_input(binding, name, value); }),
      entry<"BindOutput">(
          [](Binding& binding, std::string_view name, const OrtValue& value) { bind_output(binding, name, &value); }),
      entry<"BindOutputToDevice">([](Binding& binding, std::string_view name, const OrtMemoryInfo& info) {
        check_is_host(info);
        bind_output(binding, name, nullptr);
      }),
      entry<"RunWithBinding">([](OrtSession& session, const OrtRunOptions* options, Binding& binding) {
        run_fetches(*session.session, binding, stop_token_of(options));
      }),
      entry<"GetBoundOutputNames">([](const Binding& binding, OrtAllocator& allocator, char*& text, size_t*& lengths,
                                      size_t& count) { list_bound_names(binding, allocator, text, lengths, count); }),
      entry<"GetBoundOutputValues">([](const Binding& binding, OrtAllocator& allocator, OrtValue**& values,
                                       size_t& count) { list_bound_values(binding, allocator, values, count); }),
      plain_entry<"ClearBoundInputs">([](Binding* binding) {
        if (binding != nullptr) {
          binding->inputs = {};
        }
      }),
      plain_entry<"ClearBoundOutputs">([](Binding* binding) {
        if (binding != nullptr) {
          binding->outputs.clear();
        }
      }),
      // A run has finished when it returns.
      harmless_entry<"SynchronizeBoundInputs", Binding>(),
      harmless_entry<"SynchronizeBoundOutputs", Binding>(),
  };
}

}  // namespace tercel::ort
