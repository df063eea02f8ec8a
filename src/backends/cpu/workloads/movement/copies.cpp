#include <vector>

#include "backends/cpu/kernels/quantized/small_integers.h"
#include "backends/cpu/workloads/elementwise/scalar_loops.h"
#include "backends/cpu/workloads/loop_workload.h"
#include "core/errors.h"
#include "core/strided_copy.h"
#include "graph/slice_bounds.h"

namespace tercel::cpu {
namespace {

/// Where a box of elements lies in one of a workload's tensors.
struct Place {
  enum class Side : uint8_t { Input, Output };

  Side side;
  size_t tensor;
  Strides strides;
  int64_t offset = 0;

  Place moved(size_t axis, int64_t distance) const {
    return {side, tensor, strides, offset + distance * strides[axis]};
  }
};

Place input_place(const QueueDescriptor& queue, size_t input = 0) {
  return {Place::Side::Input, input, queue.inputs[input]->strides()};
}

Place output_place(const QueueDescriptor& queue, size_t output = 0) {
  return {Place::Side::Output, output, queue.outputs[output]->strides()};
}

/// Strided copies, which run in turn.
class CopyList {
 public:
  explicit CopyList(const QueueDescriptor& queue)
      : element_size_(static_cast<int64_t>(size_of(queue.outputs.front()->info().type))) {}

  void add(const Shape& shape, const Place& source, const Place& target) {
    if (element_count(shape) > 0) {
      steps_.push_back({StridedCopy(shape, source.strides, target.strides, element_size_), source, target});
    }
  }

  /// `shift` is added to each source's offset.
  void run(IScheduler& scheduler, const QueueDescriptor& queue, int64_t shift) const {
    for (const Step& step : steps_) {
      const ITensorHandle* from =
          step.source.side == Place::Side::Input ? queue.inputs[step.source.tensor] : queue.outputs[step.source.tensor];
      const void* source = static_cast<const std::byte*>(from->map()) + (step.source.offset + shift) * element_size_;
      void* target = static_cast<std::byte*>(queue.outputs[step.target.tensor]->map_for_writing()) +
                     step.target.offset * element_size_;
      scheduler.parallel_for(step.copy.parts(), [&](int64_t part, int) { step.copy.run_part(source, target, part); });
    }
  }

 private:
  struct Step {
    StridedCopy copy;
    Place source;
    Place target;
  };

  int64_t element_size_;
  std::vector<Step> steps_;
};

/// Copy and Broadcast.
void list_copies(const QueueDescriptor& queue, CopyList& copies) {
  Place source = input_place(queue);
  source.strides = broadcast_strides(queue.inputs.front()->shape(), source.strides);
  copies.add(queue.outputs.front()->shape(), source, output_place(queue));
}

// The output is seen in the input's shape. Unless their rows are of one length, it has no gaps.
void list_copies(const QueueOf<ReshapeDescriptor>& queue, CopyList& copies) {
  const TensorInfo& input = queue.inputs.front()->info();
  const ITensorHandle& output = *queue.outputs.front();
  const int64_t row_stride = input.channels() == output.info().channels() ? output.row_stride() : input.channels();
  copies.add(input.shape, input_place(queue), {Place::Side::Output, 0, row_major_strides(input.shape, row_stride)});
}

void list_copies(const TransposeQueueDescriptor& queue, CopyList& copies) {
  Place source = input_place(queue);
  source.strides = queue.parameters.dim_mappings.apply(source.strides);
  copies.add(queue.outputs.front()->shape(), source, output_place(queue));
}

void list_copies(const QueueOf<SliceDescriptor>& queue, CopyList& copies) {
  Place source = input_place(queue);
  for (size_t axis = 0; axis < source.strides.size(); ++axis) {
    source.strides[axis] = checked_mul(source.strides[axis], used_step(queue.parameters, axis));
  }
  copies.add(queue.parameters.shape, source, output_place(queue));
}

void list_copies(const QueueOf<SplitDescriptor>& queue, CopyList& copies) {
  Place source = input_place(queue);
  for (size_t output = 0; output < queue.outputs.size(); ++output) {
    const Shape& shape = queue.outputs[output]->shape();
    copies.add(shape, source, output_place(queue, output));
    source = source.moved(queue.parameters.axis, shape[queue.parameters.axis]);
  }
}

void list_copies(const QueueOf<ConcatDescriptor>& queue, CopyList& copies) {
  Place target = output_place(queue);
  for (size_t input = 0; input < queue.inputs.size(); ++input) {
    const Shape& shape = queue.inputs[input]->shape();
    copies.add(shape, input_place(queue, input), target);
    target = target.moved(queue.parameters.axis, shape[queue.parameters.axis]);
  }
}

/// Extends the box of the output that is at `box` by `width` along `axis`, backwards if `outwards` is -1. A border that
/// is wider than the box is made in steps, each from all that there is so far.
void add_border(PadMode mode, const Place& box, Shape shape, size_t axis, int64_t width, int64_t outwards,
                CopyList& copies) {
  int64_t filled = shape[axis];
  Place edge = box.moved(axis, outwards < 0 ? 0 : filled - 1);
  edge.strides[axis] *= outwards;
  while (width > 0) {
    Place source = edge;
    shape[axis] = width;
    if (mode == PadMode::Constant) {
      source = {Place::Side::Input, 1, Strides(shape.size(), 0)};
    } else if (mode == PadMode::Edge || filled == 1) {
      source.strides[axis] = 0;
    } else if (mode == PadMode::Wrap) {
      shape[axis] = std::min(width, filled);
      source = edge.moved(axis, 1 - filled);
    } else {
      const int64_t skipped = mode == PadMode::Reflect ? 1 : 0;
      shape[axis] = std::min(width, filled - skipped);
      source = edge.moved(axis, -skipped);
      source.strides[axis] *= -1;
    }
    copies.add(shape, source, edge.moved(axis, 1));
    edge = edge.moved(axis, shape[axis]);
    filled += shape[axis];
    width -= shape[axis];
  }
}

void list_copies(const QueueOf<PadDescriptor>& queue, CopyList& copies) {
  const PadDescriptor& pad = queue.parameters;
  Shape shape = queue.inputs.front()->shape();
  Place box = output_place(queue);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    box = box.moved(axis, pad.before[axis]);
  }
  copies.add(shape, input_place(queue), box);
  for (size_t axis = shape.size(); axis-- > 0;) {
    add_border(pad.mode, box, shape, axis, pad.before[axis], -1, copies);
    add_border(pad.mode, box, shape, axis, pad.after[axis], 1, copies);
    box = box.moved(axis, -pad.before[axis]);
    shape[axis] += pad.before[axis] + pad.after[axis];
  }
}

int64_t first_element(const QueueDescriptor&) {
  return 0;
}

int64_t first_element(const QueueOf<SliceDescriptor>& queue) {
  return first_sliced_element(queue);
}

template <typename QD>
class CopyWorkload final : public BaseWorkload<QD> {
 public:
  explicit CopyWorkload(QD queue) : BaseWorkload<QD>(std::move(queue)), copies_(this->data_) {
    list_copies(this->data_, copies_);
  }

