#pragma once

#include <mutex>
#include <vector>

#include "drop_ins/onnxruntime/options.h"

struct OrtSession {
  OrtSession(tercel::Model given, const OrtEnv& environment, const OrtSessionOptions& options);

  /// Inferring them takes a few plans, so it waits until someone asks.
  const std::vector<tercel::TensorSpec>& inferred_outputs() const;

  tercel::Model model;
  std::shared_ptr<const tercel::Session> session;  ///< Asynchronous runs may outlive this handle.
  tercel::detail::AxisExtents fixed_axes;
  std::vector<tercel::TensorSpec> inputs;
  std::vector<tercel::TensorSpec> initializers;  ///< Inputs that have a value in the file.

 private:
  mutable std::mutex outputs_mutex_;
  mutable std::vector<tercel::TensorSpec> outputs_;
};
