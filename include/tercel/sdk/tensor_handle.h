#pragma once

#include <cstddef>
#include <memory>

#include "tercel/sdk/tensor_info.h"

namespace tercel {

class IDevice;

/// A tensor's memory, on the host or on a device. Rows are contiguous, but a sub-tensor may be strided: its
/// rows then lie further apart than their length. A workload sees that only where its Offer accepts it.
class TERCEL_API ITensorHandle {
 public:
  virtual ~ITensorHandle() = default;

  virtual const TensorInfo& info() const = 0;

  /// Elements from the start of one row to the start of the next.
  virtual int64_t row_stride() const = 0;

  /// The handle whose memory this is a part of, or null.
  virtual const ITensorHandle* parent() const = 0;

  /// Null for host memory.
  virtual const IDevice* device() const { return nullptr; }

  /// The first element's host address, valid until `unmap`. It may differ from one run to the next.
  virtual const void* map() const = 0;

  /// As `map`, but throws if the handle is read-only.
  virtual void* map_for_writing() = 0;

  /// Ends host access. Host memory needs no such call.
  virtual void unmap() const = 0;

  const Shape& shape() const { return info().shape; }
  Strides strides() const { return row_major_strides(shape(), row_stride()); }

  /// Typed `map`. Throws unless `T` is the tensor's type.
  template <typename T>
  const T* data() const {
    detail::check_element_type(info().type, kDataTypeOf<T>);
    return static_cast<const T*>(map());
  }

  template <typename T>
  T* mutable_data() {
    detail::check_element_type(info().type, kDataTypeOf<T>);
    return static_cast<T*>(map_for_writing());
  }
};

/// Dense, read-only host memory that someone else owns.
class TERCEL_API ConstTensorHandle : public ITensorHandle {
 public:
  ConstTensorHandle(const TensorInfo& info, const void* memory) : info_(info), memory_(memory) {}

  const TensorInfo& info() const final { return info_; }
  int64_t row_stride() const override { return info_.channels(); }
  const ITensorHandle* parent() const override { return nullptr; }
  const void* map() const override { return memory_; }
  void* map_for_writing() override;
  void unmap() const final {}

 protected:
  void set_memory(const void* memory) { memory_ = memory; }

 private:
  TensorInfo info_;
  const void* memory_;
};

/// Host memory that can be written.
class TERCEL_API TensorHandle : public ConstTensorHandle {
 public:
  void* map_for_writing() final { return const_cast<void*>(map()); }

 protected:
  TensorHandle(const TensorInfo& info, void* memory) : ConstTensorHandle(info, memory) {}
};

/// Owns its memory, which is aligned to a cache line and starts uninitialised. Copies are deep.
class TERCEL_API ScopedTensorHandle final : public TensorHandle {
 public:
  explicit ScopedTensorHandle(const TensorInfo& info);

  /// A dense copy of any tensor.
  explicit ScopedTensorHandle(const ITensorHandle& source);
  ScopedTensorHandle(const ScopedTensorHandle& other);
  ScopedTensorHandle& operator=(const ScopedTensorHandle& other);

 private:
  std::shared_ptr<std::byte> owned_;
};

/// Borrows memory, such as a caller's buffer, and never frees it.
class TERCEL_API PassthroughTensorHandle final : public TensorHandle {
 public:
  PassthroughTensorHandle(const TensorInfo& info, void* memory) : TensorHandle(info, memory) {}

  /// Borrows other memory of the same size. Sub-tensors follow.
  void reset(void* memory) { set_memory(memory); }
};

/// A part of another host tensor, which must outlive it. Its address is worked out on each `map`, so the parent's
/// memory may move between runs.
class TERCEL_API SubTensorHandle final : public TensorHandle {
 public:
  /// Throws if the rows overlap, or reach outside the parent.
  SubTensorHandle(const TensorInfo& info, const ITensorHandle& parent, size_t byte_offset, int64_t row_stride);

  int64_t row_stride() const override { return row_stride_; }
  const ITensorHandle* parent() const override { return parent_; }
  const void* map() const override { return static_cast<const std::byte*>(parent_->map()) + byte_offset_; }

 private:
  const ITensorHandle* parent_;
  size_t byte_offset_;
  int64_t row_stride_;
};

}  // namespace tercel
