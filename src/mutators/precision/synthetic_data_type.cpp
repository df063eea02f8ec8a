#include <algorithm>

#include "core/errors.h"
#include "mutators/matching.h"
#include "mutators/mutators.h"

namespace tercel {
namespace {

// Made up, but of the usual sizes, so that ordinary weights and activations neither vanish nor all saturate.
constexpr float kActivationScale = 1.0F / 16;
constexpr float kWeightScale = 1.0F / 64;

/// Fake quantization: rounds float values to the narrow type and back. IntegerArithmeticMutator then lowers the result.
class Narrower {
 public:
  Narrower(Graph& graph, DataType type) : graph_(graph), type_(type) {}

  Graph::Replacement narrow(const Node& node) {
    origin_ = node.origin;
    Descriptor descriptor = node.descriptor;
    std::vector<ValueId> inputs = node.inputs;
    Epilogue* epilogue = descriptor.epilogue();
    for (size_t index = 0; index < inputs.size(); ++index) {
      if (epilogue == nullptr || index != Epilogue::kBiasInput) {
        inputs[index] = round(inputs[index], epilogue != nullptr && index == 1 ? kWeightScale : kActivationScale);
      }
    }
    if (epilogue != nullptr && type_ != DataType::Float16) {
      return {unfuse(descriptor, std::move(inputs))};
    }
    Graph::Replacement outputs = graph_.add_node(std::move(descriptor), std::move(inputs), origin_);
    std::ranges::transform(outputs, outputs.begin(), [&](ValueId output) { return round(output); });
    return outputs;
  }

 private:
  /// Takes the epilogue out of the layer. As in a real quantized model, only a clamp is left with no rounding before
  /// it.
  ValueId unfuse(Descriptor& layer, std::vector<ValueId> inputs) {
    const Epilogue epilogue = std::exchange(*layer.epilogue(), {});
    inputs.resize(Epilogue::kResidualInput + 1, kNoValue);
    const ValueId residual = std::exchange(inputs[Epilogue::kResidualInput], kNoValue);
    const auto add_residual = [&](ValueId x) {
      return residual == kNoValue ? x : graph_.add(ElementwiseBinaryDescriptor{}, {round(x), residual}, origin_);
    };
    const auto activate = [&](ValueId x) {
      const UnaryOperation operation = epilogue.activation.operation;
      return operation == UnaryOperation::Identity
                 ? x
                 : graph_.add(epilogue.activation, {operation == UnaryOperation::Clamp ? x : round(x)}, origin_);
    };
    const ValueId sum = graph_.add(layer, std::move(inputs), origin_);
    return round(epilogue.residual_last ? add_residual(activate(sum)) : activate(add_residual(sum)));
  }

  ValueId round(ValueId value, float scale = kActivationScale) {
    const Node* producer = value == kNoValue ? nullptr : graph_.producer(value);
    if (value == kNoValue || graph_.info(value).type != DataType::Float32 ||
        (producer != nullptr && graph_.info(producer->inputs[0]).type == type_ &&
         (producer->as<DequantizeDescriptor>() || type_ == DataType::Float16))) {
      return value;
    }
    if (type_ == DataType::Float16) {
      return graph_.add(CastDescriptor{}, {graph_.add(CastDescriptor{.type = type_}, {value}, origin_)}, origin_);
    }
    const Quantization quantization{{scale}, {type_ == DataType::UInt8 ? 128 : 0}};
    const ValueId integers =
        graph_.add(QuantizeDescriptor{.type = type_, .quantization = quantization}, {value}, origin_);
    return graph_.add_dequantize(integers, quantization, origin_);
  }

  Graph& graph_;
  DataType type_;
  Origin origin_;
};

}  // namespace

SyntheticDataTypeMutator::SyntheticDataTypeMutator(std::optional<DataType> type) : type_(type) {
  if (type && type != DataType::Int8 && type != DataType::UInt8 && type != DataType::Float16) {
    fail(ErrorKind::InvalidArgument, "the synthetic type is {}, but must be int8, uint8 or float16", to_string(*type));
  }
}

std::vector<Change> SyntheticDataTypeMutator::mutate(Graph& graph) const {
  std::vector<Change> changes;
  if (!type_) {
    return changes;
  }
  Narrower narrower(graph, *type_);
  graph.rewrite([&](const Node& node) -> Graph::Replacement {
    if (graph.info(node.outputs[0]).type != DataType::Float32 || graph.info(node.inputs[0]).type != DataType::Float32 ||
        node.as<CompressedMatMulDescriptor>()) {
      return {};
    }
    changes.push_back({"given a made-up narrow type, so its values are meaningless", node.origin});
    return narrower.narrow(node);
  });
  IntegerArithmeticMutator().mutate(graph);
  return changes;
}

}  // namespace tercel
