#pragma once

#include <vector>

#include "tercel/sdk/descriptors.h"
#include "tercel/sdk/tensor_handle.h"

namespace tercel {

/// The tensors of one workload. It owns none of them.
struct TERCEL_API QueueDescriptor {
  std::vector<const ITensorHandle*> inputs;  ///< An optional input is null or left off the end.
  std::vector<ITensorHandle*> outputs;

  /// The bytes of each Packing that the Offer asked for. The input that one was made from may have no memory.
  std::vector<const ITensorHandle*> packed = {};

  /// The Offer's scratch bytes, or null if it asked for none. Nothing in them lasts from one execution to the next.
  ITensorHandle* scratch = nullptr;

  /// Null if the input is absent.
  const ITensorHandle* optional_input(size_t index) const { return index < inputs.size() ? inputs[index] : nullptr; }

  /// Throws unless the handles have the types and shapes that `descriptor` takes and gives.
  void validate(const Descriptor& descriptor) const;
};

template <typename D>
struct QueueDescriptorWithParameters : QueueDescriptor {
  using Parameters = D;

  D parameters;
};

// Those that have a name of their own, as in Arm NN. Their descriptors give it as `Queue`.
struct ElementwiseUnaryQueueDescriptor : QueueDescriptorWithParameters<ElementwiseUnaryDescriptor> {};
struct SoftmaxQueueDescriptor : QueueDescriptorWithParameters<SoftmaxDescriptor> {};
struct TransposeQueueDescriptor : QueueDescriptorWithParameters<TransposeDescriptor> {};

template <typename D>
auto make_queue_descriptor(QueueDescriptor handles, const D& parameters) {
  if constexpr (requires { typename D::Queue; }) {
    return typename D::Queue{{std::move(handles), parameters}};
  } else {
    return QueueDescriptorWithParameters<D>{std::move(handles), parameters};
  }
}

/// The queue descriptor of the operation that `D` describes.
template <typename D>
using QueueOf = decltype(make_queue_descriptor({}, std::declval<const D&>()));

}  // namespace tercel
