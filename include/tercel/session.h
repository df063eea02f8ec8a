#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "tercel/devices.h"
#include "tercel/model.h"
#include "tercel/plan_report.h"
#include "tercel/tensor.h"

namespace tercel {

class IBackend;
class IGraphMutator;

struct SessionOptions {
  /// In order of preference. Each node goes to the first that takes it, then to "cpu", then to "reference". Any other
  /// name, such as "opencl", is that of a plugin, or its path. Arm NN's "CpuRef", "CpuAcc" and "GpuAcc" work too.
  std::vector<std::string> backends = {"cpu"};

  /// Refuses a model that needs a backend other than those named.
  bool strict = false;

  /// The most threads that one run uses. 0 takes each physical core that the affinity and the cgroup quota allow.
  int threads = 0;

  /// The most bytes for the session's weights, arenas and state together. With its plans, and the copies made in
  /// passing, the process grows by at most 1.25 times this plus 16 MiB, beside the caller's tensors. 0 is no limit.
  size_t memory_limit = 0;

  /// How many plans are kept. Each set of input shapes has one, or one for each subgraph if there are graph breaks; a
  /// run with more subgraphs than this still keeps them all.
  size_t plan_cache_size = 32;

  /// Graph rewrites to leave out, from `mutator_names()`, or "all" for all that only optimise.
  std::vector<std::string> disabled_mutators = {};

  /// Methods to use in place of the backend's choice, by node name or by operation: {"Conv", "indirect_gemm"}.
  std::map<std::string, std::string> methods = {};

  /// Takes and gives float32 for the inputs and outputs that have a quantization, and converts them inside the plan.
  bool float_io = false;

  /// Int8, UInt8 or Float16: turns a float model into that type, with made-up scales, to time it. The outputs are
  /// then meaningless.
  std::optional<DataType> synthetic_type = {};

  /// Receives warnings, such as a fallback to another backend. If empty, they go to standard error.
  std::function<void(std::string_view)> log = {};

  /// Float16 lets layers, and what follows them, run in that type where their backend can. Inputs and outputs keep
  /// their types. BFloat16 rounds only the factors of large products, on processors that multiply such numbers.
  DataType precision = DataType::Float32;

  /// Does without the methods that enlarge weights to save time, such as Winograd's.
  bool compact_weights = false;

  DeviceOptions device = {};

  /// Backends that the program has made, such as one on its own OpenCL queue. `backends` picks them by name.
  std::vector<std::shared_ptr<const IBackend>> custom_backends = {};

  /// The program's own graph rewrites, which "all" does not disable. Each runs after Tercel's of its stage. Nothing is
  /// placed after the backend stage, so a mutator there must add no node.
  std::vector<std::shared_ptr<const IGraphMutator>> custom_mutators = {};
  /// A call that runs or plans for longer than this throws, with `ErrorKind::Cancelled`. 0 is no limit.
  size_t time_limit_ms = 0;

  /// Outputs, each with the input that it becomes in the next run, such as `Model::caches()`. The session keeps these
  /// as its state, and does not return them. Feeding such an input replaces what was kept; a first run that does not
  /// feed it starts from zeros, or from an empty cache.
  std::map<std::string, std::string> carry = {};
};

/// Input shapes by name. An input that has no free axis may be left out.
using ShapeMap = std::map<std::string, Shape>;

/// Runs a model on any input shapes that it allows. Every method may be called from many threads at once.
///
/// A model's state, such as a TFLite file's variables, lives in the session, as do carried outputs. Such runs take
/// turns, and one that throws leaves the state as it was.
class TERCEL_API Session {
 public:
  /// Throws if the options are wrong, or if the model has unsupported operators, naming them all.
  explicit Session(const Model& model, const SessionOptions& options = {});
  Session(Session&& other) noexcept;
  Session& operator=(Session&& other) noexcept;
  ~Session();

  /// Returns the outputs in file order, in memory of their own. Any float type is converted for a float input, and
  /// integers that fit are converted for an integer input. Once `stop` is requested the run throws, with
  /// `ErrorKind::Cancelled`, and the session stays usable.
  TensorMap run(const TensorMap& inputs, const std::stop_token& stop = {}) const;

  /// `run`, for these outputs alone. What only the others need is not computed, so each choice has plans of its own.
  TensorMap run_only(const TensorMap& inputs, const std::vector<std::string>& outputs,
                     const std::stop_token& stop = {}) const;

  /// Writes straight into `outputs`, which may be any of the model's outputs, each of its exact type and shape. With
  /// shapes seen before and inputs of the exact types, this allocates nothing. An output may have an input's memory: a
  /// cache is then updated in place, and is as it was if the run throws.
  void run_into(const TensorMap& inputs, const TensorMap& outputs, const std::stop_token& stop = {}) const;

  /// Plans for these shapes, without packing weights or allocating an arena.
  PlanReport plan(const ShapeMap& shapes = {}) const;

  /// Runs the model once, and reports every workload that ran, with its time. A device waits after each. What
  /// `run` would have returned goes to `outputs`, unless that is null.
  PlanReport profile(const TensorMap& inputs, TensorMap* outputs = nullptr, const std::stop_token& stop = {}) const;

  /// Plans, packs weights and allocates an arena, so that the first run need not.
  void prepare(const ShapeMap& shapes = {}) const;

  /// Saves the weights as they are packed for these shapes, and a device's programs and tuning, in the options'
  /// `device.cache_folder`. Later sessions with that folder then start without packing. This one is left as it is.
  ///
  /// The model is run once if it has a graph break or uses a device, or if there are `inputs`. Zeros stand for the
  /// inputs that are left out. Returns the weights' file. Throws ErrorKind::File if that cannot be written.
  std::string save_prepared(const ShapeMap& shapes = {}, const TensorMap& inputs = {}) const;

  /// Makes the next run start as the session's first did. It waits for a run that is using the state.
  void reset_state() const;

  /// The same for the state of a TFLite file's recurrent layers alone. Its resource variables and tables stay.
  void reset_layer_states() const;

  /// A session for `Model::signature(key)`, with the same options. It shares this one's state and memory limit, and
  /// may outlive it.
  Session signature(const std::string& key) const;

  /// `SessionOptions::threads`, or what 0 came to.
  int threads() const;

 private:
  struct State;

  explicit Session(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

/// The graph rewrites, in the order that they run.
TERCEL_API std::vector<std::string> mutator_names();

/// The instruction set of the cpu backend's kernels: the best that the processor has, or the one that the
/// environment variable TERCEL_ISA names.
TERCEL_API std::string_view cpu_instruction_set();

/// For the whole process: the random operators that have no seed of their own then give the same numbers, for the same
/// order of runs.
TERCEL_API void set_seed(uint64_t seed);

TERCEL_API std::string_view version();

}  // namespace tercel
