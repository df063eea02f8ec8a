#include "runtime/float_io_source.h"

namespace tercel {

FloatIoSource::FloatIoSource(const IModelSource& inner) : inner_(inner), description_(inner.description()) {
  for (std::vector<TensorSpec>* specs : {&description_.inputs, &description_.outputs}) {
    for (TensorSpec& spec : *specs) {
      spec.type = std::exchange(spec.quantization, std::nullopt) ? DataType::Float32 : spec.type;
    }
  }
}

std::vector<Value> FloatIoSource::import(Builder& builder, std::vector<Value> inputs) const {
  const ModelDescription& model = inner_.description();
  for (size_t index = 0; index < model.inputs.size(); ++index) {
    if (const TensorSpec& spec = model.inputs[index]; spec.quantization) {
      inputs[index] = builder.within({spec.name, "input"},
                                     [&] { return builder.quantize(inputs[index], spec.type, *spec.quantization); });
    }
  }
  std::vector<Value> outputs = inner_.import(builder, std::move(inputs));
  for (size_t index = 0; index < model.outputs.size(); ++index) {
    if (const TensorSpec& spec = model.outputs[index]; spec.quantization) {
      outputs[index] =
          builder.within({spec.name, "output"}, [&] { return builder.dequantize(outputs[index], *spec.quantization); });
    }
  }
  return outputs;
}

}  // namespace tercel
