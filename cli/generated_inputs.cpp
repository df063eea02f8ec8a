#include "generated_inputs.h"

#include <random>

#include "input_files.h"
#include "input_shapes.h"

namespace tercel::cli {
namespace {

/// Floats and bytes are data, and get noise. Wider integers and bools are indices, sizes or masks, where 1 is valid.
Tensor generate(DataType type, const Shape& shape, std::mt19937& random) {
  if (type == DataType::String) {
    return Tensor::of_strings(shape, std::vector<std::string>(element_count(shape), "1"));
  }
  Tensor values(DataType::Float32, shape);
  const bool is_byte = is_integer(type) && size_of(type) == 1;
  std::uniform_real_distribution<float> noise(0, is_byte ? 128 : 1);
  for (float& value : values.mutable_values<float>()) {
    value = is_float(type) || is_byte ? noise(random) : 1;
  }
  return type == DataType::Float32 ? values : values.cast(type);
}

}  // namespace

void generate_missing(const Model& model, const ShapeMap& shapes, bool float_io, TensorMap& inputs) {
  std::mt19937 random(0);
  for (const auto* specs : {&model.inputs(), &model.optional_inputs()}) {
    for (const TensorSpec& spec : *specs) {
      if (shapes.contains(spec.name) && inputs.find(spec.name) == nullptr) {
        const DataType type = float_io && spec.quantization ? DataType::Float32 : spec.type;
        inputs.set(spec.name, generate(type, shapes.at(spec.name), random));
      }
    }
  }
}

TensorMap given_or_generated_inputs(const Model& model, const Arguments& arguments) {
  TensorMap inputs = read_inputs(model, arguments.inputs);
  generate_missing(model, resolve_shapes(model, arguments.shapes, inputs), arguments.session.float_io, inputs);
  return inputs;
}

}  // namespace tercel::cli
