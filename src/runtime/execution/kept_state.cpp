#include "runtime/execution/kept_state.h"

#include <algorithm>
#include <cstring>

#include "core/aligned_memory.h"
#include "core/raw_bytes.h"
#include "graph/axes.h"
#include "runtime/execution/result_pool.h"

namespace tercel {
namespace {

/// Moves a tensor that has the shape `room` in memory to the start of that.
void close_gaps(std::byte* memory, const TensorInfo& info, const Shape& room) {
  const auto axis = static_cast<size_t>(std::ranges::mismatch(room, info.shape).in1 - room.begin());
  if (axis == room.size()) {
    return;
  }
  const AroundAxis around = around_axis(info.shape, axis);
  const size_t position_bytes = static_cast<size_t>(around.inner) * size_of(info.type);
  for (int64_t outer = 1; outer < around.outer; ++outer) {
    std::memmove(memory + outer * around.extent * position_bytes, memory + outer * room[axis] * position_bytes,
                 around.extent * position_bytes);
  }
}

}  // namespace

Memory KeptState::Copy::place() const {
  return on_device ? Memory{.on_device = on_device.get(), .kept = &on_device} : Memory{.host = memory.get()};
}

bool KeptState::Copy::is_as_wanted() const {
  return bytes == wanted_bytes && (bytes == 0 || place().device() == wanted_device);
}

bool KeptState::Copy::is_input(const Arguments& arguments, size_t slot) const {
  return bytes != 0 && arguments.inputs()[slot] == place();
}

void KeptState::Copy::make_dense() {
  const ForkGuard guard;
  close_gaps(memory.get(), info, room);
  room = info.shape;
}

void KeptState::Copy::make_dense_on_device(size_t least_bytes) {
  const IDevice& device = *on_device->device();
  const size_t new_bytes = std::max({least_bytes, info.bytes(), size_t{1}});
  std::shared_ptr<ITensorHandle> moved = device.allocate(raw_bytes(new_bytes));
  const std::unique_ptr<ITensorHandle> target = device.sub_tensor(info, *moved, 0, info.channels());
  const std::shared_ptr<std::byte> on_host = allocate_aligned(bytes);
  device.download(*on_device, on_host.get());
  device.wait();
  close_gaps(on_host.get(), info, room);
  device.upload(on_host.get(), *target);
  device.wait();
  const ForkGuard guard;
  std::swap(on_device, moved);
  wanted_bytes = bytes = new_bytes;
  room = info.shape;
}

size_t KeptState::Entry::next_bytes_on_device(const Arguments& arguments, const StateLink& link,
                                              const Plan::Port& port) const {
  // A cache that is growing gets room for the next run's plan too.
  TensorInfo as_next_input = next.info;
  const std::optional<TensorInfo>& past = arguments.input_infos()[link.input];
  if (const size_t axis = link.cache->axis; past && axis < next.info.rank() && next.info.bytes() > past->bytes()) {
    const int64_t length = next.info.shape[axis];
    as_next_input.shape[axis] = capacity_around(length, next.info.bytes() / static_cast<size_t>(length));
  }
  return std::max({port.info.bytes(), as_next_input.bytes(), size_t{1}});
}

Shape KeptState::Entry::next_room(const Arguments& arguments, const StateLink& link, const Plan::Port& port) const {
  Shape room = next.info.shape;
  const std::optional<GrowingAxis> input = arguments.growth().axis_of(link.input);
  if (is_double_buffered || !input || !port.growing || port.growing->axis != input->axis) {
    return room;
  }
  // The next run's plan takes no pitch beyond its input's capacity.
  const size_t axis = input->axis;
  const int64_t capacity = std::min(arguments.growth().range()->capacity + input->offset, port.info.shape[axis]);
  const bool has_room =
      current.is_input(arguments, link.input) && room[axis] <= current.room[axis] && current.room[axis] <= capacity;
  room[axis] = has_room ? current.room[axis] : std::max(room[axis], capacity);
  return room;
}

size_t KeptState::bytes_for(const Copy& copy) const {
  const size_t bytes = std::max<size_t>(TensorInfo{copy.info.type, copy.room}.bytes(), 1);
  return budget_.has_limit() ? bytes : size_class(bytes);
}

void KeptState::allocate() {
  if (std::ranges::all_of(
          entries_, [](const Entry& entry) { return entry.current.is_as_wanted() && entry.next.is_as_wanted(); })) {
    return;
  }
  if (budget_.has_limit()) {
    size_t bytes = 0;
    for (const Entry& entry : entries_) {
      // With room for the next run too, so that a limit which is too low is met at once.
      const size_t next = entry.next.wanted_bytes;
      bytes += next + std::max(entry.current.wanted_bytes, entry.is_double_buffered ? next : 0);
    }
    budget_.claim(this, {.bytes = bytes, .plans = {}});
  }
  const ForkGuard guard;
  for (const bool is_freeing : {true, false}) {  // Frees first, to stay within the claim.
    for (Entry& entry : entries_) {
      for (Copy* copy : {&entry.current, &entry.next}) {
        if (!copy->is_as_wanted()) {
          const size_t bytes = is_freeing ? 0 : copy->wanted_bytes;
          const IDevice* device = copy->wanted_device;
          copy->on_device = bytes != 0 && device != nullptr ? device->allocate(raw_bytes(bytes)) : nullptr;
          copy->memory = bytes == 0 || device != nullptr ? nullptr
                         : budget_.has_limit()           ? allocate_aligned(bytes)
                                                         : allocate_size_class(bytes);
          copy->bytes = bytes;
        }
      }
    }
  }
}

void KeptState::start_from_zeros(Arguments& arguments) {
  const std::span<const StateLink> links = arguments.state_links();
  for (size_t index = 0; index < links.size(); ++index) {
    Entry& entry = entries_[index];
    if (entry.current.on_device) {
      const ForkGuard guard;
      std::swap(entry.current, entry.next);  // The zeros are the host's, and this buffer may serve the first result.
    }
    entry.current.wanted_device = nullptr;
    entry.current.wanted_bytes = links[index].is_carried ? 0 : entry.current.bytes;
    entry.next.wanted_bytes = entry.next.bytes;
    if (const std::optional<TensorInfo> info = arguments.starting_info(links[index])) {
      entry.current.info = *info;
      entry.current.room = info->shape;
      entry.current.wanted_bytes = bytes_for(entry.current);
    }
  }
  allocate();
  for (size_t index = 0; index < links.size(); ++index) {
    if (const Copy& zeros = entries_[index].current; links[index].is_carried && zeros.memory) {
      std::memset(zeros.memory.get(), 0, zeros.info.bytes());
      arguments.set_state_input(links[index], zeros.info, zeros.place());
    }
  }
}

KeptState::Turn::Turn(KeptState& state) : state_(state) {
  if (!state_.entries_.empty()) {
    state_.mutex_.lock();
  }
}

KeptState::Turn::~Turn() {
  if (!state_.entries_.empty()) {
    state_.mutex_.unlock();
  }
}

void KeptState::Turn::set_inputs(Arguments& arguments) {
  if (arguments.counts_runs()) {
    arguments.set_run_number(state_.runs_started_++);
  }
  if (!state_.has_run_) {
    return state_.start_from_zeros(arguments);
  }
  const std::span<const StateLink> links = arguments.state_links();
  for (size_t index = 0; index < links.size(); ++index) {
    if (const Copy& kept = state_.entries_[index].current;
        !arguments.input_infos()[links[index].input] && !state_.entries_[index].is_reset) {
      arguments.set_state_input(links[index], kept.info, kept.place());
    }
  }
}

void KeptState::Turn::set_pitches(Arguments& arguments) {
  const Growth& growth = arguments.growth();
  const std::span<const StateLink> links = arguments.state_links();
  for (size_t index = 0; index < links.size(); ++index) {
    const size_t slot = links[index].input;
    Copy& kept = state_.entries_[index].current;
    if (!kept.is_input(arguments, slot)) {
      continue;
    }
    const TensorInfo planned = growth.at_capacity(slot, kept.info);
    const bool takes_pitch = std::ranges::equal(kept.room, planned.shape, std::less_equal());
    if (kept.on_device && (!takes_pitch || kept.bytes < planned.bytes())) {
      kept.make_dense_on_device(planned.bytes());
      arguments.set_state_input(links[index], kept.info, kept.place());
    } else if (!takes_pitch) {
      kept.make_dense();
    }
    if (const std::optional<GrowingAxis> growing = growth.axis_of(slot)) {
      arguments.set_input_pitch(slot, kept.room[growing->axis]);
    }
  }
}

void KeptState::Turn::set_outputs(Arguments& arguments, const Plan& plan) {
  const std::span<const StateLink> links = arguments.state_links();
  for (size_t index = 0; index < links.size(); ++index) {
    const StateLink& link = links[index];
    const Plan::Port& port = plan.outputs()[link.output];
    Entry& entry = state_.entries_[index];
    Copy& next = entry.next;
    next.info = arguments.output_info(port);
    arguments.check_state(link, next.info);
    entry.is_double_buffered = port.overwritable_slot != link.input;
    next.room = entry.next_room(arguments, link, port);
    entry.is_updated_in_place = !entry.is_double_buffered && entry.current.is_input(arguments, link.input) &&
                                next.room == entry.current.room &&
                                (port.device == nullptr || entry.current.bytes >= port.info.bytes());
    if (entry.is_updated_in_place) {
      next.wanted_bytes = port.growing ? 0 : next.bytes;  // A buffer that a cache has outgrown will be of no more use.
      next.wanted_device = next.place().device();
    } else {
      next.wanted_bytes =
          port.device != nullptr ? entry.next_bytes_on_device(arguments, link, port) : state_.bytes_for(next);
      next.wanted_device = port.device;
    }
  }
  state_.allocate();
  for (size_t index = 0; index < links.size(); ++index) {
    const Entry& entry = state_.entries_[index];
    const Copy& written = entry.is_updated_in_place ? entry.current : entry.next;
    arguments.set_state_output(plan.outputs()[links[index].output], written.place(), written.room);
  }
}

void KeptState::Turn::commit() {
  if (state_.entries_.empty()) {
    return;
  }
  const ForkGuard guard;
  for (Entry& entry : state_.entries_) {
    entry.is_reset = false;
    if (entry.is_updated_in_place) {
      entry.current.info = entry.next.info;
    } else {
      std::swap(entry.current, entry.next);
    }
  }
  state_.has_run_ = true;
}

void KeptState::Turn::abandon() {
  for (Entry& entry : state_.entries_) {
    if (entry.next.on_device) {
      const ForkGuard guard;
      entry.next = {};
    }
  }
}

void KeptState::reset() {
  runs_started_ = 0;
  if (!entries_.empty()) {
    const Turn turn(*this);
    has_run_ = false;
  }
}

void KeptState::reset(std::span<const size_t> links) {
  const Turn turn(*this);
  for (const size_t link : links) {
    entries_[link].is_reset = true;
  }
}

}  // namespace tercel
