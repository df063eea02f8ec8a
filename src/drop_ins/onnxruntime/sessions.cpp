#include "drop_ins/onnxruntime/sessions.h"

#include <limits>

#include "drop_ins/onnxruntime/entry.h"
#include "drop_ins/onnxruntime/memory.h"
#include "drop_ins/onnxruntime/types.h"

using namespace tercel;

struct OrtModelMetadata {
  std::map<std::string, std::string> properties;
  std::map<std::string, std::string> custom;
};

OrtSession::OrtSession(Model given, const OrtEnv& environment, const OrtSessionOptions& options)
    : model(std::move(given)),
      session(std::make_shared<Session>(model, options.in(environment))),
      fixed_axes(options.fixed_axes) {
  for (const TensorSpec& spec : model.inputs()) {
    inputs.push_back(detail::with_fixed_axes(spec, fixed_axes));
  }
  for (const TensorSpec& spec : model.optional_inputs()) {
    (spec.is_optional ? inputs : initializers).push_back(detail::with_fixed_axes(spec, fixed_axes));
  }
}

const std::vector<TensorSpec>& OrtSession::inferred_outputs() const {
  const std::lock_guard lock(outputs_mutex_);
  if (outputs_.empty()) {
    outputs_ = detail::infer_outputs(model, fixed_axes);
  }
  return outputs_;
}

