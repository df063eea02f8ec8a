// Models built in code. The engine imports a model again for each new set of input shapes, so a ModelBuilder does not
// build a graph: it records its calls, and RecordedModel replays them as an importer would. Each call is also tried at
// once on example shapes, so that a mistake throws where it is made, and each Operand has a shape to show.

#include <algorithm>
#include <atomic>
#include <map>

#include "backends/reference/reference_backend.h"
#include "core/errors.h"
#include "core/float_mode.h"
#include "model_builder/recorded_model.h"
#include "runtime/execution/arguments.h"
#include "runtime/model_state.h"
#include "tercel/builder.h"

namespace tercel {
namespace {

using Values = std::vector<Value>;

constexpr std::string_view kConstantOp = "Constant";

uint64_t next_builder_id() {
  static std::atomic<uint64_t> count = 0;
  return ++count;
}

void check_new_name(const std::string& name, const std::vector<TensorSpec>& taken, std::string_view kind) {
  if (std::ranges::count(taken, name, &TensorSpec::name) != 0) {
    fail(ErrorKind::InvalidArgument, "there is already an {} named {}", kind, quote(name));
  }
}

bool has_free_axis(const TensorSpec& spec) {
  return std::ranges::count(*spec.shape, kFreeAxis) != 0;
}

Shape example_shape(const TensorSpec& spec, Shape example) {
  if (example.empty()) {
    example = *spec.shape;
    std::ranges::replace(example, kFreeAxis, 1);
  }
  if (!allows(spec, example)) {
    fail(ErrorKind::InvalidArgument, "input {} is {}, and cannot have the shape {}", quote(spec.name), to_string(spec),
         to_string(example));
  }
  element_count(example);
  return example;
}

/// A shape rule checks every input that its operation reads. So if it accepts a nonsensical last input, that input is
/// not read.
bool ignores_last_input(const Descriptor& descriptor, const Values& inputs) {
  std::vector<const TensorInfo*> infos(inputs.size());
  std::ranges::transform(inputs, infos.begin(), [](const Value& input) { return input ? &input.info() : nullptr; });
  const TensorInfo misfit{infos.back()->type == DataType::Bool ? DataType::UInt64 : DataType::Bool, Shape(kMaxRank, 3)};
  infos.back() = &misfit;
  try {
    infer_outputs(descriptor, infos);
    return true;
  } catch (const Error&) {
    return false;
  }
}

void refuse_surplus_input(const Descriptor& descriptor, Values inputs) {
  while (!inputs.empty() && !inputs.back()) {
    inputs.pop_back();
  }
  if (inputs.size() > 1 && ignores_last_input(descriptor, inputs)) {
    invalid("{} inputs are more than the operation takes", inputs.size());
  }
}

/// Quantize and Dequantize go through Builder's own functions, so that an operation between the two can later be given
/// integer arithmetic.
Values apply_descriptor(Builder& builder, const Descriptor& descriptor, const Values& inputs) {
  const Value first = inputs.empty() ? Value() : inputs[0];
  if (const auto* quantize = descriptor.as<QuantizeDescriptor>()) {
    return {builder.quantize(first, quantize->type, quantize->quantization)};
  }
  if (const auto* dequantize = descriptor.as<DequantizeDescriptor>()) {
    return {builder.dequantize(first, dequantize->quantization)};
  }
  return builder.apply_many(descriptor, inputs);
}

std::vector<OperatorUse> count_operators(const std::vector<RecordedCall>& calls) {
  std::map<std::string_view, size_t> counts;
  for (const RecordedCall& call : calls) {
    if (call.build && call.op != kConstantOp) {
      ++counts[call.op];
    }
  }
  std::vector<OperatorUse> uses;
  uses.reserve(counts.size());
  for (const auto& [op, count] : counts) {
    uses.push_back({std::string(op), count});
  }
  return uses;
}

}  // namespace

/// Each call is tried on the `trial` builder, and recorded only if that succeeds.
struct ModelBuilder::State {
  using Check = std::function<void(const Values& inputs, const Values& outputs)>;

  size_t index_of(const Operand& operand) const {
    operand.info();
    if (operand.builder_ != id) {
      fail(ErrorKind::InvalidArgument, "the operand {} is from another builder", to_string(operand.info()));
    }
    return operand.index_;
  }

  Operand add_result(Value value) {
    Operand operand;
    operand.builder_ = id;
    operand.index_ = results.size();
    operand.info_ = value.info();
    results.push_back(std::move(value));
    return operand;
  }

  std::vector<Operand> record(std::string_view op, const std::vector<Operand>& inputs, RecordedCall::Build build,
                              const Check& check = {}) {
    const FloatModeScope arithmetic(FloatMode::Ieee);  // Constants that the trial folds are kept for the model.
    RecordedCall call{.name = text("{}_{}", op, recording.calls.size()), .op = op, .build = std::move(build)};
    const Values outputs = blame({call.name, op}, [&] {
      for (const Operand& input : inputs) {
        call.inputs.push_back(input.builder_ == 0 ? std::nullopt : std::optional(index_of(input)));
      }
      const Values picked = call.pick(results);
      Values built = call.build(trial, picked);
      if (check) {
        check(picked, built);
      }
      return built;
    });
    recording.calls.push_back(std::move(call));
    std::vector<Operand> operands(outputs.size());
    std::ranges::transform(outputs, operands.begin(), [&](const Value& output) { return add_result(output); });
    return operands;
  }

  /// Records `function(builder, inputs)`, which gives one Value.
  template <typename Function>
  Operand record_one(std::string_view op, const std::vector<Operand>& inputs, const Function& function) {
    return record(op, inputs, [function](Builder& b, const Values& in) { return Values{function(b, in)}; })[0];
  }

