#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/model_file.h"
#include "core/string_table.h"
#include "graph/builder.h"
#include "graph/growing_length.h"
#include "tercel/model.h"

namespace tercel {

/// A model's inputs and outputs as its file declares them, where plans have carriers in their place (carriers.h).
struct DeclaredEnds {
  std::vector<TensorSpec> inputs;
  std::vector<TensorSpec> optional_inputs;
  std::vector<TensorSpec> outputs;
  std::shared_ptr<const StringTable> strings;  ///< Those of the file.
};

/// What a file says of itself. Model's accessors describe the fields.
struct ModelDescription {
  std::string format;
  std::vector<TensorSpec> inputs;
  std::vector<TensorSpec> optional_inputs;
  std::vector<TensorSpec> outputs;
  std::map<std::string, std::string> metadata;
  std::map<std::string, std::string> properties;
  std::vector<OperatorUse> operators;
  std::vector<std::string> advice = {};  ///< Sentences on what to do about the unsupported operators.
  size_t state_count = 0;                ///< The tensors that a session keeps from one run to the next.
  std::vector<std::string> signatures = {};
  bool counts_runs = false;  ///< It needs each run's number. Unlike state, that lets runs overlap.
  std::vector<CacheLink> caches = {};
  std::vector<size_t> cache_masks = {};   ///< The inputs whose last axis counts a cache's positions, past and new.
  std::vector<size_t> layer_states = {};  ///< The places in the state of the tensors that recurrent layers keep.
  std::optional<DeclaredEnds> declared = {};

  /// The inputs and then the optional inputs.
  size_t named_input_count() const { return inputs.size() + optional_inputs.size(); }
  const TensorSpec& named_input(size_t index) const {
    return index < inputs.size() ? inputs[index] : optional_inputs[index - inputs.size()];
  }
};

/// A file, parsed once, from which a graph is built for each set of input shapes.
class IModelSource {
 public:
  virtual ~IModelSource() = default;

  virtual const ModelDescription& description() const = 0;

  /// Builds the model and returns its outputs, in their declared types. `inputs` holds the inputs and then the
  /// optional inputs, in their declared types, with an empty Value for an optional one that is not fed.
  ///
  /// With `counts_runs`, an int64 scalar comes next: how many runs have started since the session was made or reset.
  ///
  /// The state follows in both lists: as the last run left it, or as empty Values before the first run and after a
  /// reset. A tensor of the state may change its type and shape from run to run.
  ///
  /// This runs for every new shape, on many threads, and must repeat itself exactly when given the same answers by
  /// `Builder::resolve`. It should drop each Value after its last use, since a graph break carries all that are held.
  virtual std::vector<Value> import(Builder& builder, std::vector<Value> inputs) const = 0;

  /// `import`, for all the lengths of a range at once. `length` is an int64 scalar. Throws NeedsExactLength unless the
  /// graph gives, for each of those lengths, what `import` would.
  // NOLINTNEXTLINE(performance-unnecessary-value-param): an override lets go of each input after its last use.
  virtual std::vector<GrowingValue> import_growing(Builder& /*builder*/, std::vector<GrowingValue> /*inputs*/,
                                                   const LengthRange& /*range*/, const Value& /*length*/) const {
    throw NeedsExactLength{"the model has no cache"};
  }

  /// As `ModelFile::back_up`, for a source that has a file.
  virtual void back_up(BackupScope /*scope*/) const {}

  /// `ModelFile::digest`, for a source that has a file.
  virtual Digest file_digest() const { return {}; }

  /// The model behind one of the description's signatures. It has the same state, and may outlive this one.
  virtual std::unique_ptr<IModelSource> signature(size_t /*index*/) const { return nullptr; }
};

}  // namespace tercel
