#pragma once

#include <cstddef>
#include <span>
#include <utility>
#include <vector>

#include "graph/constants/constant_store.h"
#include "tercel/sdk/graph.h"

namespace tercel {

/// The simpler operations that spell a composite, for inputs of given types and shapes: a small graph of its own.
class Decomposition {
 public:
  /// An absent input is null. CompositeInputs explains `statistics_type`.
  Decomposition(const Descriptor& composite, std::span<const TensorInfo* const> inputs, DataType statistics_type);

  /// Goes through the operations on the caller's own kind of tensor, such as the values of another graph or buffers in
  /// memory, and returns the composite's outputs. Each tensor is let go after its last use.
  ///
  /// `literal(values)` makes a T of a constant, and `apply(descriptor, inputs)` returns one operation's outputs.
  template <typename T, typename Literal, typename Apply>
  std::vector<T> replay(const std::vector<T>& inputs, const T& absent, const Literal& literal,
                        const Apply& apply) const {
    std::vector<T> tensors(graph_.value_count(), absent);
    std::vector<size_t> reads(graph_.value_count());
    for (size_t index = 0; index < input_positions_.size(); ++index) {
      tensors[graph_.inputs()[index]] = inputs[input_positions_[index]];
    }
    const auto read = [&](std::span<const ValueId> values) {
      std::vector<T> found;
      found.reserve(values.size());
      for (const ValueId value : values) {
        if (value == kNoValue) {
          found.push_back(absent);
        } else if (const ConstantPtr& constant = graph_.constant(value)) {
          found.push_back(literal(constant->read()));
        } else {
          const bool is_last = ++reads[value] == graph_.reader_count(value);
          found.push_back(is_last ? std::exchange(tensors[value], absent) : tensors[value]);
        }
      }
      return found;
    };
    for (const Node& node : graph_.nodes()) {
      std::vector<T> outputs = apply(node.descriptor, read(node.inputs));
      for (size_t index = 0; index < outputs.size(); ++index) {
        tensors[node.outputs[index]] = std::move(outputs[index]);
      }
    }
    return read(graph_.outputs());
  }

 private:
  ConstantStore literals_{nullptr};  // Nothing is folded here, so it needs no evaluator.
  Graph graph_{literals_};
  std::vector<size_t> input_positions_;  // For each of the graph's inputs, which of the composite's it is.
};

}  // namespace tercel
