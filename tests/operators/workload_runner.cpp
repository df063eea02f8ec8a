#include "operators/workload_runner.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <deque>
#include <exception>
#include <map>
#include <stdexcept>
#include <thread>

#ifdef _WIN32
#define NOMINMAX
#define WIN32_LEAN_AND_MEAN
#include <windows.h>
#else
#include <sys/mman.h>
#endif

#include "backends/reference/reference_backend.h"
#include "core/arithmetic.h"
#include "core/errors.h"
#include "core/raw_bytes.h"
#include "engine/allocation_counter.h"
#include "system/pages.h"

namespace tercel::operator_tests {
namespace {

constexpr int kPoison = 0xFF;  // NaN in every float type.
constexpr int64_t kCacheLine = 64;
constexpr int64_t kCanaryBytes = 1024;  // In front of each tensor.

/// Poisoned bytes that end at a page which faults when it is read or written.
class GuardedMemory {
 public:
  explicit GuardedMemory(int64_t bytes) : size_(bytes), capacity_(std::bit_ceil<size_t>(std::max(bytes, page_size()))) {
    auto spare = spare_ends().extract(capacity_);
    end_ = spare ? spare.mapped() : map_before_guard(capacity_);
    std::memset(begin(), kPoison, size_);
  }
  GuardedMemory(const GuardedMemory&) = delete;
  ~GuardedMemory() { spare_ends().emplace(capacity_, end_); }

  std::byte* begin() const { return end_ - size_; }
  std::byte* end() const { return end_; }

 private:
  static int64_t page_size() { return static_cast<int64_t>(page_bytes()); }

  /// By capacity. Mappings are kept, since making them would take a third of the tests' time.
  static std::multimap<size_t, std::byte*>& spare_ends() {
    static std::multimap<size_t, std::byte*> ends;
    return ends;
  }

  static std::byte* map_before_guard(size_t capacity) {
    std::byte* guard = map_pages(capacity + page_bytes()) + capacity;
#ifdef _WIN32
    const bool is_guarded = VirtualFree(guard, page_bytes(), MEM_DECOMMIT) != FALSE;
#else
    const bool is_guarded = mprotect(guard, page_bytes(), PROT_NONE) == 0;
#endif
    if (!is_guarded) {
      throw std::bad_alloc();
    }
    return guard;
  }

  int64_t size_;
  size_t capacity_;
  std::byte* end_;
};

/// A tensor in guarded memory, with `gap` poisoned elements before each row.
class GuardedTensor {
 public:
  GuardedTensor(const IDevice* device, const TensorInfo& info, int64_t gap, int64_t alignment = 1)
      : row_bytes_(info.channels() * static_cast<int64_t>(size_of(info.type))),
        gap_bytes_(gap * static_cast<int64_t>(size_of(info.type))),
        rows_(info.elements() == 0 ? 0 : info.elements() / info.channels()),
        bytes_(round_up(rows_ * (gap_bytes_ + row_bytes_), alignment)),
        memory_(kCanaryBytes + bytes_),
        whole_(gap == 0 ? info : TensorInfo{info.type, {rows_, info.channels() + gap}}, memory_.end() - bytes_) {
    if (gap != 0) {
      part_ = std::make_unique<SubTensorHandle>(info, whole_, gap_bytes_, info.channels() + gap);
    }
    if (device != nullptr) {
      mirror_ = device->allocate(raw_bytes(kCanaryBytes + bytes_));
      part_ = device->sub_tensor(info, *mirror_, kCanaryBytes + gap_bytes_, info.channels() + gap);
      update_mirror();
    }
  }

  ITensorHandle& handle() { return part_ ? *part_ : whole_; }

  void poison() {
    std::fill(memory_.begin(), memory_.end(), std::byte{kPoison});
    update_mirror();
  }

  void fill(const Tensor& values) {
    const auto* source = static_cast<const std::byte*>(values.data());
    for_each_run([&](std::byte* run, int64_t offset, int64_t bytes) { std::memcpy(run, source + offset, bytes); });
    update_mirror();
  }

