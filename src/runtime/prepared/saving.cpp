// Preparing is a rehearsal. An engine of its own starts as a later session will, and a recorder notes each weight and
// fact that it asks for. Those are then written, with whatever else the old entry had, so that one entry serves all the
// shapes and options that were ever prepared. A device's backend stores its programs and tuning by itself.

#include "runtime/prepared/saving.h"

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "core/aligned_memory.h"
#include "core/errors.h"
#include "core/thread_pool.h"
#include "runtime/engine.h"
#include "runtime/prepared/entry_reader.h"
#include "runtime/prepared/entry_writer.h"
#include "system/paths.h"

namespace tercel {
namespace {

class Recorder final : public IWeightStore {
 public:
  bool find_fact(const Digest& /*key*/, std::span<std::byte> /*fact*/) override { return false; }

  void add_fact(const Digest& key, std::span<const std::byte> fact) override {
    facts_.try_emplace(key, fact.begin(), fact.end());
  }

  std::vector<Held> map_weights(std::span<const Plan::Weight> weights, IScheduler& /*scheduler*/) override {
    return std::vector<Held>(weights.size());
  }

  Held read_weight(const Plan::Weight& weight, IScheduler& /*scheduler*/) override {
    if (const std::optional<Digest> key = weight_key(weight)) {
      weights_.emplace_back(*key, weight);
    }
    return nullptr;
  }

  /// A weight that the engine has evicted is packed again.
  void write(EntryWriter& writer, IScheduler& scheduler) const {
    for (const auto& [key, weight] : weights_) {
      if (!writer.contains(key)) {
        const auto held = weight.constant->hold(weight.packing ? &*weight.packing : nullptr, scheduler);
        writer.add(key, {static_cast<const std::byte*>(held->map()), weight.bytes()});
      }
    }
    for (const auto& [key, fact] : facts_) {
      writer.add(key, fact);
    }
  }

 private:
  std::vector<std::pair<Digest, Plan::Weight>> weights_;
  std::map<Digest, std::vector<std::byte>> facts_;
};

/// Adds zeros for each input that has no value, where its shape is given or fixed.
TensorMap with_zeros(const ModelDescription& model, ShapeMap shapes, TensorMap inputs) {
  std::map<std::string, DataType> types;
  for (const TensorSpec& spec : model.declared ? model.declared->inputs : model.inputs) {
    types[spec.name] = spec.type;
    const bool is_tensor = spec.container == Container::None && !spec.is_optional;
    if (is_tensor && spec.shape && std::ranges::count(*spec.shape, kFreeAxis) == 0) {
      shapes.emplace(spec.name, *spec.shape);
    }
  }
  for (const TensorSpec& spec : model.declared ? model.declared->optional_inputs : model.optional_inputs) {
    types[spec.name] = spec.type;
  }
  for (const auto& [name, shape] : shapes) {
    if (inputs.find(name) == nullptr) {
      const DataType type = types.contains(name) ? types[name] : DataType::Float32;  // The run refuses such a name.
      inputs.set(name, type == DataType::String
                           ? Tensor::of_strings(shape, std::vector<std::string>(element_count(shape)))
                           : Tensor(type, shape));
    }
  }
  return inputs;
}

void rehearse(Engine& engine, const ShapeMap& shapes, const TensorMap& inputs, const Log& log) {
  if (inputs.size() != 0) {
    engine.run(with_zeros(engine.description(), shapes, inputs));
  } else if (!engine.prepare(shapes)) {
    try {
      engine.run(with_zeros(engine.description(), shapes, {}));
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::InvalidModel && error.kind() != ErrorKind::InvalidArgument) {
        throw;
      }
      log(text("only part of the model is prepared, since a run on zeros failed: {}. Give it inputs", error.what()));
    }
  }
}

void add_old_items(const EntryName& name, EntryWriter& writer, IScheduler& scheduler) {
  const std::unique_ptr<EntryReader> old = EntryReader::open(name);
  for (const EntryItem& item : old ? old->items() : std::span<const EntryItem>()) {
    if (!writer.contains(item.key)) {
      const std::shared_ptr<std::byte> memory = allocate_aligned(item.size);
      if (const std::span bytes(memory.get(), item.size); old->read(item, bytes, scheduler)) {
        writer.add(item.key, bytes);
      }
    }
  }
}

}  // namespace

std::string prepare_and_save(const IModelSource& source, ConstantStore& constants, const SessionOptions& options,
                             const ShapeMap& shapes, const TensorMap& inputs) {
  const std::filesystem::path folder = prepared_folder(options);
  if (folder.empty()) {
    fail(ErrorKind::InvalidArgument,
         "there is nowhere to save prepared weights; name a cache folder, with "
         "--cache-dir, cache_dir, device.cache_folder or TERCEL_CACHE_DIR");
  }
  if (replaces_cpu_backend(options)) {
    unsupported("weights cannot be prepared for a custom backend that is named 'cpu'");
  }
  Recorder recorder;
  Engine engine(source, constants, options, nullptr, &recorder);
  rehearse(engine, shapes, inputs, log_of(options));
  engine.flush_backends_caches();

  const EntryName name = name_entry(source, folder);
  Team team(engine.threads());
  try {
    std::filesystem::create_directories(folder);
    EntryWriter writer(name);
    recorder.write(writer, team);
    add_old_items(name, writer, team);
    writer.publish();
  } catch (const std::system_error& error) {
    fail(ErrorKind::File, "cannot write the prepared weights to {}: {}", quote(to_utf8(folder)),
         error.code().message());
  }
  return to_utf8(name.path);
}

}  // namespace tercel
