#include "formats/onnx/onnx_model.h"

#include <iterator>
#include <optional>
#include <string>
#include <unordered_map>
#include <utility>

#include "core/errors.h"
#include "formats/advice.h"
#include "formats/onnx/element_codes.h"
#include "formats/onnx/growing/caches.h"
#include "formats/onnx/growing/growth.h"
#include "formats/onnx/import_block.h"
#include "formats/onnx/operators/random.h"
#include "formats/onnx/quantized_specs.h"

namespace tercel::onnx {
namespace {

constexpr std::string_view kOnText =
    "Strings are not supported: turn text into integers before the model, with its tokenizer, and feed it those";
constexpr Advice kAdvice[] = {
    {"string ", kOnText},
    {"String", kOnText},
    {"RegexFullMatch", kOnText},
    {"Tokenizer", kOnText},
    {"sequence ", "Only tensors pass in and out: stack a sequence's items, or make each an input or an output"},
    {"training", "Tercel does not train: export the model in evaluation mode, without its gradients and optimizer"},
    {"ImageDecoder", "Decode images before the model, and feed it their pixels"},
    {"float8", "Quantize to 8-bit integers in place of 8-bit floats"},
    {"opset ", "Export for an opset that is supported, or convert the model with onnx.version_converter"},
    {"IR version", "If the model uses nothing that a newer IR version added, lower its ir_version"},
    {"past_present_share_buffer",
     "In place of a past that shares its buffer with the present, export a cache that grows"},
    {"do_rotary", "Export the rotary embedding as an operator of its own"},
    {"g_idx", "Quantize the model without reordering its weights"},
    {"is_packed_batching", "Export the model with padded batches"},
    {"ai.onnx.ml", "Classical models must be converted to tensor operators, as Hummingbird does"},
};

std::map<std::string, std::string> properties_of(const ModelProto& model) {
  std::map<std::string, std::string> properties = {
      {"producer", std::string(model.producer_name)},
      {"producer_version", std::string(model.producer_version)},
      {"description", std::string(model.doc_string)},
      {"graph_description", std::string(model.graph.doc_string)},
      {"domain", std::string(model.domain)},
      {"name", std::string(model.graph.name)},
      {"version", model.model_version ? std::to_string(*model.model_version) : ""},
      {"ir_version", std::to_string(model.ir_version)},
  };
  for (const auto& [domain, version] : model.opsets) {
    properties[domain.empty() ? "opset" : text("opset {}", domain)] = std::to_string(version);
  }
  std::erase_if(properties, [](const auto& property) { return property.second.empty(); });
  return properties;
}

Value as_declared(Builder& b, const Value& x, const ValueInfoProto& output) {
  if (!x) {
    unsupported("output {} is a sequence or an empty optional, and only tensors can be returned", quote(output.name));
  }
  const DataType declared = output.spec.type;
  if (!output.has_type || x.type() == declared) {
    return x;
  }
  if (!is_half(declared) || x.type() != DataType::Float32) {
    invalid("output {} is declared {}, but the graph computes {}", quote(output.name), to_string(declared),
            to_string(x.type()));
  }
  return b.within({output.name, "Cast"}, [&] { return b.cast(x, declared); });
}

class OnnxModel final : public IModelSource {
 public:
  OnnxModel(std::shared_ptr<const ModelFile> file, std::vector<CustomOperator> operators)
      : file_(std::move(file)), custom_operators_(std::move(operators)), model_(read_model(file_)) {
    if (model_.graph.outputs.empty()) {
      invalid("the ONNX file has no graph with outputs, so it is truncated or is not a model");
    }
    Program program = link(model_, custom_operators_);
    main_ = std::move(program.main);
    description_.format = "onnx";
    description_.metadata = model_.metadata;
    description_.properties = properties_of(model_);
    description_.operators = std::move(program.operators);
    description_.advice = advice_on(description_.operators, kAdvice);
    description_.counts_runs = draws_with_seed(main_);
    describe_inputs();
    for (const ValueInfoProto& output : model_.graph.outputs) {
      description_.outputs.push_back(output.spec);
    }
    describe_quantization();
    describe_caches(main_, input_positions_, description_);
  }

