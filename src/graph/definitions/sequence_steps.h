#pragma once

#include <cstdint>

#include "core/errors.h"
#include "tercel/sdk/queue_descriptors.h"

namespace tercel {

/// The time steps that each sequence of an Lstm or a Gru visits, given its own length and the direction. The input is
/// time-major: [steps, sequences, features].
class SequenceSteps {
 public:
  /// Throws if a length is out of range.
  SequenceSteps(const Recurrence& recurrence, const QueueDescriptor& queue)
      : steps_(queue.inputs[0]->shape()[0]), sequences_(queue.inputs[0]->shape()[1]), reverse_(recurrence.reverse) {
    if (const ITensorHandle* lengths = queue.optional_input(Recurrence::kLengthsInput)) {
      lengths_ = lengths->data<int64_t>();
    }
    for (int64_t sequence = 0; sequence < sequences_; ++sequence) {
      if (length(sequence) < 0 || length(sequence) > steps_) {
        invalid("sequence {} has the length {}, but the input allows 0 to {}", sequence, length(sequence), steps_);
      }
    }
  }

  int64_t length(int64_t sequence) const { return lengths_ != nullptr ? lengths_[sequence] : steps_; }

  /// The row of the input, and of the output, that a sequence comes to after `step` steps.
  int64_t row(int64_t sequence, int64_t step) const {
    return (reverse_ ? length(sequence) - 1 - step : step) * sequences_ + sequence;
  }

 private:
  int64_t steps_;
  int64_t sequences_;
  bool reverse_;
  const int64_t* lengths_ = nullptr;
};

}  // namespace tercel
