#pragma once

#include <utility>

#include "drop_ins/litert/abi.h"
#include "tercel/session.h"

namespace tercel::litert {

/// A delegate that Tercel has made. Tercel's libtensorflowlite_c has no nodes to offer it, and takes its options.
struct OwnDelegate : TfLiteDelegate {
  /// Both libraries must use one libtercel to agree on this struct, so an address in that is the mark.
  static const void* mark() { return version().data(); }

  explicit OwnDelegate(SessionOptions options) : TfLiteDelegate{.data = mark()}, session(std::move(options)) {}

  SessionOptions session;  ///< Its `threads` is 0 where the interpreter's count applies.
};

}  // namespace tercel::litert