namespace tercel::ort {
namespace {

OrtSession* make_session(const Model& model, const OrtEnv& environment, const OrtSessionOptions* options) {
  return new OrtSession(model, environment, options != nullptr ? *options : OrtSessionOptions());
}

const TensorSpec& spec_at(const std::vector<TensorSpec>& specs, size_t index) {
  if (index >= specs.size()) {
    refuse("the index is {}, but there are {}", index, specs.size());
  }
  return specs[index];
}

using SpecList = const std::vector<TensorSpec>& (*)(const OrtSession& session);

const std::vector<TensorSpec>& inputs_of(const OrtSession& session) {
  return session.inputs;
}

const std::vector<TensorSpec>& initializers_of(const OrtSession& session) {
  return session.initializers;
}

const std::vector<TensorSpec>& declared_outputs_of(const OrtSession& session) {
  return session.model.outputs();
}

const std::vector<TensorSpec>& inferred_outputs_of(const OrtSession& session) {
  return session.inferred_outputs();
}

template <Slot Name, SpecList List>
Entry count_entry() {
  return entry<Name>([](const OrtSession& session, size_t& count) { count = List(session).size(); });
}

template <Slot Name, SpecList List>
Entry name_entry() {
  return entry<Name>([](const OrtSession& session, size_t index, OrtAllocator& allocator, char*& name) {
    name = allocate_text(allocator, spec_at(List(session), index).name).release();
  });
}

template <Slot Name, SpecList List>
Entry type_entry() {
  return entry<Name>([](const OrtSession& session, size_t index, OrtTypeInfo*& made) {
    made = new OrtTypeInfo(type_of(spec_at(List(session), index)));
  });
}

template <Slot Name, SpecList List>
Entry placement_entry() {
  return entry<Name>([](const OrtSession& session, const OrtMemoryInfo** infos, size_t count) {
    if (count != List(session).size()) {
      refuse("the count is {}, but there are {}", count, List(session).size());
    }
    std::ranges::fill(array_of(infos, count, "the list"), &host_memory());
  });
}

char* property(const OrtModelMetadata& metadata, const char* key, OrtAllocator& allocator) {
  const auto found = metadata.properties.find(key);
  return allocate_text(allocator, found != metadata.properties.end() ? found->second : "").release();
}

void list_keys(const OrtModelMetadata& metadata, OrtAllocator& allocator, char**& keys, int64_t& count) {
  std::vector<Allocated<char>> copies;
  copies.reserve(metadata.custom.size());
  for (const auto& [key, value] : metadata.custom) {
    copies.push_back(allocate_text(allocator, key));
  }
  keys = allocate<char*>(allocator, copies.size()).release();
  std::ranges::transform(copies, keys, &Allocated<char>::release);
  count = std::ssize(copies);
}

}  // namespace

std::vector<Entry> session_entries() {
  using Options = OrtSessionOptions;
  using Metadata = OrtModelMetadata;
  return {
      entry<"CreateSession">([](const OrtEnv& environment, std::string_view path, const Options* options,
                                OrtSession*& made) { made = make_session(Model::load(path), environment, options); }),
      entry<"CreateSessionFromArray">(
          [](const OrtEnv& environment, const std::byte& data, size_t size, const Options* options, OrtSession*& made) {
            made = make_session(Model::from_bytes({&data, size}), environment, options);
          }),
      // The container only saves memory. Each of these sessions packs weights of its own.
      entry<"CreateSessionWithPrepackedWeightsContainer">(
          [](const OrtEnv& environment, std::string_view path, const Options* options, void* /*container*/,
             OrtSession*& made) { made = make_session(Model::load(path), environment, options); }),
      entry<"CreateSessionFromArrayWithPrepackedWeightsContainer">([](const OrtEnv& environment, const std::byte& data,
                                                                      size_t size, const Options* options,
                                                                      void* /*container*/, OrtSession*& made) {
        made = make_session(Model::from_bytes({&data, size}), environment, options);
      }),
      release_entry<"ReleaseSession", OrtSession>(),
      harmless_entry<"SetEpDynamicOptions", OrtSession, const char* const*, const char* const*, size_t>(),

      count_entry<"SessionGetInputCount", inputs_of>(),
      count_entry<"SessionGetOutputCount", declared_outputs_of>(),
      count_entry<"SessionGetOverridableInitializerCount", initializers_of>(),
      name_entry<"SessionGetInputName", inputs_of>(),
      name_entry<"SessionGetOutputName", declared_outputs_of>(),
      name_entry<"SessionGetOverridableInitializerName", initializers_of>(),
      type_entry<"SessionGetInputTypeInfo", inputs_of>(),
      type_entry<"SessionGetOutputTypeInfo", inferred_outputs_of>(),
      type_entry<"SessionGetOverridableInitializerTypeInfo", initializers_of>(),
      placement_entry<"SessionGetMemoryInfoForInputs", inputs_of>(),
      placement_entry<"SessionGetMemoryInfoForOutputs", declared_outputs_of>(),

      entry<"SessionGetModelMetadata">([](const OrtSession& session, Metadata*& made) {
        made = new Metadata{session.model.properties(), session.model.metadata()};
      }),
      release_entry<"ReleaseModelMetadata", Metadata>(),
      entry<"ModelMetadataGetProducerName">([](const Metadata& all, OrtAllocator& allocator, char*& value) {
        value = property(all, "producer", allocator);
      }),
      entry<"ModelMetadataGetGraphName">(
          [](const Metadata& all, OrtAllocator& allocator, char*& value) { value = property(all, "name", allocator); }),
      entry<"ModelMetadataGetDomain">([](const Metadata& all, OrtAllocator& allocator, char*& value) {
        value = property(all, "domain", allocator);
      }),
      entry<"ModelMetadataGetDescription">([](const Metadata& all, OrtAllocator& allocator, char*& value) {
        value = property(all, "description", allocator);
      }),
      entry<"ModelMetadataGetGraphDescription">([](const Metadata& all, OrtAllocator& allocator, char*& value) {
        value = property(all, "graph_description", allocator);
      }),
      entry<"ModelMetadataGetVersion">([](const Metadata& all, int64_t& version) {
        const auto found = all.properties.find("version");
        version = found != all.properties.end() ? std::stoll(found->second) : std::numeric_limits<int64_t>::max();
      }),
      entry<"ModelMetadataLookupCustomMetadataMap">(
          [](const Metadata& all, OrtAllocator& allocator, std::string_view key, char*& value) {
            const auto found = all.custom.find(std::string(key));
            value = found != all.custom.end() ? allocate_text(allocator, found->second).release() : nullptr;
          }),
      entry<"ModelMetadataGetCustomMetadataMapKeys">([](const Metadata& all, OrtAllocator& allocator, char**& keys,
                                                        int64_t& count) { list_keys(all, allocator, keys, count); }),
  };
}

}  // namespace tercel::ort
