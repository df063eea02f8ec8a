#include "drop_ins/litert/tensor_runner.h"

#include <algorithm>
#include <set>
#include <utility>

#include "core/errors.h"
#include "drop_ins/litert/tensors.h"

namespace tercel::litert {
namespace {

size_t bytes_for(const TfLiteTensor& tensor, const Shape& shape) {
  return static_cast<size_t>(element_count(shape)) * size_of(data_type_of(tensor.type).value());
}

void store(ITensorOwner& owner, int index, const Tensor& result) {
  const bool is_text = result.type() == DataType::String;
  const std::string packed = is_text ? pack_strings(result) : "";
  const size_t bytes = is_text ? packed.size() : result.byte_size();
  if (!owner.tensor(index).is_variable) {
    owner.resize(index, result.shape(), bytes);
  }
  if (bytes != owner.tensor(index).bytes) {
    fail(ErrorKind::InvalidArgument, "tensor {} has {} bytes, but its value has {}", index, owner.tensor(index).bytes,
         bytes);
  }
  std::copy_n(is_text ? packed.data() : static_cast<const char*>(result.data()), bytes,
              static_cast<char*>(owner.tensor(index).data));
}

}  // namespace

TensorRunner::TensorRunner(const Model& model, Session session, const std::vector<int>& inputs,
                           const std::vector<int>& outputs)
    : session_(std::move(session)) {
  for (size_t position = 0; position < inputs.size(); ++position) {
    inputs_.push_back({model.inputs()[position].name, inputs[position]});
  }
  std::set<int> listed;
  for (size_t position = 0; position < outputs.size(); ++position) {
    if (listed.insert(outputs[position]).second) {
      outputs_.push_back({model.outputs()[position].name, outputs[position]});
    }
  }
  const auto is_text = [](const TensorSpec& spec) { return spec.type == DataType::String; };
  has_strings_ = std::ranges::any_of(model.inputs(), is_text) || std::ranges::any_of(model.outputs(), is_text);
}

void TensorRunner::prepare(ITensorOwner& owner) {
  if (has_strings_) {
    return prepare_later(owner);
  }
  ShapeMap shapes;
  for (const Port& input : inputs_) {
    shapes[input.name] = shape_of(owner.tensor(input.index));
  }
  session_.prepare(shapes);
  const std::vector<TensorSpec> planned = session_.plan(shapes).outputs;
  if (planned.empty()) {
    return prepare_later(owner);
  }
  for (Port& output : outputs_) {
    // A variable keeps its shape and its place, which hold the state.
    const TfLiteTensor& tensor = owner.tensor(output.index);
    output.shape = std::ranges::find(planned, output.name, &TensorSpec::name)->shape.value();
    if (!tensor.is_variable) {
      owner.resize(output.index, output.shape, bytes_for(tensor, output.shape));
    }
  }
  knows_output_shapes_ = true;
}

void TensorRunner::prepare_later(ITensorOwner& owner) {
  knows_output_shapes_ = false;
  for (const Port& output : outputs_) {
    // An output that is an input too, such as a variable, keeps its memory.
    if (std::ranges::count(inputs_, output.index, &Port::index) == 0) {
      owner.make_dynamic(output.index);
    }
  }
}

void TensorRunner::run(ITensorOwner& owner, const std::stop_token& stop) {
  for (const Port& input : inputs_) {
    bound_inputs_.set(input.name, borrow(owner.tensor(input.index)));
  }
  if (!knows_output_shapes_) {
    const TensorMap results = session_.run(bound_inputs_, stop);
    for (const Port& output : outputs_) {
      store(owner, output.index, results.at(output.name));
    }
    return;
  }
  for (const Port& output : outputs_) {
    // Between the turns of a loop, LiteRT may free a dynamic tensor or give it another's shape.
    const TfLiteTensor& tensor = owner.tensor(output.index);
    if (tensor.allocation_type == TfLiteAllocationType::Dynamic) {
      owner.resize(output.index, output.shape, bytes_for(tensor, output.shape));
    }
    bound_outputs_.set(output.name, borrow(tensor));
  }
  session_.run_into(bound_inputs_, bound_outputs_, stop);
}

}  // namespace tercel::litert