  Operand record_binary(BinaryOperation operation, const Operand& left, const Operand& right) {
    return record_one(ElementwiseBinaryDescriptor::kName, {left, right},
                      [operation](Builder& b, const Values& in) { return b.binary(operation, in[0], in[1]); });
  }

  std::vector<Operand> record_descriptor(const Descriptor& descriptor, const std::vector<Operand>& inputs,
                                         bool one_output) {
    const auto build = [descriptor](Builder& b, const Values& in) { return apply_descriptor(b, descriptor, in); };
    return record(descriptor.name(), inputs, build, [&](const Values& in, const Values& outputs) {
      refuse_surplus_input(descriptor, in);
      if (one_output && outputs.size() != 1) {
        fail(ErrorKind::InvalidArgument, "the operation has {} outputs; call apply_many", outputs.size());
      }
    });
  }

  const uint64_t id = next_builder_id();
  Recording recording;
  ConstantStore constants{reference::evaluate};
  Builder trial{constants, {}};
  Values results;
};

const TensorInfo& Operand::info() const {
  if (builder_ == 0) {
    fail(ErrorKind::InvalidArgument, "the operand is absent: no call of a builder has made it");
  }
  return info_;
}

ModelBuilder::ModelBuilder() : state_(std::make_unique<State>()) {}
ModelBuilder::ModelBuilder(ModelBuilder&& other) noexcept = default;
ModelBuilder& ModelBuilder::operator=(ModelBuilder&& other) noexcept = default;
ModelBuilder::~ModelBuilder() = default;

Operand ModelBuilder::input(const std::string& name, DataType type, const Shape& shape, const Shape& example) {
  Recording& recording = state_->recording;
  check_new_name(name, recording.description.inputs, "input");
  TensorSpec spec{.name = name, .type = type, .shape = shape, .axis_names = std::vector<std::string>(shape.size())};
  const TensorInfo info{type, example_shape(spec, example)};
  recording.description.inputs.push_back(std::move(spec));
  recording.calls.push_back({});
  return state_->add_result(state_->trial.input(info));
}

Operand ModelBuilder::constant(const Tensor& values) {
  const ConstantPtr copy = state_->constants.literal({values.type(), values.shape()}, values.data());
  return state_->record_one(kConstantOp, {}, [copy](Builder& b, const Values&) { return b.constant(copy); });
}

Operand ModelBuilder::scalar(double value, DataType type) {
  return state_->record_one(kConstantOp, {}, [=](Builder& b, const Values&) { return b.scalar(type, value); });
}

Operand ModelBuilder::apply(const Descriptor& descriptor, const std::vector<Operand>& inputs) {
  return state_->record_descriptor(descriptor, inputs, true)[0];
}

std::vector<Operand> ModelBuilder::apply_many(const Descriptor& descriptor, const std::vector<Operand>& inputs) {
  return state_->record_descriptor(descriptor, inputs, false);
}

Operand ModelBuilder::add(const Operand& a, const Operand& b) {
  return state_->record_binary(BinaryOperation::Add, a, b);
}

Operand ModelBuilder::sub(const Operand& a, const Operand& b) {
  return state_->record_binary(BinaryOperation::Sub, a, b);
}

Operand ModelBuilder::mul(const Operand& a, const Operand& b) {
  return state_->record_binary(BinaryOperation::Mul, a, b);
}

Operand ModelBuilder::div(const Operand& a, const Operand& b) {
  return state_->record_binary(BinaryOperation::Div, a, b);
}

Operand ModelBuilder::matmul(const Operand& a, const Operand& b) {
  return state_->record_one(MatMulDescriptor::kName, {a, b},
                            [](Builder& builder, const Values& in) { return builder.matmul(in[0], in[1]); });
}

Operand ModelBuilder::relu(const Operand& x) {
  return state_->record_one(ElementwiseUnaryDescriptor::kName, {x},
                            [](Builder& b, const Values& in) { return b.relu(in[0]); });
}

Operand ModelBuilder::softmax(const Operand& x, int64_t axis) {
  return state_->record_one(SoftmaxDescriptor::kName, {x},
                            [axis](Builder& b, const Values& in) { return b.softmax(in[0], axis); });
}

Operand ModelBuilder::cast(const Operand& x, DataType type) {
  return state_->record_one(CastDescriptor::kName, {x},
                            [type](Builder& b, const Values& in) { return b.cast(in[0], type); });
}

Operand ModelBuilder::reshape(const Operand& x, const Shape& shape) {
  return state_->record_one(ReshapeDescriptor::kName, {x},
                            [shape](Builder& b, const Values& in) { return b.reshape(in[0], shape); });
}

void ModelBuilder::output(const std::string& name, const Operand& value) {
  Recording& recording = state_->recording;
  check_new_name(name, recording.description.outputs, "output");
  recording.outputs.push_back(state_->index_of(value));
  const TensorInfo& info = value.info();
  recording.description.outputs.push_back(
      {.name = name, .type = info.type, .shape = info.shape, .axis_names = std::vector<std::string>(info.rank())});
}

Model ModelBuilder::build() const {
  Recording recording = state_->recording;
  ModelDescription& description = recording.description;
  if (description.outputs.empty()) {
    fail(ErrorKind::InvalidArgument, "the model has no output; name one with output() before build()");
  }
  description.format = "code";
  description.operators = count_operators(recording.calls);
  if (std::ranges::any_of(description.inputs, has_free_axis)) {
    for (TensorSpec& output : description.outputs) {
      std::ranges::fill(*output.shape, kFreeAxis);
    }
  }
  return Model::State::wrap(std::make_shared<Model::State>(
      "the built model", std::make_unique<RecordedModel>(std::move(recording)), reference::evaluate));
}

}  // namespace tercel
