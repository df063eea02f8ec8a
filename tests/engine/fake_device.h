#pragma once

#include <cstring>
#include <functional>
#include <memory>
#include <set>
#include <stdexcept>
#include <vector>

#include "backends/cpu/cpu_backend.h"
#include "backends/cpu/kernel_sets.h"
#include "tercel/sdk/graph.h"

namespace tercel::testing {

/// The cpu backend, behind a device that is as awkward as the interface allows: nothing happens until it is waited for,
/// and the host cannot reach its memory while work is queued. For one thread.
class FakeDevice final : public IBackend, public IDevice {
 public:
  std::string_view own_name = "fake";
  std::set<std::string_view> declined;
  size_t largest_allocation = SIZE_MAX;
  bool fails_to_build = false;
  mutable int waits = 0;
  mutable int copies = 0;

  std::string_view name() const override { return own_name; }
  const IDevice* device() const override { return this; }

  Answer offer(const Graph& graph, const Node& node, std::string_view method) const override {
    Answer answer =
        declined.contains(node.descriptor.name()) ? Refusal{"it is declined"} : cpu_.offer(graph, node, method);
    if (auto* offer = std::get_if<Offer>(&answer)) {
      for (Packing& packing : offer->packings) {
        packing.layout += " on the fake device";
        packing.pack = [this, pack = packing.pack](const ITensorHandle& input, ITensorHandle& packed, IScheduler&) {
          expect_here({&input, &packed});
          queue_.emplace_back([this, pack, &input, &packed] { pack(input, packed, serial_); });
        };
      }
      offer->make_workload = [this, make = offer->make_workload](const QueueDescriptor& handles) {
        if (fails_to_build) {
          throw Error(ErrorKind::Device, "the compiler has crashed");
        }
        expect_here({handles.outputs.begin(), handles.outputs.end()});
        expect_here(handles.packed);
        expect_here({handles.inputs[0], handles.scratch});
        return std::make_unique<QueuedWorkload>(*this, make(handles));
      };
    }
    return answer;
  }

  std::unique_ptr<ITensorHandle> allocate(const TensorInfo& info) const override {
    if (info.bytes() > largest_allocation) {
      throw Error(ErrorKind::Device, "it has too little memory");
    }
    const auto memory = std::make_shared<ScopedTensorHandle>(info);
    allocations_.push_back(memory);
    return std::make_unique<Handle>(*this, info, memory, 0, info.channels());
  }

  std::unique_ptr<ITensorHandle> sub_tensor(const TensorInfo& info, const ITensorHandle& parent, size_t byte_offset,
                                            int64_t row_stride) const override {
    const auto& whole = dynamic_cast<const Handle&>(parent);
    return std::make_unique<Handle>(*this, info, whole.memory, whole.offset + byte_offset, row_stride);
  }

  bool overlap(const ITensorHandle& a, const ITensorHandle& b) const override {
    return dynamic_cast<const Handle&>(a).memory == dynamic_cast<const Handle&>(b).memory;
  }

  void upload(const void* source, ITensorHandle& target) const override {
    ++copies;
    queue_.emplace_back([source, &target] { std::memcpy(target.map_for_writing(), source, target.info().bytes()); });
  }

  void download(const ITensorHandle& source, void* target) const override {
    ++copies;
    queue_.emplace_back([&source, target] { std::memcpy(target, source.map(), source.info().bytes()); });
  }

  void wait() const override {
    ++waits;
    for (const std::function<void()>& work : std::exchange(queue_, {})) {
      work();
    }
  }

  bool is_idle() const { return queue_.empty(); }

  size_t bytes_in_use() const {
    size_t bytes = 0;
    for (const std::weak_ptr<ScopedTensorHandle>& allocation : allocations_) {
      const std::shared_ptr<ScopedTensorHandle> memory = allocation.lock();
      bytes += memory ? memory->info().bytes() : 0;
    }
    return bytes;
  }

 private:
  struct Handle final : ITensorHandle {
    Handle(const FakeDevice& fake, const TensorInfo& tensor, std::shared_ptr<ScopedTensorHandle> whole, size_t first,
           int64_t step)
        : owner(fake), described(tensor), memory(std::move(whole)), offset(first), stride(step) {}

    const TensorInfo& info() const override { return described; }
    int64_t row_stride() const override { return stride; }
    const ITensorHandle* parent() const override { return nullptr; }
    const IDevice* device() const override { return &owner; }
    void* map_for_writing() override { return const_cast<void*>(map()); }
    void unmap() const override {}

    const void* map() const override {
      if (!owner.is_idle()) {
        throw std::logic_error("the host has touched the memory of a busy device");
      }
      return static_cast<const std::byte*>(memory->map()) + offset;
    }

    const FakeDevice& owner;
    TensorInfo described;
    std::shared_ptr<ScopedTensorHandle> memory;
    size_t offset;
    int64_t stride;
  };

  struct QueuedWorkload final : IWorkload {
    QueuedWorkload(const FakeDevice& fake, std::unique_ptr<IWorkload> made) : owner(fake), inner(std::move(made)) {}

    void execute(IScheduler& /*scheduler*/) override {
      owner.queue_.emplace_back([this] { inner->execute(owner.serial_); });
    }
    void replace_input(size_t index, const ITensorHandle& handle) override { inner->replace_input(index, handle); }
    void replace_output(size_t index, ITensorHandle& handle) override { inner->replace_output(index, handle); }

    const FakeDevice& owner;
    std::unique_ptr<IWorkload> inner;
  };

  void expect_here(const std::vector<const ITensorHandle*>& handles) const {
    for (const ITensorHandle* handle : handles) {
      if (handle != nullptr && handle->info().elements() != 0 && handle->device() != this) {
        throw std::logic_error("the device was handed the host's memory");
      }
    }
  }

  cpu::CpuBackend cpu_{cpu::select_kernels(), 1};
  mutable SerialScheduler serial_;
  mutable std::vector<std::function<void()>> queue_;
  mutable std::vector<std::weak_ptr<ScopedTensorHandle>> allocations_;
};

}  // namespace tercel::testing