  /// Takes the values out, and throws if anything around them has changed.
  Tensor drain(std::string_view name) {
    if (mirror_) {
      mirror_->device()->download(*mirror_, memory_.begin());
      mirror_->device()->wait();
    }
    Tensor values(handle().info().type, handle().shape());
    auto* target = static_cast<std::byte*>(values.mutable_data());
    for_each_run([&](std::byte* run, int64_t offset, int64_t bytes) {
      std::memcpy(target + offset, run, bytes);
      std::memset(run, kPoison, bytes);
    });
    // Bytes are all equal if they match themselves shifted by one.
    const std::byte* first = memory_.begin();
    if (*first != std::byte{kPoison} || std::memcmp(first, first + 1, memory_.end() - first - 1) != 0) {
      throw std::logic_error(text("the workload wrote between the rows of {}, or around it", name));
    }
    return values;
  }

 private:
  void update_mirror() {
    if (mirror_) {
      mirror_->device()->upload(memory_.begin(), *mirror_);
      mirror_->device()->wait();
    }
  }

  /// Calls `visit(address, offset in a dense copy, bytes)` for each stretch of values.
  void for_each_run(const std::function<void(std::byte*, int64_t, int64_t)>& visit) const {
    const int64_t runs = gap_bytes_ == 0 ? std::min<int64_t>(rows_, 1) : rows_;
    const int64_t bytes = gap_bytes_ == 0 ? rows_ * row_bytes_ : row_bytes_;
    for (int64_t run = 0; run < runs; ++run) {
      visit(memory_.end() - bytes_ + gap_bytes_ + run * (gap_bytes_ + bytes), run * bytes, bytes);
    }
  }

  int64_t row_bytes_;
  int64_t gap_bytes_;
  int64_t rows_;
  int64_t bytes_;
  GuardedMemory memory_;
  PassthroughTensorHandle whole_;
  std::unique_ptr<ITensorHandle> mirror_;  // All of `memory_`, on a device.
  std::unique_ptr<ITensorHandle> part_;
};

class ReverseScheduler final : public IScheduler {
 public:
  explicit ReverseScheduler(int threads) : threads_(threads) {}

  int threads() const override { return threads_; }

 protected:
  void run(int64_t count, const void* closure, TaskFunction function) override {
    std::vector<std::exception_ptr> errors(threads_);
    const auto work = [&](int thread) {
      try {
        for (int64_t index = count - threads_ + thread; index >= 0; index -= threads_) {
          function(closure, index, thread);
        }
      } catch (...) {
        errors[thread] = std::current_exception();
      }
    };
    std::vector<std::thread> helpers;
    for (int thread = threads_ - 2; thread >= 0 && count - threads_ + thread >= 0; --thread) {
      helpers.emplace_back(work, thread);
    }
    work(threads_ - 1);
    std::ranges::for_each(helpers, &std::thread::join);
    for (const std::exception_ptr& error : errors) {
      if (error) {
        std::rethrow_exception(error);
      }
    }
  }

 private:
  int threads_;
};

/// The inputs and outputs of one execution.
class Buffers {
 public:
  Buffers(const Inputs& inputs, const std::vector<TensorInfo>& outputs, const Arrangement& arrangement,
          const IDevice* device)
      : device_(device) {
    for (size_t index = 0; index < inputs.size(); ++index) {
      inputs_.push_back(nullptr);
      if (inputs[index]) {
        inputs_.back() = add(info_of(*inputs[index]), arrangement.strided_inputs.contains(index));
        inputs_.back()->fill(*inputs[index]);
      }
    }
    for (const TensorInfo& info : outputs) {
      const bool in_place = outputs_.empty() && arrangement.in_place_input;
      outputs_.push_back(in_place ? inputs_[*arrangement.in_place_input] : add(info, arrangement.strided_outputs));
    }
  }

  QueueDescriptor handles() const {
    QueueDescriptor queue;
    for (GuardedTensor* input : inputs_) {
      queue.inputs.push_back(input != nullptr ? &input->handle() : nullptr);
    }
    for (GuardedTensor* output : outputs_) {
      queue.outputs.push_back(&output->handle());
    }
    return queue;
  }

  /// Returns the outputs, and throws unless the inputs still hold `original`. All is poison afterwards.
  std::vector<Tensor> drain(const Inputs& original) {
    for (size_t index = 0; index < inputs_.size(); ++index) {
      GuardedTensor* input = inputs_[index];
      if (input != nullptr && input != outputs_.front() && !same_bits(input->drain("an input"), *original[index])) {
        throw std::logic_error(text("the workload changed input {}", index));
      }
    }
    std::vector<Tensor> results(outputs_.size());
    std::ranges::transform(outputs_, results.begin(), [](GuardedTensor* output) { return output->drain("an output"); });
    return results;
  }

