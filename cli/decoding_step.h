#pragma once

#include <cstdint>
#include <string>

#include "commands.h"

namespace tercel::cli {

bool is_cache(const Model& model, const std::string& input);

/// Makes up valid inputs for one step of a model with key-value caches, after any number of tokens.
class DecodingStep {
 public:
  /// Throws if the model has no cache.
  DecodingStep(const Model& model, const Arguments& arguments, const TensorMap& given);

  /// How many tokens the step adds: one, unless the model or the arguments say otherwise.
  int64_t tokens() const { return tokens_; }

  ShapeMap shapes_after(int64_t past) const;

  /// Adds those of the masks, positions and lengths that `inputs` lacks. Any values will do for the other inputs.
  void add_counters(const ShapeMap& shapes, int64_t past, TensorMap& inputs) const;

 private:
  /// They may still have free axes.
  ShapeMap open_shapes_after(int64_t past) const;

  /// Some files leave a head's size free. It is read from the present of a first step, whose past is empty.
  void learn_head_sizes(const Arguments& arguments, const TensorMap& given);

  Model model_;
  ShapeMap known_;
  int64_t batch_ = 1;
  int64_t tokens_ = 1;
};

}  // namespace tercel::cli
