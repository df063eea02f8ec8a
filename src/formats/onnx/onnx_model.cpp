#include "formats/onnx/onnx_model.h"

#include <iterator>
#include <optional>
#include <string>
#include <unordered_map>
#include <utility>

#include "core/errors.h"
#include "formats/advice.h"
#include "formats/onnx/element_codes.h"
#include "formats/onnx/ends.h"
#include "formats/onnx/growing/caches.h"
#include "formats/onnx/growing/growth.h"
#include "formats/onnx/import_block.h"
#include "formats/onnx/operators/random.h"
#include "formats/onnx/quantized_specs.h"
#include "graph/carriers.h"

namespace tercel::onnx {
namespace {

constexpr Advice kAdvice[] = {
    {"training", "Tercel does not train: export the model in evaluation mode, without its gradients and optimizer"},
    {"ImageDecoder", "Decode images before the model, and feed it their pixels"},
    {"opset ", "Export for an opset that is supported, or convert the model with onnx.version_converter"},
    {"IR version", "If the model uses nothing that a newer IR version added, lower its ir_version"},
    {"past_present_share_buffer",
     "In place of a past that shares its buffer with the present, export a cache that grows"},
    {"do_rotary", "Export the rotary embedding as an operator of its own"},
    {"g_idx", "Quantize the model without reordering its weights"},
    {"is_packed_batching", "Export the model with padded batches"},
    {"nested ", "Of containers, only sequences and maps of tensors pass in and out, and sequences of maps out"},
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
    describe_outputs();
    describe_quantization();
    add_carriers(description_, program.has_strings ? model_.strings : nullptr);
    if (description_.declared) {
      description_.declared->strings = model_.strings;
    } else {
      describe_caches(main_, input_positions_, description_);
    }
  }

  const ModelDescription& description() const override { return description_; }

  std::vector<Value> import(Builder& builder, std::vector<Value> inputs) const override {
    const Operands results = import_main(builder, input_operands(builder, description_, std::move(inputs)));
    return output_carriers(builder, model_.graph.outputs, results);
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
      if (!outputs.back().value) {
        throw NeedsExactLength{text("output {} is not a tensor", quote(output.name))};
      }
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
    std::unordered_map<std::string_view, int64_t> initializers;
    for (const StoredTensor& tensor : model_.graph.initializers) {
      initializers.emplace(tensor.name, tensor.element_code);
    }
    std::vector<size_t> optional_positions;
    for (size_t position = 0; position < model_.graph.inputs.size(); ++position) {
      const ValueInfoProto& input = model_.graph.inputs[position];
      if (const auto initializer = initializers.find(input.name); initializer != initializers.end()) {
        TensorSpec& spec = description_.optional_inputs.emplace_back(input.spec);
        spec.type = find_data_type(initializer->second).value_or(spec.type);
        optional_positions.push_back(position);
      } else if (input.has_type) {
        (input.spec.is_optional ? description_.optional_inputs : description_.inputs).push_back(input.spec);
        (input.spec.is_optional ? optional_positions : input_positions_).push_back(position);
      } else {
        invalid("input {} has no type, which every input of a model needs", quote(input.name));
      }
    }
    input_positions_.insert(input_positions_.end(), optional_positions.begin(), optional_positions.end());
  }

  /// Exporters misdeclare outputs that are constants. The constant's own type is plainly meant.
  void describe_outputs() {
    std::unordered_map<Slot, int64_t> constants;
    for (const Block::Initializer& initializer : main_.initializers) {
      constants.emplace(initializer.slot, initializer.tensor.element_code);
    }
    for (size_t index = 0; index < main_.outputs.size(); ++index) {
      ValueInfoProto& output = model_.graph.outputs[index];
      if (const auto constant = constants.find(main_.outputs[index]); constant != constants.end()) {
        output.spec.type = find_data_type(constant->second).value_or(output.spec.type);
        output.has_type = true;
      }
      description_.outputs.push_back(output.spec);
    }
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
