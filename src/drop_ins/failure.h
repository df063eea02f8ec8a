#pragma once

#include <exception>
#include <new>

#include "tercel/error.h"

namespace tercel {

struct Failure {
  ErrorKind kind;
  const char* message;  ///< Valid while the exception is being handled.
};

/// Describes the exception that is being handled, without allocating.
inline Failure current_failure() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return {error.kind(), error.what()};
  } catch (const std::bad_alloc&) {
    return {ErrorKind::MemoryLimit, "out of memory"};
  } catch (const std::exception& error) {
    return {ErrorKind::Internal, error.what()};
  } catch (...) {
    return {ErrorKind::Internal, "a callback threw an exception of an unknown type"};
  }
}

}  // namespace tercel
