#include "runtime/execution/arguments.h"

#include <algorithm>
#include <utility>

#include "core/element_types.h"
#include "core/errors.h"
#include "core/memory_meter.h"

namespace tercel {
namespace {

constexpr size_t kSmallBoolBytes = size_t{1} << 20;

template <typename... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... arguments) {
  fail(ErrorKind::InvalidArgument, format, std::forward<Args>(arguments)...);
}

std::string describe(const std::vector<TensorSpec>& specs) {
  return join(specs, [](const TensorSpec& spec) { return text("{} ({})", quote(spec.name), to_string(spec)); });
}

/// No plan writes to an input.
Memory memory_of(const Tensor& tensor) {
  return tensor.device_handle() != nullptr ? Memory{.on_device = tensor.device_handle()}
                                           : Memory{.host = const_cast<void*>(tensor.data())};
}

uintptr_t start_of(const Tensor& on_host) {
  return reinterpret_cast<uintptr_t>(on_host.data());
}

bool is_aligned(const Tensor& tensor) {
  return tensor.device_handle() != nullptr || start_of(tensor) % size_of(tensor.type()) == 0;
}

bool overlap(const Tensor& a, const Tensor& b) {
  if (a.device_handle() != nullptr || b.device_handle() != nullptr) {
    const IDevice* device = memory_of(a).device();
    return device == memory_of(b).device() && device->overlap(*a.device_handle(), *b.device_handle());
  }
  return std::max(start_of(a), start_of(b)) < std::min(start_of(a) + a.byte_size(), start_of(b) + b.byte_size());
}

Tensor copy_of(const Tensor& tensor) {
  Tensor copy(tensor.type(), tensor.shape());
  std::copy_n(static_cast<const char*>(tensor.data()), tensor.byte_size(), static_cast<char*>(copy.mutable_data()));
  return copy;
}

void check_integers_fit(const Tensor& tensor, const TensorSpec& spec) {
  const auto [least, most] = visit_type(spec.type, []<typename T>(T) {
    if constexpr (std::is_integral_v<T>) {
      return std::pair<int64_t, uint64_t>(std::numeric_limits<T>::min(), std::numeric_limits<T>::max());
    }
    return std::pair<int64_t, uint64_t>();
  });
  const auto check = [&, low = least, high = most](auto values) {
    for (const auto value : values) {
      if (std::cmp_less(value, low) || std::cmp_greater(value, high)) {
        refuse("input {} is {} and holds {}, but the model takes {}, from {} to {}", quote(spec.name),
               to_string(tensor.type()), value, to_string(spec.type), low, high);
      }
    }
  };
  if (tensor.type() == DataType::UInt64) {
    check(tensor.values<uint64_t>());
  } else {
    check(tensor.cast(DataType::Int64).values<int64_t>());
  }
}

Tensor converted(const Tensor& tensor, const TensorSpec& spec) {
  if (is_integer(tensor.type()) && is_integer(spec.type)) {
    check_integers_fit(tensor, spec);
  } else if (!is_float(tensor.type()) || !is_float(spec.type)) {
    refuse("input {} is {}, but the model takes {}{}", quote(spec.name), to_string(tensor.type()), to_string(spec),
           is_float(spec.type)     ? "; convert it to a float type, scaled as the model expects"
           : is_integer(spec.type) ? "; convert it to an integer type"
                                   : "");
  }
  return tensor.cast(spec.type);
}

}  // namespace

bool allows(const TensorSpec& spec, const Shape& shape) {
  const auto extent_allows = [](int64_t declared, int64_t extent) {
    return declared == kFreeAxis || declared == extent;
  };
  return std::ranges::all_of(shape, [](int64_t extent) { return extent >= 0; }) &&
         (!spec.shape || std::ranges::equal(*spec.shape, shape, extent_allows));
}

Arguments::Arguments(const ModelDescription& model)
    : model_(model),
      input_infos_(named_inputs() + (model.counts_runs ? 1 : 0) + model.state_count),
      inputs_(input_infos_.size()),
      outputs_(model.outputs.size() + model.state_count),
      output_devices_(outputs_.size()),
      spare_outputs_(model.outputs.size()),
      canonical_bools_(named_inputs()) {
  for (size_t index = 0; index < named_inputs(); ++index) {
    input_indices_.emplace(input_spec(index).name, index);
  }
  for (const TensorSpec& output : model.outputs) {
    output_names_.insert(output.name);
  }
  host_outputs_.reserve(model.outputs.size());
}

