#include "formats/onnx/operators.h"

#include <unordered_map>

namespace tercel::onnx {

const Operator* find_operator(std::string_view name) {
  static const auto kByName = [] {
    std::unordered_map<std::string_view, const Operator*> by_name;
    for (const std::span<const Operator> family :
         {control_operators(), convolution_operators(), elementwise_operators(), generator_operators(),
          indexing_operators(), matrix_operators(), movement_operators(), normalization_operators(),
          pooling_operators(), reduction_operators(), sampling_operators()}) {
      for (const Operator& op : family) {
        by_name.emplace(op.name, &op);
      }
    }
    return by_name;
  }();
  const auto found = kByName.find(name);
  return found == kByName.end() ? nullptr : found->second;
}

}  // namespace tercel::onnx
