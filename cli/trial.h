#pragma once

#include <optional>
#include <vector>

#include "commands.h"
#include "decoding_step.h"

namespace tercel::cli {

/// The run that `bench` and `profile` repeat: on given or generated inputs, or a decoding step.
class Trial {
 public:
  /// `arguments` must outlive it.
  Trial(const Model& model, const Arguments& arguments);

  /// The arguments' own, and with --in-place the model's caches as carried outputs.
  static SessionOptions session_options(const Model& model, const Arguments& arguments);

  /// Of all the inputs, carried or fed.
  const ShapeMap& shapes() const { return shapes_; }

  /// Apart from the constructor, so that a plan can refuse huge shapes before they are allocated.
  void generate_inputs();

  /// Makes the session ready for the run, which is no part of its time, and gives the run's inputs.
  const TensorMap& set_up(const Session& session);

 private:
  Model model_;
  const Arguments& arguments_;
  TensorMap given_;
  std::optional<DecodingStep> step_;
  ShapeMap shapes_;

  // The inputs of one run. Or, since a carried cache grows, of the last few steps up to the one asked for, which are
  // taken in turn. The first of those feeds the caches, which undoes the growth.
  std::vector<TensorMap> runs_;
  size_t next_run_ = 0;
};

}  // namespace tercel::cli
