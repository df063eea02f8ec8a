#include "runtime/planning/plan_key.h"

#include <algorithm>
#include <cstring>

namespace tercel {

void PlanKey::start(const Arguments& arguments) {
  inputs_.assign(arguments.input_infos().begin(), arguments.input_infos().end());
  slot_devices_.clear();
  std::ranges::transform(arguments.inputs(), std::back_inserter(slot_devices_), &Memory::device);
  output_devices_.assign(arguments.output_devices().begin(), arguments.output_devices().end());

  bytes_.clear();
  const auto append = [&](const auto& values) {
    bytes_.append(reinterpret_cast<const char*>(values.data()), std::span(values).size_bytes());
  };
  for (const std::optional<TensorInfo>& input : inputs_) {
    bytes_.push_back(static_cast<char>(input ? input->rank() + 1 : 0));
    if (input) {
      bytes_.push_back(static_cast<char>(input->type));  // That of the model's state is not declared.
      append(input->shape);
    }
  }
  append(slot_devices_);
  append(output_devices_);
  cuts_offset_ = bytes_.size();
  pieces_ = 0;
  loops_.clear();
}

void PlanKey::add_cut(const Plan& plan, const Memory& value) {
  if (value.on_device != nullptr) {  // An input, or a tensor from an earlier piece.
    bytes_.append(static_cast<const char*>(ScopedTensorHandle(*value.on_device).map()), plan.key_bytes);
  } else {
    bytes_.append(static_cast<const char*>(value.host), plan.key_bytes);
  }
  for (const Plan::Port& port : plan.outputs()) {
    slot_devices_.resize(std::max<size_t>(slot_devices_.size(), port.slot + 1));
    slot_devices_[port.slot] = port.device;
  }
  ++pieces_;
}

void PlanKey::add_loop_head(const LoopEdge& edge, bool goes_on, std::span<const std::vector<TensorInfo>> stacks,
                            std::span<const Memory> slots) {
  OpenLoop& loop = edge.enters ? loops_.emplace_back(OpenLoop{bytes_.size(), pieces_ + 1, 0}) : loops_.back();
  loop.most_pieces = std::max(loop.most_pieces, pieces_ + 1);
  pieces_ = goes_on ? loop.pieces_before : loop.most_pieces;
  slot_devices_.resize(slots.size());
  std::ranges::transform(slots, slot_devices_.begin(), &Memory::device);

  size_t size = 0;  // A head has its size before it.
  bytes_.resize(loop.offset + sizeof size);
  write_loop_head(edge, goes_on, stacks, bytes_);
  const auto devices = std::span(slot_devices_).first(edge.first_stack).subspan(edge.first_carried);
  bytes_.append(reinterpret_cast<const char*>(devices.data()), devices.size_bytes());
  size = bytes_.size() - loop.offset - sizeof size;
  std::memcpy(&bytes_[loop.offset], &size, sizeof size);
  if (!goes_on) {
    loops_.pop_back();
  }
}

Boundary PlanKey::boundary_of(const Piece& piece) const {
  Boundary boundary{.is_whole_model = !piece.key_slot && bytes_.size() == cuts_offset_, .is_in_loop = !loops_.empty()};
  for (const uint32_t slot : piece.input_slots) {
    boundary.inputs.push_back(slot_devices_.at(slot));
  }
  for (const uint32_t slot : piece.output_slots) {
    boundary.outputs.push_back(slot == piece.key_slot ? Whereabouts(nullptr) : std::nullopt);
  }
  if (piece.loop_edge) {
    for (const LoopEdge::Handover& item : piece.loop_edge->appends) {
      boundary.outputs[item.output] = nullptr;
    }
  }
  if (!piece.key_slot) {
    boundary.outputs.assign(output_devices_.begin(), output_devices_.end());
  }
  return boundary;
}

}  // namespace tercel
