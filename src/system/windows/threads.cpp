#include "system/threads.h"

#include <memory>
#include <utility>

#include <windows.h>

#include "system/paths.h"

namespace tercel {

std::optional<ThreadHandle> start_thread(void (*function)(void*), void* argument) {
  // The thread may run until the process ends, so FreeLibrary must leave its code.
  HMODULE library = nullptr;
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                     reinterpret_cast<const wchar_t*>(function), &library);
  using Call = std::pair<void (*)(void*), void*>;
  const auto run = [](void* given) -> DWORD {
    const Call copy = *std::unique_ptr<Call>(static_cast<Call*>(given));
    copy.first(copy.second);
    return 0;
  };
  auto* call = new Call(function, argument);
  if (HANDLE thread = CreateThread(nullptr, kThreadStackBytes, run, call, STACK_SIZE_PARAM_IS_A_RESERVATION, nullptr)) {
    return thread;
  }
  delete call;
  return std::nullopt;
}

ThreadHandle this_thread_handle() {
  return GetCurrentThread();
}

void name_this_thread(const char* name) {
  SetThreadDescription(GetCurrentThread(), path_from_utf8(name).c_str());
}

void sleep_while(const std::atomic<uint32_t>& word, uint32_t value, std::optional<std::chrono::milliseconds> timeout) {
  WaitOnAddress(const_cast<std::atomic<uint32_t>*>(&word), &value, sizeof value,
                timeout ? static_cast<DWORD>(timeout->count()) : INFINITE);
}

void wake_one(const std::atomic<uint32_t>& word) {
  WakeByAddressSingle(const_cast<std::atomic<uint32_t>*>(&word));
}

SchedulingPriority scheduling_priority() {
  return {};  // A new thread starts at the normal priority, whatever its creator's is.
}

bool call_around_forks(void (* /*before*/)(), void (* /*after_in_parent*/)(), void (* /*after_in_child*/)()) {
  return true;
}

}  // namespace tercel
