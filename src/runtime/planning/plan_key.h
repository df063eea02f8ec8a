#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "runtime/execution/arguments.h"
#include "runtime/planning/plan.h"

namespace tercel {

/// What decides the next plan of a run: the input shapes, the devices of the caller's tensors, then the value at each
/// cut so far. A context reuses one from run to run, so that finding a plan allocates nothing.
class PlanKey {
 public:
  void start(const Arguments& arguments);

  /// After a piece has run, with the value in its key slot.
  void add_cut(const Plan& plan, const Memory& value);

  /// After a piece with a loop edge has run. The head that it leads to takes the place of the iteration that has ended,
  /// so the key does not grow, and iterations on the same shapes find the same plans.
  void add_loop_head(const LoopEdge& edge, bool goes_on, std::span<const std::vector<TensorInfo>> stacks,
                     std::span<const Memory> slots);

  /// For the next piece. The tensors carried to it are where the key's earlier pieces put them.
  Boundary boundary_of(const Piece& piece) const;

  const std::string& bytes() const { return bytes_; }
  const std::vector<std::optional<TensorInfo>>& inputs() const { return inputs_; }

  bool is_on_device(size_t input) const { return slot_devices_[input] != nullptr; }

  /// Where the cuts' values start in `bytes`.
  size_t cuts_offset() const { return cuts_offset_; }

  /// How many pieces have run, counting of each loop only its longest iteration.
  size_t pieces() const { return pieces_; }

  size_t open_loops() const { return loops_.size(); }

 private:
  struct OpenLoop {
    size_t offset;
    size_t pieces_before;
    size_t most_pieces;
  };

  std::vector<std::optional<TensorInfo>> inputs_;
  std::vector<const IDevice*> slot_devices_;
  std::vector<const IDevice*> output_devices_;
  std::string bytes_;
  size_t cuts_offset_ = 0;
  size_t pieces_ = 0;
  std::vector<OpenLoop> loops_;
};

}  // namespace tercel