 private:
  GuardedTensor* add(const TensorInfo& info, bool with_row_strides) {
    // Each tensor has a gap of its own size, which shows up a kernel that uses one's stride for another.
    const int64_t gap = with_row_strides && info.rank() > 0 && info.elements() > 0 ? 3 + 2 * std::ssize(tensors_) : 0;
    return &tensors_.emplace_back(device_, info, gap);
  }

  const IDevice* device_;
  std::deque<GuardedTensor> tensors_;
  std::vector<GuardedTensor*> inputs_;
  std::vector<GuardedTensor*> outputs_;
};

void replace_handles(IWorkload& workload, const Offer& offer, const QueueDescriptor& handles) {
  for (size_t index = 0; index < handles.inputs.size(); ++index) {
    if (handles.inputs[index] != nullptr && !is_packed(offer, index)) {
      workload.replace_input(index, *handles.inputs[index]);
    }
  }
  for (size_t index = 0; index < handles.outputs.size(); ++index) {
    workload.replace_output(index, *handles.outputs[index]);
  }
}

}  // namespace

CaseGraph::CaseGraph(const OperatorCase& test, bool constant_operands)
    : constants_(reference::evaluate), graph_(constants_) {
  std::vector<ValueId> inputs;
  for (const std::optional<Tensor>& input : test.inputs) {
    if (!input) {
      inputs.push_back(kNoValue);
    } else if (constant_operands && !inputs.empty()) {
      inputs.push_back(graph_.add_literal(info_of(*input), input->data()));
    } else {
      inputs.push_back(graph_.add_input(info_of(*input)));
    }
  }
  for (const ValueId output : graph_.add_node(test.descriptor, inputs)) {
    graph_.add_output(output);
  }
}

std::vector<TensorInfo> CaseGraph::outputs() const {
  std::vector<TensorInfo> infos;
  for (const ValueId output : graph_.outputs()) {
    infos.push_back(graph_.info(output));
  }
  return infos;
}

bool is_packed(const Offer& offer, size_t input) {
  return std::ranges::count(offer.packings, input, &Packing::input) != 0;
}

std::vector<Tensor> run_offer(const Offer& offer, const Inputs& inputs, const std::vector<TensorInfo>& outputs,
                              const Arrangement& arrangement, const IDevice* device) {
  SerialScheduler in_order;
  ReverseScheduler reversed(arrangement.reversed_threads);
  IScheduler& scheduler = arrangement.reversed_threads > 0 ? static_cast<IScheduler&>(reversed) : in_order;

  std::deque<GuardedTensor> private_memory;
  const auto allocate = [&](size_t bytes) -> ITensorHandle& {
    return private_memory.emplace_back(device, raw_bytes(bytes), 0, kCacheLine).handle();
  };
  Buffers buffers(inputs, outputs, arrangement, device);
  QueueDescriptor queue = buffers.handles();
  for (const Packing& packing : offer.packings) {
    ITensorHandle& packed = allocate(packing.bytes);
    packing.pack(*queue.inputs[packing.input], packed, scheduler);
    queue.packed.push_back(&packed);
  }
  std::deque<ConstTensorHandle> without_memory;
  for (const Packing& packing : offer.packings) {
    queue.inputs[packing.input] = &without_memory.emplace_back(info_of(*inputs[packing.input]), nullptr);
  }
  queue.scratch = offer.scratch_bytes > 0 ? &allocate(offer.scratch_bytes) : nullptr;

  const std::unique_ptr<IWorkload> workload = offer.make_workload(queue);
  const auto execute = [&] {
    const testing::AllocationCounter counter;
    workload->execute(scheduler);
    if (arrangement.is_quiet && arrangement.reversed_threads == 0 && counter.calls() != 0) {
      throw std::logic_error("the workload allocated as it executed");
    }
    if (device != nullptr) {
      device->wait();
      workload->check();
    }
  };
  execute();
  std::vector<Tensor> results = buffers.drain(inputs);
  if (arrangement.replace_handles) {
    if (queue.scratch != nullptr) {
      private_memory.back().poison();
    }
    Buffers others(inputs, outputs, arrangement, device);
    replace_handles(*workload, offer, others.handles());
    execute();
    results = others.drain(inputs);
  }
  for (GuardedTensor& memory : private_memory) {
    memory.drain("its scratch or packed bytes");
  }
  return results;
}

}  // namespace tercel::operator_tests
