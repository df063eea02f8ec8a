#pragma once

#include "core/errors.h"
#include "tercel/error.h"
#include "tercel/sdk/graph.h"

namespace tercel {

/// An error whose message needs no node added to it.
class LocatedError : public Error {
 public:
  using Error::Error;
};

/// Calls `function`. An error that leaves it names `origin`, unless it names a node already.
template <typename Function>
decltype(auto) blame(const Origin& origin, Function&& function) {
  try {
    return function();
  } catch (const LocatedError&) {
    throw;
  } catch (const Error& error) {
    throw LocatedError(error.kind(), to_string(origin) + ": " + error.what());
  }
}

/// Calls `function`. An error that leaves it names the tensor.
template <typename Function>
decltype(auto) blame_tensor(std::string_view name, Function&& function) {
  try {
    return function();
  } catch (const Error& error) {
    fail(error.kind(), "tensor {}: {}", quote(name), error.what());
  }
}

}  // namespace tercel
