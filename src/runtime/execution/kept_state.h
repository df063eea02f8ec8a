#pragma once

// The tensors that a session keeps from one run to the next: a model's variables, and the outputs that it carries.
//
// Each is double-buffered: a run reads one copy and writes the other, and they change places only when it has
// succeeded. But where the plan lets the output have the input's memory, the run updates the one copy in place, and
// rolls that back if it fails.
//
// A cache that grows needs room for that. So it is laid out with a pitch (sdk/descriptors/cache.h) that reaches to the
// end of its plan's range of lengths: [1,3,300,64] lies in a buffer of [1,3,512,64]. A step writes position 300 of each
// head, and success makes the length 301. Only a step that outgrows the buffer writes to a new one.
//
// A carried cache lies on the device of the session's first backend, if that has one. There a buffer must be as large
// as its plan's shapes, which are those at the capacity.

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "core/fork.h"
#include "runtime/execution/arguments.h"
#include "runtime/execution/memory_budget.h"

namespace tercel {

class KeptState {
 public:
  KeptState(size_t count, MemoryBudget& budget) : budget_(budget), entries_(count) {}

  /// The sole use of the state, for one run. Runs of a model that has none do not wait for each other.
  class Turn {
   public:
    /// Throws if the call is cancelled while it waits.
    explicit Turn(KeptState& state);
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn();

    /// Gives the arguments the run's number, and the state for each input that the caller has not fed.
    void set_inputs(Arguments& arguments);

    /// Once the range of lengths is known: gives the caches' pitches, and closes the gaps in those that it cannot take.
    void set_pitches(Arguments& arguments);

    /// Gives the arguments memory for the new state, if the budget allows. `plan` is the last subgraph.
    void set_outputs(Arguments& arguments, const Plan& plan);

    void commit();

    /// After a failure, frees the new state that lies on a device. It may be what has filled that device.
    void abandon();

   private:
    KeptState& state_;
  };

  /// Waits for its turn, as a run does.
  void reset();

  /// The same for some of the model's variables, by their places among the state links.
  void reset(std::span<const size_t> links);

 private:
  struct Copy {
    TensorInfo info;
    Shape room;  // The shape that it has in memory, which may be longer along one axis.
    std::shared_ptr<std::byte> memory;
    std::shared_ptr<ITensorHandle> on_device;  // In place of `memory`.
    size_t bytes = 0;
    size_t wanted_bytes = 0;  // What `allocate` makes of `bytes`. With 0 there is no memory.
    const IDevice* wanted_device = nullptr;

    Memory place() const;
    bool is_as_wanted() const;
    bool is_input(const Arguments& arguments, size_t slot) const;
    void make_dense();

    /// Moves it to a new buffer on its device, by way of the host.
    void make_dense_on_device(size_t least_bytes);
  };

  struct Entry {
    Copy current;
    Copy next;
    bool is_reset = false;
    bool is_double_buffered = false;  // These two are of the latest run.
    bool is_updated_in_place = false;

    Shape next_room(const Arguments& arguments, const StateLink& link, const Plan::Port& port) const;
    size_t next_bytes_on_device(const Arguments& arguments, const StateLink& link, const Plan::Port& port) const;
  };

  size_t bytes_for(const Copy& copy) const;
  void start_from_zeros(Arguments& arguments);
  void allocate();

  MemoryBudget& budget_;
  std::vector<Entry> entries_;  // In the order of the arguments' state links.
  bool has_run_ = false;
  std::atomic<int64_t> runs_started_ = 0;
  LongMutex mutex_;
};

}  // namespace tercel