const TensorSpec& Arguments::input_spec(size_t index) const {
  return index < model_.inputs.size() ? model_.inputs[index] : model_.optional_inputs[index - model_.inputs.size()];
}

size_t Arguments::find_input(const std::string& name) const {
  if (const auto found = input_indices_.find(name); found != input_indices_.end()) {
    return found->second;
  }
  refuse("there is no input {}; the model takes {}", quote(name),
         named_inputs() == 0 ? "none" : describe(model_.inputs));
}

void Arguments::set_input_shape(size_t index, const Shape& shape) {
  const TensorSpec& spec = input_spec(index);
  if (!allows(spec, shape)) {
    refuse("input {} has the shape {}, but the model takes {}", quote(spec.name), to_string(shape), to_string(spec));
  }
  element_count(shape);
  input_infos_[index] = {spec.type, shape};
}

void Arguments::check_outputs(const TensorMap& outputs) {
  host_outputs_.clear();
  for (const NamedTensor& output : outputs) {
    if (!output_names_.contains(output.name)) {
      refuse("there is no output {}; the model gives {}", quote(output.name), describe(model_.outputs));
    }
    if (!is_aligned(output.tensor)) {
      refuse("the memory for output {} is not aligned for {}", quote(output.name), to_string(output.tensor.type()));
    }
    if (output.tensor.device_handle() == nullptr && output.tensor.byte_size() != 0) {
      host_outputs_.push_back(&output);
    }
  }
  std::ranges::sort(host_outputs_, {}, [](const NamedTensor* output) { return start_of(output->tensor); });
  for (const NamedTensor& output : outputs) {
    if (const NamedTensor* other = output_over(output.tensor, outputs, &output)) {
      refuse("outputs {} and {} overlap; each needs memory of its own", quote(std::min(&output, other)->name),
             quote(std::max(&output, other)->name));
    }
  }
}

const NamedTensor* Arguments::output_over(const Tensor& tensor, const TensorMap& outputs,
                                          const NamedTensor* except) const {
  const auto is_over = [&](const NamedTensor& output) { return &output != except && overlap(output.tensor, tensor); };
  if (tensor.device_handle() != nullptr) {
    const auto found = std::ranges::find_if(outputs, is_over);
    return found != outputs.end() ? &*found : nullptr;
  }
  // Only the last to start before the tensor ends need be asked: of two outputs that overlap, the earlier finds one.
  const auto after = std::ranges::lower_bound(host_outputs_, start_of(tensor) + tensor.byte_size(), {},
                                              [](const NamedTensor* output) { return start_of(output->tensor); });
  return after != host_outputs_.begin() && is_over(*after[-1]) ? after[-1] : nullptr;
}

Memory Arguments::canonical_bools(size_t index, const Tensor& input) {
  const bool is_canonical = are_canonical_bools(input.data(), input.byte_size());
  ReusedBuffer& copy = canonical_bools_[index];
  // The room is there before it is needed, so that what a run allocates does not depend on its values. But a memory
  // limit is not spent on a large copy that may never be made.
  if (!is_canonical || input.byte_size() <= kSmallBoolBytes || !current_meter()) {
    copy.reserve(input.byte_size(), nullptr);
  }
  if (is_canonical) {
    return memory_of(input);
  }
  convert_elements(DataType::Bool, input.data(), DataType::Bool, copy.memory().host, element_count(input.shape()));
  return copy.memory();
}

void Arguments::trim() {
  std::ranges::for_each(spare_outputs_, &ReusedBuffer::trim);
  std::ranges::for_each(canonical_bools_, &ReusedBuffer::trim);
}

void Arguments::free_spare_outputs() {
  for (ReusedBuffer& spare : spare_outputs_) {
    spare = {};
  }
}

