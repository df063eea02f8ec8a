#pragma once

#include <cstdio>
#include <string_view>
#include <type_traits>

#include "core/errors.h"
#include "drop_ins/failure.h"
#include "drop_ins/tflite_c/api.h"

namespace tercel::litert {

/// Where messages go: to the program's function, or else to standard error.
struct Reporter {
  TfLiteReporter function = nullptr;
  void* user_data = nullptr;

  void report(const char* format, ...) const noexcept {  // The program's function needs a va_list.
    va_list arguments;
    va_start(arguments, format);
    if (function != nullptr) {
      function(user_data, format, arguments);
    } else {
      std::vfprintf(stderr, format, arguments);
      std::fputc('\n', stderr);
    }
    va_end(arguments);
  }
};

/// The body of a C function. No exception leaves it: the result is then an error status, -1, or zero.
template <typename Body>
auto guarded(const char* function, Reporter reporter, const Body& body) noexcept {
  using Result = std::invoke_result_t<Body>;
  try {
    if constexpr (std::is_void_v<Result>) {
      body();
      return TfLiteStatus::Ok;
    } else {
      return body();
    }
  } catch (...) {
    const Failure failure = current_failure();
    reporter.report("%s: %s", function, failure.message);
    if constexpr (std::is_void_v<Result>) {
      return failure.kind == ErrorKind::Cancelled ? TfLiteStatus::Cancelled : TfLiteStatus::Error;
    } else if constexpr (std::is_same_v<Result, int>) {
      return -1;
    } else {
      return Result();
    }
  }
}

template <typename T>
T* not_null(T* pointer, std::string_view argument) {
  if (pointer == nullptr) {
    fail(ErrorKind::InvalidArgument, "the {} is null", argument);
  }
  return pointer;
}

/// The same for a function of one handle, which knows where its messages go.
template <typename Handle, typename Body>
auto with_handle(const char* function, Handle* handle, const Body& body) noexcept {
  return guarded(function, handle != nullptr ? reporter_of(*handle) : Reporter(),
                 [&] { return body(*not_null(handle, "first argument")); });
}

/// Throws unless `position` names one of `count` things.
inline size_t checked_position(int position, size_t count, std::string_view thing) {
  if (position < 0 || static_cast<size_t>(position) >= count) {
    fail(ErrorKind::InvalidArgument, "there is no {} {}: there are {}", thing, position, count);
  }
  return static_cast<size_t>(position);
}

}  // namespace tercel::litert
