#pragma once

#include "core/errors.h"
#include "tercel/error.h"
#include "tercel/sdk/backend.h"
#include "tercel/sdk/graph.h"

namespace tercel {

/// An error whose message already names its node.
class LocatedError : public Error {
 public:
  using Error::Error;
};

/// Calls `function`, and prefixes the message of any error with the node `origin`, unless it names a node already.
template <typename Function>
decltype(auto) blame(const Origin& origin, Function&& function) {
  try {
    return function();
  } catch (const LocatedError&) {
    throw;
  } catch (const StaleOffer&) {
    throw;
  } catch (const Error& error) {
    throw LocatedError(error.kind(), to_string(origin) + ": " + error.what());
  }
}

/// Calls `function`, and prefixes the message of any error with the tensor's name.
template <typename Function>
decltype(auto) blame_tensor(std::string_view name, Function&& function) {
  try {
    return function();
  } catch (const Error& error) {
    fail(error.kind(), "tensor {}: {}", quote(name), error.what());
  }
}

}  // namespace tercel