void Arguments::set_inputs(const TensorMap& inputs, const TensorMap& outputs) {
  check_outputs(outputs);
  std::ranges::fill(input_infos_, std::nullopt);
  std::ranges::fill(inputs_, Memory());
  std::ranges::transform(model_.outputs, output_devices_.begin(), [&](const TensorSpec& spec) {
    const Tensor* tensor = outputs.find(spec.name);
    return tensor != nullptr ? memory_of(*tensor).device() : nullptr;
  });
  for (const NamedTensor& input : inputs) {
    const size_t index = find_input(input.name);
    set_input_shape(index, input.tensor.shape());
    const Tensor* tensor = &input.tensor;
    const bool is_overwritten = output_over(input.tensor, outputs) != nullptr;
    if (tensor->device_handle() != nullptr && tensor->type() != input_spec(index).type) {
      refuse("input {} is {} on a device, but the model takes {}", quote(input.name), to_string(tensor->type()),
             to_string(input_spec(index)));
    }
    if (tensor->device_handle() != nullptr && is_overwritten) {
      refuse("input {} overlaps an output; on a device, each needs memory of its own", quote(input.name));
    }
    if (!is_aligned(*tensor) || is_overwritten) {
      tensor = &owned_.emplace_back(copy_of(*tensor));
    }
    if (tensor->type() != input_spec(index).type) {
      tensor = &owned_.emplace_back(converted(*tensor, input_spec(index)));
    }
    const bool has_host_bools = tensor->type() == DataType::Bool && tensor->device_handle() == nullptr;
    inputs_[index] = has_host_bools ? canonical_bools(index, *tensor) : memory_of(*tensor);
  }
  std::vector<TensorSpec> missing;
  for (size_t index = 0; index < model_.inputs.size(); ++index) {
    if (!input_infos_[index]) {
      missing.push_back(model_.inputs[index]);
    }
  }
  if (!missing.empty()) {
    refuse("missing input{} {}", missing.size() == 1 ? "" : "s", describe(missing));
  }
}

void Arguments::set_input_shapes(const ShapeMap& shapes) {
  std::ranges::fill(input_infos_, std::nullopt);
  std::ranges::fill(inputs_, Memory());
  std::ranges::fill(outputs_, Memory());
  std::ranges::fill(output_devices_, nullptr);
  for (const auto& [name, shape] : shapes) {
    set_input_shape(find_input(name), shape);
  }
  for (size_t index = 0; index < model_.inputs.size(); ++index) {
    const TensorSpec& spec = model_.inputs[index];
    if (input_infos_[index]) {
      continue;
    }
    if (!spec.shape || std::ranges::count(*spec.shape, kFreeAxis) != 0) {
      refuse("input {} is {}, so its shape must be given", quote(spec.name), to_string(spec));
    }
    set_input_shape(index, *spec.shape);
  }
  if (counts_runs()) {
    set_run_number(0);
  }
}

void Arguments::set_outputs(const TensorMap& outputs, const Plan& plan) {
  for (const Plan::Port& port : plan.outputs().first(model_.outputs.size())) {
    const std::string& name = model_.outputs[port.slot].name;
    const Tensor* tensor = outputs.find(name);
    if (tensor == nullptr) {
      spare_outputs_[port.slot].reserve(port.info.bytes(), nullptr);
      outputs_[port.slot] = spare_outputs_[port.slot].memory();
      continue;
    }
    if (const TensorInfo given{tensor->type(), tensor->shape()}; given != port.info) {
      refuse("the tensor for output {} is {}, but this run gives {}", quote(name), to_string(given),
             to_string(port.info));
    }
    outputs_[port.slot] =
        tensor->device_handle() != nullptr ? memory_of(*tensor) : Memory{.host = tensor->mutable_data()};
  }
}

void Arguments::set_run_number(int64_t number) {
  run_number_ = number;
  input_infos_[named_inputs()] = TensorInfo{DataType::Int64, {}};
  inputs_[named_inputs()] = Memory{.host = &run_number_};
}

void Arguments::set_state_inputs(std::span<const Tensor> state) {
  const size_t first = inputs_.size() - state.size();
  for (size_t index = 0; index < state.size(); ++index) {
    input_infos_[first + index] = {state[index].type(), state[index].shape()};
    inputs_[first + index] = memory_of(state[index]);
  }
}

void Arguments::set_state_shapes(const Plan& last_plan) {
  std::ranges::transform(last_plan.outputs().last(model_.state_count),
                         std::span(input_infos_).last(model_.state_count).begin(), &Plan::Port::info);
}

void Arguments::set_state_outputs(std::span<const Tensor> state) {
  std::ranges::transform(state, std::span(outputs_).last(state.size()).begin(), memory_of);
}

}  // namespace tercel
