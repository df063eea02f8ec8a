#include "tercel/sdk/tensor_handle.h"

#include "core/aligned_memory.h"
#include "core/errors.h"
#include "core/strided_copy.h"

namespace tercel {
namespace {

/// From the first byte of a tensor to just past its last.
size_t spanned_bytes(const TensorInfo& info, int64_t row_stride) {
  const int64_t elements = info.elements();
  if (elements == 0) {
    return 0;
  }
  return static_cast<size_t>((elements / info.channels() - 1) * row_stride + info.channels()) * size_of(info.type);
}

}  // namespace

void* ConstTensorHandle::map_for_writing() {
  fail(ErrorKind::InvalidArgument, "the {} tensor is read-only", to_string(info()));
}

ScopedTensorHandle::ScopedTensorHandle(const TensorInfo& info)
    : TensorHandle(info, nullptr), owned_(allocate_aligned(info.bytes())) {
  set_memory(owned_.get());
}

ScopedTensorHandle::ScopedTensorHandle(const ITensorHandle& source) : ScopedTensorHandle(source.info()) {
  StridedCopy(shape(), source.strides(), strides(), size_of(info().type)).run(source.map(), owned_.get());
  source.unmap();
}

ScopedTensorHandle::ScopedTensorHandle(const ScopedTensorHandle& other)
    : ScopedTensorHandle(static_cast<const ITensorHandle&>(other)) {}

ScopedTensorHandle& ScopedTensorHandle::operator=(const ScopedTensorHandle& other) {
  if (this != &other) {
    ScopedTensorHandle copy(other);
    TensorHandle::operator=(copy);
    owned_ = std::move(copy.owned_);
  }
  return *this;
}

SubTensorHandle::SubTensorHandle(const TensorInfo& info, const ITensorHandle& parent, size_t byte_offset,
                                 int64_t row_stride)
    : TensorHandle(info, nullptr), parent_(&parent), byte_offset_(byte_offset), row_stride_(row_stride) {
  if (row_stride < info.channels() ||
      byte_offset + spanned_bytes(info, row_stride) > spanned_bytes(parent.info(), parent.row_stride())) {
    fail(ErrorKind::Internal, "a {} sub-tensor at byte {}, with rows {} apart, does not fit in its {} parent",
         to_string(info), byte_offset, row_stride, to_string(parent.info()));
  }
}

}  // namespace tercel
