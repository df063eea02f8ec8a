#include "runtime/execution/kept_state.h"

#include <algorithm>

namespace tercel {

KeptState::Turn::Turn(KeptState& state) : state_(state) {
  if (state_.is_needed_) {
    state_.mutex_.lock();
  }
}

KeptState::Turn::~Turn() {
  if (state_.is_needed_) {
    state_.mutex_.unlock();
  }
}

void KeptState::Turn::set_inputs(Arguments& arguments) const {
  if (arguments.counts_runs()) {
    arguments.set_run_number(state_.runs_started_++);
  }
  if (state_.has_run_) {
    arguments.set_state_inputs(state_.current_);
  }
}

void KeptState::Turn::set_outputs(Arguments& arguments, const Plan& plan) {
  const std::span<const Plan::Port> ports = plan.outputs().last(state_.next_.size());
  const auto fits = [](const Tensor& tensor, const Plan::Port& port) {
    return TensorInfo{tensor.type(), tensor.shape()} == port.info;
  };
  if (!std::ranges::equal(state_.next_, ports, fits)) {
    size_t bytes = 0;
    for (size_t index = 0; index < ports.size(); ++index) {
      // With room for the next run too, so that a limit which is too low is met at once.
      bytes += ports[index].info.bytes() + std::max(ports[index].info.bytes(), state_.current_[index].byte_size());
    }
    if (state_.budget_.has_limit()) {
      state_.budget_.claim(&state_, {.bytes = bytes, .plans = {}});
    }
    for (size_t index = 0; index < ports.size(); ++index) {
      if (Tensor& tensor = state_.next_[index]; !fits(tensor, ports[index])) {
        const ForkGuard guard;
        tensor = {};  // Frees first, to stay within the claim.
        tensor = Tensor(ports[index].info.type, ports[index].info.shape);
      }
    }
  }
  arguments.set_state_outputs(state_.next_);
}

void KeptState::Turn::commit() {
  if (state_.is_needed_) {
    const ForkGuard guard;
    std::swap(state_.current_, state_.next_);
    state_.has_run_ = true;
  }
}

void KeptState::reset() {
  runs_started_ = 0;
  if (is_needed_) {
    const Turn turn(*this);
    has_run_ = false;
  }
}

}  // namespace tercel
