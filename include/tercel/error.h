#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

#include "tercel/export.h"

namespace tercel {

enum class ErrorKind {
  File,             ///< A file is missing or cannot be read.
  InvalidModel,     ///< The model is damaged, or inconsistent with itself or with these input shapes.
  Unsupported,      ///< The model is sound, but needs something that Tercel or the chosen backends lack.
  InvalidArgument,  ///< The caller's options or tensors are wrong.
  MemoryLimit,      ///< The run would pass `SessionOptions::memory_limit`.
  Cancelled,        ///< The run's stop token was triggered.
  Internal,         ///< A fault in Tercel, a backend or a mutator.
  Device,           ///< A GPU or its driver is missing, lacks the memory, or cannot build a program.
};

/// What every failing call throws, apart from `std::bad_alloc`. The message is safe to print on a terminal.
class TERCEL_API Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}

  ErrorKind kind() const { return kind_; }

 private:
  ErrorKind kind_;
};

/// `text` with control characters and invalid UTF-8 written as `\xNN`. Names and metadata come from the model's
/// author, so pass them through this before showing them.
TERCEL_API std::string printable(std::string_view text);

}  // namespace tercel
