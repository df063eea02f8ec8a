#include "backends/opencl/command_list.h"

#include <algorithm>
#include <iterator>
#include <numeric>
#include <utility>

#include "backends/opencl/cost_model.h"
#include "core/arithmetic.h"
#include "core/errors.h"

namespace tercel::opencl {

CommandList::CommandList(const CLRuntime& runtime, LaunchPlan plan)
    : runtime_(runtime.shared_from_this()),
      driver_(Driver::of(runtime)),
      plan_(std::move(plan)),
      program_group_size_(cost::cooperative_group_size(plan_.device)),
      inputs_(plan_.inputs.size()),
      outputs_(plan_.outputs.size()),
      packed_(plan_.packings.size()),
      tables_(allocate(plan_.tables.size(), plan_.tables.data())),
      undo_log_(allocate(plan_.undo_log_bytes)) {
  if (plan_.describe_fault) {
    fault_record_.emplace(runtime);
    fault_ = {fault_record_->buffer(), fault_record_->byte_offset()};
  }
  plan_.tables = std::vector<std::byte>();
}

CommandList::CommandList(const CLRuntime& runtime, LaunchPlan plan, const QueueDescriptor& tensors, Purpose purpose)
    : CommandList(runtime, std::move(plan)) {
  purpose_ = purpose;
  is_prepared_ = !tensors.packed.empty();
  if (is_prepared_ && tensors.packed.size() != packed_.size()) {
    fail(ErrorKind::InvalidArgument, "{} packed weights are given, but the operation has {}", tensors.packed.size(),
         packed_.size());
  }
  const size_t scratch_bytes = plan_.scratch_bytes + (is_prepared_ ? 0 : plan_.packed_bytes());
  scratch_ = tensors.scratch != nullptr ? locate_bytes(*tensors.scratch, scratch_bytes) : allocate(scratch_bytes);
  Location spare{scratch_.buffer, scratch_.byte_offset + plan_.scratch_bytes};
  for (size_t index = 0; index < packed_.size(); ++index) {
    packed_[index] = is_prepared_ ? locate_bytes(*tensors.packed[index], plan_.packings[index].bytes) : spare;
    spare.byte_offset += plan_.packings[index].bytes;
  }
  for (const ProgramName& program : plan_.programs_for_other_shapes) {
    driver_.programs.get(program, program_group_size_);
  }
  rebind(tensors);
}

void CommandList::pack(const CLRuntime& runtime, LaunchPlan plan, size_t packing, const ITensorHandle& weights,
                       const ITensorHandle& packed) {
  CommandList commands(runtime, std::move(plan));
  const PackedInput& input = commands.plan_.packings.at(packing);
  commands.inputs_[input.input] = commands.locate(weights);
  commands.packed_[packing] = commands.locate_bytes(packed, input.bytes);
  for (const Launch& launch : commands.plan_.launches) {
    if (launch.packing == packing) {
      const Kernel kernel = commands.make_kernel(launch, 0);
      commands.set_arguments(kernel, {});
      commands.enqueue(kernel);
    }
  }
}

CommandList::Location CommandList::locate(const ITensorHandle& handle) const {
  if (handle.info().elements() == 0) {
    return {};
  }
  const CLTensor& tensor = tensor_on(*runtime_, handle);
  return {Buffer::of(tensor), tensor.byte_offset()};
}

CommandList::Location CommandList::locate_bytes(const ITensorHandle& handle, size_t bytes) const {
  Location location = locate(handle);
  if (handle.info().bytes() < bytes || location.byte_offset % LaunchPlan::kAlignment != 0) {
    fail(ErrorKind::InvalidArgument,
         "scratch or packed weights have {} bytes from byte {}, but need {} from a multiple of {}",
         handle.info().bytes(), location.byte_offset, bytes, LaunchPlan::kAlignment);
  }
  return location;
}

CommandList::Location CommandList::allocate(size_t bytes, const void* values) const {
  return {bytes != 0 ? std::make_shared<Buffer>(runtime_, bytes, values) : nullptr};
}

const CommandList::Location& CommandList::location_of(const Operand& operand,
                                                      const std::vector<Location>& outputs) const {
  static const Location nowhere;
  switch (operand.kind) {
    case Operand::Kind::Input:
      return inputs_[operand.index];
    case Operand::Kind::Output:
      return outputs[operand.index];
    case Operand::Kind::Packed:
      return packed_[operand.index];
    case Operand::Kind::Scratch:
      return scratch_;
    case Operand::Kind::Tables:
      return tables_;
    case Operand::Kind::Fault:
      return fault_;
    case Operand::Kind::UndoLog:
      return undo_log_;
    case Operand::Kind::Absent:
      break;
  }
  return nowhere;
}

size_t CommandList::largest_group(const Kernel& kernel) const {
  return query<size_t>(driver_.api.clGetKernelWorkGroupInfo, kernel.handle.get(), driver_.device.id,
                       CL_KERNEL_WORK_GROUP_SIZE);
}

CommandList::Kernel CommandList::make_kernel(const Launch& launch, size_t choice) const {
  const Api& api = driver_.api;
  const Launch& chosen = choice != 0 && choice <= launch.alternatives.size() ? launch.alternatives[choice - 1] : launch;
  driver_.verdicts.admit_program(driver_.programs, chosen, program_group_size_);
  Kernel kernel{&chosen,
                create("making a kernel", api.clReleaseKernel, api.clCreateKernel,
                       driver_.programs.get(chosen.program, program_group_size_).handle.get(),
                       std::string(chosen.kernel).c_str()),
                static_cast<size_t>(chosen.range.group_size)};
  if (kernel.group_size == 0) {
    // The default does not follow the shape, since some drivers compile a kernel again for each size.
    kernel.group_size =
        std::min(choice != 0 ? choice : cost::default_group_size(driver_.device), largest_group(kernel));
  } else {
    driver_.verdicts.admit_group(chosen, largest_group(kernel));
  }
  // Packing is checked by the probes of the kernels that read its results.
  if (purpose_ == Purpose::Work && !chosen.packing) {
    driver_.verdicts.admit_results(*runtime_, plan_.device, chosen);
  }
  return kernel;
}

std::vector<size_t> CommandList::choices_for(const Kernel& kernel) const {
  std::vector<size_t> choices;
  if (kernel.launch->range.group_size == 0) {
    std::ranges::copy_if(cost::group_sizes_to_tune(), std::back_inserter(choices),
                         [largest = largest_group(kernel)](size_t size) { return size <= largest; });
  } else if (!kernel.launch->alternatives.empty()) {
    choices.resize(kernel.launch->alternatives.size() + 1);
    std::iota(choices.begin(), choices.end(), 0);
  }
  return choices;
}

void CommandList::add_kernel(const Launch& launch) {
  if (purpose_ == Purpose::SelfCheck) {
    kernels_.push_back(make_kernel(launch, 0));
    return;
  }
  const std::optional<size_t> tuned = driver_.tuner.find(tuning_key(launch));
  Kernel& kernel = kernels_.emplace_back(make_kernel(launch, tuned.value_or(0)));
  if (driver_.tunes && !tuned) {
    kernel.choices_to_tune = choices_for(kernel);
    for (const Launch& alternative : launch.alternatives) {
      make_kernel(alternative, 0);  // So that one is turned down now, and not in a run.
    }
  }
}

void CommandList::set_arguments(const Kernel& kernel, const std::vector<Location>& outputs) const {
  cl_uint index = 0;
  const auto set = [&](size_t size, const void* value) {
    opencl::check(driver_.api.clSetKernelArg(kernel.handle.get(), index++, size, value), "setting a kernel's argument");
  };
  // As TENSORS in common.cl declares them: a buffer for each tensor, null if it is the first one's, and then all the
  // byte offsets as one struct.
  const Launch& launch = *kernel.launch;
  const Buffer* first = location_of(launch.tensors.front(), outputs).buffer.get();
  std::vector<cl_ulong> byte_offsets;
  for (const Operand& operand : launch.tensors) {
    const auto& [buffer, byte_offset] = location_of(operand, outputs);
    cl_mem memory = buffer && (byte_offsets.empty() || buffer.get() != first) ? buffer->memory() : nullptr;
    set(sizeof(cl_mem), static_cast<const void*>(&memory));
    byte_offsets.push_back(buffer ? byte_offset + operand.byte_offset : CL_ULONG_MAX);
  }
  set(byte_offsets.size() * sizeof(cl_ulong), byte_offsets.data());
  for (const std::string& bytes : launch.values) {
    set(bytes.size(), bytes.data());
  }
}

bool CommandList::are_tensors_aligned() const {
  const auto is_aligned = [&](const Operand& operand) {
    const Location& location = location_of(operand, outputs_);
    return !location.buffer ||
           (location.buffer->host_address() + location.byte_offset) % (size_t{4} * operand.element_size()) == 0;
  };
  return std::ranges::all_of(plan_.inputs, is_aligned) && std::ranges::all_of(plan_.outputs, is_aligned);
}

void CommandList::rebind(const QueueDescriptor& tensors) {
  const auto locate_all = [&](const auto& handles, const std::vector<Operand>& operands) {
    std::vector<Location> locations(operands.size());
    for (size_t index = 0; index < std::max(handles.size(), operands.size()); ++index) {
      const ITensorHandle* handle = index < handles.size() ? handles[index] : nullptr;
      const Operand operand = index < operands.size() ? operands[index] : Operand();
      if (handle == nullptr
              ? static_cast<bool>(operand)
              : !operand || handle->info() != operand.info || handle->row_stride() != operand.row_stride) {
        fail(ErrorKind::InvalidArgument, "{} cannot replace {}: the type, shape and strides must be the same",
             handle != nullptr ? to_string(handle->info()) : "nothing", operand ? to_string(operand.info) : "nothing");
      }
      const bool is_unread = operand.kind == Operand::Kind::Input && !tensors.packed.empty() &&
                             std::ranges::count(plan_.packings, index, &PackedInput::input) != 0;
      if (handle != nullptr && !is_unread) {
        locations[index] = locate(*handle);
      }
    }
    return locations;
  };
  std::vector<Location> inputs = locate_all(tensors.inputs, plan_.inputs);
  outputs_ = locate_all(tensors.outputs, plan_.outputs);
  for (const PackedInput& weights : plan_.packings) {
    is_prepared_ = is_prepared_ && inputs[weights.input] == inputs_[weights.input];
  }
  inputs_ = std::move(inputs);
  if (const bool is_aligned = are_tensors_aligned(); was_aligned_ != is_aligned) {
    was_aligned_.reset();
    kernels_.clear();
    for (const Launch& launch : plan_.launches) {
      if (tensors.packed.empty() || !launch.packing) {
        add_kernel(is_aligned && !launch.where_aligned.empty() ? launch.where_aligned.front() : launch);
      }
    }
    was_aligned_ = is_aligned;
  }
  const auto is_borrowed = [](const Location& location) { return location.buffer && location.buffer->is_borrowed(); };
  has_borrowed_buffers_ = std::ranges::any_of(inputs_, is_borrowed) || std::ranges::any_of(outputs_, is_borrowed);
  set_all_arguments();
}

void CommandList::set_all_arguments() const {
  for (const Kernel& kernel : kernels_) {
    set_arguments(kernel, outputs_);
  }
}

void CommandList::enqueue(const Kernel& kernel) const {
  const auto items = static_cast<size_t>(round_up(kernel.launch->range.items, static_cast<int64_t>(kernel.group_size)));
  driver_.queue.add("queueing a kernel", driver_.api.clEnqueueNDRangeKernel, kernel.handle.get(), 1, nullptr, &items,
                    &kernel.group_size);
  ++driver_.launches;
}

void CommandList::tune(Kernel& kernel) {
  // Trials write elsewhere, since an output may be an input too.
  std::vector<Location> outputs;
  outputs.reserve(outputs_.size());
  for (const Operand& output : plan_.outputs) {
    outputs.push_back(allocate(spanned_elements(output.info, output.row_stride) * output.element_size()));
  }
  const Launch& launch = *kernel.launch;
  const size_t best = driver_.tuner.tune(tuning_key(launch), kernel.choices_to_tune, [&](size_t choice) {
    const Kernel trial = make_kernel(launch, choice);
    set_arguments(trial, outputs);
    return driver_.queue.time([&] { enqueue(trial); });
  });
  kernel = make_kernel(launch, best);
  set_arguments(kernel, outputs_);
}

void CommandList::enqueue_all(bool packs) {
  for (Kernel& kernel : kernels_) {
    if (kernel.launch->packing.has_value() == packs && !kernel.launch->undoes) {
      if (!kernel.choices_to_tune.empty()) {
        tune(kernel);
      }
      enqueue(kernel);
    }
  }
}

void CommandList::prepare() {
  enqueue_all(/*packs=*/true);
  is_prepared_ = true;
}

void CommandList::run() {
  can_undo_ = false;
  if (has_borrowed_buffers_) {
    set_all_arguments();
  }
  if (fault_record_) {
    fault_record_->start_run();
  }
  if (!is_prepared_) {
    enqueue_all(/*packs=*/true);
  }
  enqueue_all(/*packs=*/false);
  if (fault_record_) {
    fault_record_->end_run();
  }
  // Borrowed memory is the host's again after the run, and holds no state.
  can_undo_ = undo_log_.buffer && inputs_[0] == outputs_[0] && !outputs_[0].buffer->is_borrowed();
}

void CommandList::undo() {
  if (std::exchange(can_undo_, false)) {
    for (const Kernel& kernel : kernels_) {
      if (kernel.launch->undoes) {
        enqueue(kernel);
      }
    }
  }
}

void CommandList::check() {
  if (const Fault fault = fault_record_ ? fault_record_->read() : Fault{}; fault.is_set != 0) {
    const auto value = static_cast<int64_t>(uint64_t{fault.value_high} << 32 | fault.value_low);
    invalid("{}", plan_.describe_fault(fault.where, value));
  }
}

}  // namespace tercel::opencl