  void execute(IScheduler& scheduler) override { copies_.run(scheduler, this->data_, first_element(this->data_)); }

 private:
  CopyList copies_;
};

template <typename D>
Offer offer_copies(const D& descriptor) {
  return with_gaps(offer_of<CopyWorkload<QueueOf<D>>>("copy", descriptor));
}

/// Whether the elements that are neighbours in the output are apart in the input.
bool moves_innermost_axis(const Shape& input, const PermutationVector& order) {
  const Shape output = order.apply(input);
  const Strides strides = order.apply(dense_strides(input));
  for (size_t axis = output.size(); axis-- > 0;) {
    if (output[axis] > 1) {
      return strides[axis] != 1;
    }
  }
  return false;
}

template <typename T>
BlockFunction on_blocks(void (*transpose)(int64_t, int64_t, Rows<const T>, Rows<T>)) {
  return [transpose](const Block& block) {
    const Rows<const T> source = block.input<T>(0);
    if (source.stride == 1 && block.columns.strides[0] == 1) {
      transpose(block.rows.extent, block.columns.extent, {source.data, block.step(0)}, block.output<T>());
    } else {
      copy_loop(block, sizeof(T));  // A single channel with gaps has no neighbouring elements.
    }
  };
}

}  // namespace

template <>
Answer offer(const Request&, const CopyDescriptor& copy) {
  return offer_copies(copy);
}

template <>
Answer offer(const Request& request, const ReshapeDescriptor& reshape) {
  Offer offer = offer_copies(reshape);
  offer.strided_outputs = request.input().channels() == request.output().channels();
  return offer;
}

template <>
Answer offer(const Request& request, const TransposeDescriptor& transpose) {
  const TensorInfo& input = request.input();
  const size_t size = size_of(input.type);
  if ((size != 1 && size != sizeof(float)) || !moves_innermost_axis(input.shape, transpose.dim_mappings)) {
    return offer_copies(transpose);
  }
  const Kernels& kernels = request.kernels();
  const BlockFunction function =
      size == 1 ? on_blocks(kernels.small_integers.transpose_bytes) : on_blocks(kernels.transpose);
  return with_gaps(offer_of<LoopWorkload<TransposeQueueDescriptor>>("tiles", transpose, function));
}

template <>
Answer offer(const Request&, const SliceDescriptor& slice) {
  return offer_copies(slice);
}

template <>
Answer offer(const Request&, const SplitDescriptor& split) {
  return offer_copies(split);
}

template <>
Answer offer(const Request&, const ConcatDescriptor& concat) {
  return offer_copies(concat);
}

template <>
Answer offer(const Request&, const BroadcastDescriptor& broadcast) {
  return offer_copies(broadcast);
}

template <>
Answer offer(const Request&, const PadDescriptor& pad) {
  return offer_copies(pad);
}

}  // namespace tercel::cpu
