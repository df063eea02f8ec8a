#include "backends/cpu/workloads/copy_bytes.h"
#include "backends/cpu/workloads/offers.h"
#include "backends/cpu/workloads/window_reader.h"
#include "core/errors.h"
#include "graph/axes.h"

namespace tercel::cpu {
namespace {

int64_t checked_index(int64_t index, int64_t extent, size_t axis) {
  if (index < -extent || index >= extent) {
    invalid("index {} is out of range for axis {}, whose extent is {}", index, axis, extent);
  }
  return index < 0 ? index + extent : index;
}

/// A gather's output is lines of `width` blocks, each of `block` neighbouring elements of the input.
struct Picks {
  int64_t width;
  int64_t block;
};

/// `finder(line)` gives a function from a position in that line to the number of a block of the input.
template <typename Finder>
void copy_picks(IScheduler& scheduler, const QueueDescriptor& queue, Picks picks, const Finder& finder) {
  const TensorInfo& info = queue.outputs.front()->info();
  const auto* input = static_cast<const std::byte*>(queue.inputs.front()->map());
  auto* output = static_cast<std::byte*>(queue.outputs.front()->map_for_writing());
  const int64_t bytes = picks.block * static_cast<int64_t>(size_of(info.type));
  for_each_range(scheduler, info.elements() / picks.block, picks.block, [&](int64_t first, int64_t end, int) {
    for_each_run(first, end - first, picks.width, [&](const PixelRun& run) {
      const auto find = finder(run.line);
      std::byte* target = output + (first + run.position) * bytes;
      for (int64_t x = run.x; x < run.x + run.count; ++x, target += bytes) {
        copy_bytes(target, input + find(x) * bytes, bytes);
      }
    });
  });
}

void gather(IScheduler& scheduler, const GatherQueueDescriptor& queue, const Shape& shape, const Shape& index_shape,
            const int64_t* indices) {
  const size_t axis = queue.parameters.axis;
  const AroundAxis input = around_axis(shape, axis);
  const int64_t lines_per_batch = extent_product(shape, queue.parameters.batch_dims, axis);
  const int64_t width = extent_product(index_shape, queue.parameters.batch_dims, index_shape.size());
  copy_picks(scheduler, queue, {width, input.inner}, [&](int64_t line) {
    return [=, picked = indices + line / lines_per_batch * width](int64_t x) {
      return line * input.extent + checked_index(picked[x], input.extent, axis);
    };
  });
}

void gather(IScheduler& scheduler, const GatherElementsQueueDescriptor& queue, const Shape& shape,
            const Shape& index_shape, const int64_t* indices) {
  const size_t axis = queue.parameters.axis;
  Strides strides = dense_strides(shape);
  const int64_t picked_stride = std::exchange(strides[axis], 0);
  const int64_t width = index_shape.back();
  copy_picks(scheduler, queue, {width, 1}, [&](int64_t line) {
    const int64_t* picked = indices + line * width;
    int64_t start = 0;
    for (size_t outer = shape.size() - 1; outer-- > 0; line /= index_shape[outer]) {
      start += line % index_shape[outer] * strides[outer];
    }
    return [&, picked, start](int64_t x) {
      return start + x * strides.back() + checked_index(picked[x], shape[axis], axis) * picked_stride;
    };
  });
}

void gather(IScheduler& scheduler, const GatherNdQueueDescriptor& queue, const Shape& shape, const Shape& index_shape,
            const int64_t* indices) {
  const size_t first_axis = queue.parameters.batch_dims;
  const int64_t depth = index_shape.back();
  const int64_t width = extent_product(index_shape, first_axis, index_shape.size() - 1);
  copy_picks(scheduler, queue, {width, extent_product(shape, first_axis + depth, shape.size())}, [&](int64_t line) {
    return [&, line](int64_t x) {
      const int64_t* picked = indices + (line * width + x) * depth;
      int64_t block = line;
      for (size_t axis = first_axis; axis < first_axis + depth; ++axis) {
        block = block * shape[axis] + checked_index(*picked++, shape[axis], axis);
      }
      return block;
    };
  });
}

template <typename QD>
class GatherWorkload final : public BaseWorkload<QD> {
 public:
  using BaseWorkload<QD>::BaseWorkload;

  void execute(IScheduler& scheduler) override {
    const QD& queue = this->data_;
    const ITensorHandle& indices = *queue.inputs[1];
    gather(scheduler, queue, queue.inputs[0]->shape(), indices.shape(), indices.data<int64_t>());
  }
};

template <typename D>
Offer offer_gather(const D& descriptor) {
  return offer_of<GatherWorkload<typename D::Queue>>("copy", descriptor);
}

}  // namespace

Answer offer(const Request&, const GatherDescriptor& gather) {
  return offer_gather(gather);
}

Answer offer(const Request&, const GatherElementsDescriptor& gather) {
  return offer_gather(gather);
}

Answer offer(const Request&, const GatherNdDescriptor& gather) {
  return offer_gather(gather);
}

}  // namespace tercel::cpu
