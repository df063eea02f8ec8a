#include "system/linux/bus_error_guard.h"

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdint>

#include <sys/mman.h>

namespace tercel {

/// The handler can take no lock, so slots are reused and never freed.
struct BusErrorGuard::Slot {
  std::atomic<bool> is_taken = true;
  std::atomic<std::byte*> start = nullptr;
  std::atomic<size_t> size = 0;

  // A handler on another thread may still be at work when faults are forgotten, and its fault then goes on counting.
  std::atomic<uint64_t> faults_begun = 0;
  std::atomic<uint64_t> faults_ended = 0;
  std::atomic<uint64_t> faults_forgotten = 0;

  Slot* next = nullptr;
};

namespace {

std::atomic<BusErrorGuard::Slot*> guard_slots = nullptr;
std::atomic<bool> handles_bus_errors = false;
struct sigaction earlier_bus_action;

bool replace_guarded_mapping(const void* address) {
  for (BusErrorGuard::Slot* slot = guard_slots; slot != nullptr; slot = slot->next) {
    std::byte* start = slot->start;
    const size_t size = slot->size;
    if (start != nullptr && start == slot->start &&
        reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(start) < size) {
      const int interrupted_errno = errno;
      ++slot->faults_begun;
      // Writable, since another thread may be filling it again already.
      const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED;
      const bool is_replaced = mmap(start, size, PROT_READ | PROT_WRITE, flags, -1, 0) != MAP_FAILED;
      ++slot->faults_ended;
      errno = interrupted_errno;
      return is_replaced;
    }
  }
  return false;
}

void on_bus_error(int signal, siginfo_t* info, void* context) {
  const bool is_fault = info->si_code > 0;  // Otherwise a process has sent it.
  if (is_fault && replace_guarded_mapping(info->si_addr)) {
    return;
  }
  const struct sigaction& earlier = earlier_bus_action;
  if (earlier.sa_handler == SIG_DFL || (earlier.sa_handler == SIG_IGN && is_fault)) {
    std::signal(signal, SIG_DFL);
    raise(signal);
  } else if (earlier.sa_handler == SIG_IGN) {
    return;
  } else if ((earlier.sa_flags & SA_SIGINFO) != 0) {
    earlier.sa_sigaction(signal, info, context);
  } else {
    earlier.sa_handler(signal);
  }
}

void handle_bus_errors() {
  if (!handles_bus_errors.exchange(true)) {
    struct sigaction action {};
    action.sa_sigaction = on_bus_error;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART;  // Go's runtime needs handlers on its own stacks.
    sigaction(SIGBUS, nullptr, &earlier_bus_action);
    sigaction(SIGBUS, &action, nullptr);
  }
}

BusErrorGuard::Slot* take_guard_slot() {
  for (BusErrorGuard::Slot* slot = guard_slots; slot != nullptr; slot = slot->next) {
    if (!slot->is_taken.exchange(true)) {
      return slot;
    }
  }
  auto* slot = new BusErrorGuard::Slot;
  slot->next = guard_slots;
  while (!guard_slots.compare_exchange_weak(slot->next, slot)) {
  }
  return slot;
}

}  // namespace

BusErrorGuard::BusErrorGuard(std::span<std::byte> mapping) : slot_(take_guard_slot()) {
  handle_bus_errors();
  forget_faults();
  slot_->size = mapping.size();
  slot_->start = mapping.data();
}

BusErrorGuard::~BusErrorGuard() {
  slot_->start = nullptr;
  slot_->is_taken = false;
}

bool BusErrorGuard::has_faulted() const {
  return slot_->faults_begun != slot_->faults_forgotten;
}

void BusErrorGuard::forget_faults() {
  slot_->faults_forgotten = slot_->faults_ended.load();
}

}  // namespace tercel
