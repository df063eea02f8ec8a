#include "formats/tflite/flex_options.h"
#include "formats/tflite/operators.h"
#include "graph/custom_node.h"

namespace tercel::tflite {
namespace {

std::vector<Value> import_custom(Builder& b, const TfliteNode& node) {
  std::vector<Value> inputs(node.input_count());
  for (size_t index = 0; index < inputs.size(); ++index) {
    inputs[index] = node.optional_input(index);
  }
  return apply_custom(b, node.custom_operator(),
                      {.inputs = {},
                       .output_count = node.output_count(),
                       .attributes = read_attributes(node.custom_options()),
                       .options = node.custom_options()},
                      std::move(inputs));
}

}  // namespace

const OperatorImporter& custom_importer() {
  static constexpr OperatorImporter kImporter{
      Code::CUSTOM,
      import_custom,
      {.inputs = Reads::kAny, .outputs = Reads::kAny, .custom_bytes = Reads::kAny},
      Scales::WhereGiven};
  return kImporter;
}

}  // namespace tercel::tflite
