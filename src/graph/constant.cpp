#include "tercel/sdk/constant.h"

#include <algorithm>
#include <cstring>

#include "core/errors.h"
#include "core/raw_bytes.h"
#include "graph/constant_store.h"

namespace tercel {
namespace {

// Shapes, axes and the like are read for every plan, so a copy of each is kept.
constexpr size_t kKeptBytes = 256;

// Using a tensor in place keeps 64 KiB or more of the file resident, which for a smaller one is a loss.
constexpr size_t kInPlaceBytes = size_t{64} << 10;

/// Lets go of the file's pages on the way, so that a large tensor is not resident twice.
std::shared_ptr<const ConstTensorHandle> copied_out(const TensorInfo& info, const MappedFile& file,
                                                    std::span<const std::byte> bytes) {
  constexpr size_t kStep = size_t{4} << 20;
  auto copy = std::make_shared<ScopedTensorHandle>(info);
  for (size_t done = 0; done < bytes.size(); done += kStep) {
    const std::span<const std::byte> part = bytes.subspan(done, std::min(kStep, bytes.size() - done));
    std::memcpy(static_cast<std::byte*>(copy->map_for_writing()) + done, part.data(), part.size());
    file.release(part);
  }
  return copy;
}

std::shared_ptr<const ITensorHandle> uploaded(const ITensorHandle& values, const IDevice& device) {
  std::shared_ptr<ITensorHandle> copy = device.allocate(values.info());
  device.upload(values.map(), *copy);
  device.wait();
  return copy;
}

std::shared_ptr<const ITensorHandle> packed(const ITensorHandle& values, const Packing& packing,
                                            IScheduler& scheduler) {
  const IDevice* device = values.device();
  std::shared_ptr<ITensorHandle> bytes = allocate_bytes(packing.bytes, device);
  packing.pack(values, *bytes, scheduler);
  if (device != nullptr) {
    device->wait();
  }
  return bytes;
}

}  // namespace

Constant::Values Constant::read() const {
  const std::lock_guard lock(mutex_);
  Values values = values_.lock();
  if (!values) {
    values_ = values = compute_();
  }
  return values;
}

std::shared_ptr<const ITensorHandle> Constant::hold(const Packing* packing, const IDevice* device,
                                                    IScheduler& scheduler) const {
  const std::lock_guard lock(mutex_);
  std::weak_ptr<const ITensorHandle>& known = held_[{device, packing != nullptr ? packing->layout : ""}];
  std::shared_ptr<const ITensorHandle> held = known.lock();
  if (!held) {
    const Values values = read();
    held = packing != nullptr  ? packed(*hold(nullptr, device, scheduler), *packing, scheduler)
           : device != nullptr ? uploaded(*values, *device)
                               : values;
    known = held;
  }
  if (packing != nullptr && held->info().bytes() != packing->bytes) {
    fail(ErrorKind::Internal, "the layout {} names packings of both {} and {} bytes", quote(packing->layout),
         held->info().bytes(), packing->bytes);
  }
  return held;
}

ConstantPtr mapped_constant(const TensorInfo& info, std::shared_ptr<const MappedFile> file,
                            std::span<const std::byte> bytes) {
  if (bytes.size() != info.bytes()) {
    invalid("a {} tensor needs {} bytes, but the file gives it {}", to_string(info), info.bytes(), bytes.size());
  }
  if (bytes.size() <= kKeptBytes) {
    auto copy = std::make_shared<ScopedTensorHandle>(info);
    std::ranges::copy(bytes, static_cast<std::byte*>(copy->map_for_writing()));
    return std::make_shared<Constant>(info, [kept = Constant::Values(copy)] { return kept; });
  }
  return std::make_shared<Constant>(info, [info, file = std::move(file), bytes]() -> Constant::Values {
    file->check_unchanged();
    if (bytes.size() < kInPlaceBytes || reinterpret_cast<uintptr_t>(bytes.data()) % size_of(info.type) != 0) {
      return copied_out(info, *file, bytes);
    }
    return {new ConstTensorHandle(info, bytes.data()), [file, bytes](const ConstTensorHandle* handle) {
              delete handle;
              file->release(bytes);
            }};
  });
}

void unpack_fields(const std::byte* packed, int bits, const TensorInfo& info, std::byte* values) {
  const int sign = info.type == DataType::Int8 ? 1 << (bits - 1) : 0;
  for (int64_t index = 0, count = info.elements(); index < count; ++index) {
    const int field = std::to_integer<int>(packed[index * bits / 8] >> (index * bits % 8)) & ((1 << bits) - 1);
    values[index] = static_cast<std::byte>((field ^ sign) - sign);
  }
}

ConstantPtr decoded_constant(const TensorInfo& info, std::function<void(std::byte* values)> decode) {
  element_count(info.shape);
  return std::make_shared<Constant>(info, [info, decode = std::move(decode)] {
    auto values = std::make_shared<ScopedTensorHandle>(info);
    std::memset(values->map_for_writing(), 0, info.bytes());
    decode(static_cast<std::byte*>(values->map_for_writing()));
    return values;
  });
}

}  // namespace tercel
