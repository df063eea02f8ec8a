#pragma once

// Each entry of the table is written as a lambda, which `entry` turns into the C function:
//
//     entry<"SessionGetInputCount">([](const OrtSession& session, size_t& count) { count = session.inputs.size(); })
//
// is `OrtStatus* (const OrtSession*, size_t*)`. A reference is a pointer that must not be null, a string_view is a
// C string that must not be, and an exception becomes the status.

#include <algorithm>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "core/errors.h"
#include "drop_ins/onnxruntime/abi.h"
#include "drop_ins/onnxruntime/entry_names.h"

namespace tercel::ort {

struct Entry {
  size_t slot;
  OrtEntry function;
};

// The entries that Tercel has, by family.
std::vector<Entry> status_entries();
std::vector<Entry> environment_entries();
std::vector<Entry> option_entries();
std::vector<Entry> key_value_entries();
std::vector<Entry> memory_entries();
std::vector<Entry> type_entries();
std::vector<Entry> value_entries();
std::vector<Entry> session_entries();
std::vector<Entry> run_entries();

/// Never null.
OrtStatus* make_status(OrtErrorCode code, std::string_view entry, std::string_view message) noexcept;

/// For the exception that is being handled.
OrtStatus* current_status(std::string_view entry) noexcept;

template <typename... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... arguments) {
  fail(ErrorKind::InvalidArgument, format, std::forward<Args>(arguments)...);
}

template <typename T>
T* not_null(T* pointer, std::string_view what) {
  if (pointer == nullptr) {
    refuse("{} is null", what);
  }
  return pointer;
}

/// An array argument, which may be null if it is empty.
template <typename T>
std::span<T> array_of(T* items, size_t count, std::string_view what) {
  return {count == 0 ? items : not_null(items, what), count};
}

/// A name that is not in the table does not compile.
struct Slot {
  consteval Slot(const char* name) : index(std::ranges::find(kEntryNames, name) - kEntryNames) {
    if (index == std::size(kEntryNames)) {
      throw std::invalid_argument(name);
    }
  }

  size_t index;
};

template <typename Parameter>
using PassedAs = std::conditional_t<
    std::is_same_v<Parameter, std::string_view>, const char*,
    std::conditional_t<std::is_reference_v<Parameter>, std::remove_reference_t<Parameter>*, Parameter>>;

[[noreturn]] void refuse_null_argument(size_t position);

template <typename Parameter>
Parameter received(PassedAs<Parameter> argument, size_t position) {
  if constexpr (!std::is_same_v<PassedAs<Parameter>, Parameter>) {
    if (argument == nullptr) {
      refuse_null_argument(position);
    }
  }
  if constexpr (std::is_reference_v<Parameter>) {
    return *argument;
  } else {
    return argument;
  }
}

template <size_t Index, typename Body, typename... Parameters, size_t... Positions>
OrtEntry c_function(void (Body::*)(Parameters...) const, std::index_sequence<Positions...>) {
  return reinterpret_cast<OrtEntry>(+[](PassedAs<Parameters>... arguments) noexcept -> OrtStatus* {
    try {
      Body()(received<Parameters>(arguments, Positions)...);
      return nullptr;
    } catch (...) {
      return current_status(kEntryNames[Index]);
    }
  });
}

template <typename Body, typename... Parameters>
std::index_sequence_for<Parameters...> positions_of(void (Body::*)(Parameters...) const) {
  return {};
}

template <Slot Name, typename Body>
Entry entry(Body /*body*/) {
  return {Name.index, c_function<Name.index>(&Body::operator(), positions_of(&Body::operator()))};
}

/// One that returns no status, and so must not throw.
template <Slot Name, typename Body>
Entry plain_entry(Body body) {
  return {Name.index, reinterpret_cast<OrtEntry>(+body)};
}

template <Slot Name, typename Handle>
Entry release_entry() {
  return plain_entry<Name>([](Handle* handle) { delete handle; });
}

/// One that only tunes ONNX Runtime's own internals, and cannot change a result.
template <Slot Name, typename Handle, typename... Ignored>
Entry harmless_entry() {
  return entry<Name>([](Handle&, Ignored...) {});
}

}  // namespace tercel::ort