  const ModelDescription& description() const override { return description_; }

  std::vector<Value> import(Builder& builder, std::vector<Value> inputs) const override {
    const Operands results =
        import_main(builder, {std::move_iterator(inputs.begin()), std::move_iterator(inputs.end())});
    std::vector<Value> outputs;
    outputs.reserve(results.size());
    for (size_t index = 0; index < results.size(); ++index) {
      outputs.push_back(as_declared(builder, results[index].tensor, model_.graph.outputs[index]));
    }
    return outputs;
  }

  std::vector<GrowingValue> import_growing(Builder& builder, std::vector<GrowingValue> inputs, const LengthRange& range,
                                           const Value& length) const override {
    const auto shared = std::make_shared<const Length>(range, length);
    Operands operands;
    for (GrowingValue& input : inputs) {
      operands.push_back(growing_operand(shared, std::move(input)));
    }
    const Operands results = import_main(builder, std::move(operands));
    std::vector<GrowingValue> outputs;
    for (size_t index = 0; index < results.size(); ++index) {
      const ValueInfoProto& output = model_.graph.outputs[index];
      outputs.push_back(builder.within({output.name, "output"}, [&] { return padded_value(builder, results[index]); }));
      outputs.back().value = as_declared(builder, outputs.back().value, output);
    }
    return outputs;
  }

 private:
  Operands import_main(Builder& builder, Operands inputs) const {
    Operands arguments(input_positions_.size());
    for (size_t index = 0; index < arguments.size(); ++index) {
      arguments[input_positions_[index]] = std::move(inputs.at(index));
    }
    std::optional<Builder::Repeat> run;
    if (description_.counts_runs) {
      run.emplace(builder, inputs.back().tensor);
    }
    return import_block(builder, main_, std::move(arguments));
  }

  void describe_inputs() {
    std::unordered_map<std::string_view, const Constant*> initializers;
    for (const StoredTensor& tensor : model_.graph.initializers) {
      initializers.emplace(tensor.name, tensor.constant.get());
    }
    std::vector<size_t> optional_positions;
    for (size_t position = 0; position < model_.graph.inputs.size(); ++position) {
      const ValueInfoProto& input = model_.graph.inputs[position];
      if (const auto initializer = initializers.find(input.name); initializer != initializers.end()) {
        TensorSpec& spec = description_.optional_inputs.emplace_back(input.spec);
        spec.type = initializer->second != nullptr ? initializer->second->info().type : spec.type;
        optional_positions.push_back(position);
      } else if (input.has_type) {
        (input.is_optional ? description_.optional_inputs : description_.inputs).push_back(input.spec);
        (input.is_optional ? optional_positions : input_positions_).push_back(position);
      } else {
        invalid("input {} has no type, which every input of a model needs", quote(input.name));
      }
    }
    input_positions_.insert(input_positions_.end(), optional_positions.begin(), optional_positions.end());
  }

  void describe_quantization() {
    const QuantizedSpecs specs(main_);
    for (size_t index = 0; index < description_.inputs.size(); ++index) {
      TensorSpec& input = description_.inputs[index];
      input.quantization = specs.as_read(main_.inputs[input_positions_[index]], input);
    }
    for (size_t index = 0; index < description_.outputs.size(); ++index) {
      TensorSpec& output = description_.outputs[index];
      output.quantization = specs.as_written(main_.outputs[index], output);
    }
  }

  std::shared_ptr<const ModelFile> file_;
  std::vector<CustomOperator> custom_operators_;
  ModelProto model_;
  Block main_;
  ModelDescription description_;
  std::vector<size_t> input_positions_;  // In the graph's list: of the inputs, and then of the optional ones.
};

}  // namespace

std::unique_ptr<IModelSource> parse_model(std::shared_ptr<const ModelFile> file,
                                          const std::vector<CustomOperator>& operators) {
  return std::make_unique<OnnxModel>(std::move(file), operators);
}

}  // namespace tercel::onnx
