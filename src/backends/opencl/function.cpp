#include "tercel/cl/function.h"

#include "backends/opencl/commands.h"
#include "core/errors.h"

namespace tercel {
namespace {

using opencl::Commands;
using opencl::Operand;

template <typename Handles>
std::vector<Operand> operands_of(Operand::Kind kind, const Handles& handles) {
  std::vector<Operand> operands;
  operands.reserve(handles.size());
  for (const ITensorHandle* handle : handles) {
    operands.push_back(handle != nullptr ? Operand{kind, operands.size(), handle->info(), handle->row_stride()}
                                         : Operand());
  }
  return operands;
}

const CLRuntime& runtime_of(const QueueDescriptor& tensors) {
  for (const ITensorHandle* output : tensors.outputs) {
    if (const auto* tensor = dynamic_cast<const CLTensor*>(output)) {
      return *tensor->device();
    }
  }
  fail(ErrorKind::InvalidArgument, "the output is not a CLTensor");
}

bool is_dense(const ITensorHandle& tensor) {
  return tensor.row_stride() == tensor.info().channels() || tensor.info().elements() <= tensor.info().channels();
}

/// Tensors with gaps may lie among each other, so only dense ones can be judged.
void check_memory(const CLRuntime& runtime, const opencl::Recipe& recipe, const QueueDescriptor& tensors) {
  for (size_t index = 0; index < tensors.inputs.size(); ++index) {
    const ITensorHandle* input = tensors.inputs[index];
    for (const ITensorHandle* output : tensors.outputs) {
      if (input == nullptr || input->device() != &runtime || output->device() != &runtime) {
        continue;
      }
      const bool both_dense = is_dense(*input) && is_dense(*output);
      if (!both_dense && !recipe.takes_gaps) {
        fail(ErrorKind::InvalidArgument, "this operation takes no gaps between rows");
      }
      const bool in_place =
          recipe.in_place_inputs.contains(index) && input->info() == output->info() &&
          opencl::tensor_on(runtime, *input).byte_offset() == opencl::tensor_on(runtime, *output).byte_offset();
      if (both_dense && !in_place && runtime.overlap(*input, *output)) {
        fail(ErrorKind::InvalidArgument, "input {} overlaps the output, and this operation cannot work so", index);
      }
    }
  }
}

std::unique_ptr<Commands> record_commands(const Descriptor& descriptor, const QueueDescriptor& tensors,
                                          std::string_view method) {
  tensors.validate(descriptor);
  const CLRuntime& runtime = runtime_of(tensors);
  opencl::Recipe recipe(opencl::Driver::of(runtime).device, descriptor,
                        operands_of(Operand::Kind::Input, tensors.inputs),
                        operands_of(Operand::Kind::Output, tensors.outputs), method);
  check_memory(runtime, recipe, tensors);
  return std::make_unique<Commands>(runtime, std::move(recipe), tensors);
}

Commands& configured(const std::unique_ptr<Commands>& commands) {
  if (!commands) {
    fail(ErrorKind::InvalidArgument, "the function has not been configured");
  }
  return *commands;
}

}  // namespace

Status detail::validate_function(const CLRuntime& runtime, const Descriptor& descriptor,
                                 const std::vector<const TensorInfo*>& inputs,
                                 const std::vector<const TensorInfo*>& outputs) {
  try {
    const std::vector<TensorInfo> expected = infer_outputs(descriptor, inputs);
    const auto matches = [](const TensorInfo* given, const TensorInfo& info) {
      return given != nullptr && *given == info;
    };
    if (!std::ranges::equal(outputs, expected, matches)) {
      return {text("the output of {} must be {}", descriptor.name(),
                   join(expected, [](const TensorInfo& info) { return to_string(info); }))};
    }
    opencl::Recipe::on_dense(opencl::Driver::of(runtime).device, descriptor, inputs, outputs, {});
    return {};
  } catch (const Error& error) {
    return {error.what()};
  }
}

ICLSimpleFunction::ICLSimpleFunction() = default;
ICLSimpleFunction::~ICLSimpleFunction() = default;

void ICLSimpleFunction::record(const Descriptor& descriptor, const QueueDescriptor& tensors, std::string_view method) {
  std::unique_ptr<Commands> commands = record_commands(descriptor, tensors, method);
  if (commands->kernel_count() > 1) {
    fail(ErrorKind::Internal, "{} has several kernels, so it is no simple function", descriptor.name());
  }
  commands_ = std::move(commands);
}

void ICLSimpleFunction::run() {
  configured(commands_).run();
}

void ICLSimpleFunction::check() {
  configured(commands_).check();
}

void ICLSimpleFunction::rebind(const QueueDescriptor& tensors) {
  configured(commands_).rebind(tensors);
}

ICLCompositeFunction::ICLCompositeFunction() = default;
ICLCompositeFunction::~ICLCompositeFunction() = default;

void ICLCompositeFunction::record(const Descriptor& descriptor, const QueueDescriptor& tensors,
                                  std::string_view method) {
  commands_ = record_commands(descriptor, tensors, method);
}

void ICLCompositeFunction::prepare() {
  configured(commands_).prepare();
}

void ICLCompositeFunction::run() {
  configured(commands_).run();
}

void ICLCompositeFunction::check() {
  configured(commands_).check();
}

void ICLCompositeFunction::rebind(const QueueDescriptor& tensors) {
  configured(commands_).rebind(tensors);
}

}  // namespace tercel
