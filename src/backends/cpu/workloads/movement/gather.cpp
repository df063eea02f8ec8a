// Gather, GatherElements and GatherND, and ScatterElements and ScatterND, which use the same addressing in reverse.
//
// All of them move slices: runs of contiguous elements. For example, Gather on axis 1 of [2,10,8] with 3 indices is 2
// lines of 3 slices of 8 elements. Each operation only says which slice of the data belongs at each place in a line.

#include <cstring>

#include "backends/cpu/workloads/convolution/window_reader.h"
#include "backends/cpu/workloads/copy_bytes.h"
#include "backends/cpu/workloads/elementwise/strips.h"
#include "backends/cpu/workloads/offers.h"
#include "core/errors.h"
#include "graph/axes.h"
#include "graph/definitions/indices.h"

namespace tercel::cpu {
namespace {

[[noreturn, gnu::noinline]] void refuse_index(int64_t index, int64_t extent, size_t axis) {
  invalid("{}", index_out_of_range(index, axis, extent));
}

int64_t checked_index(int64_t index, int64_t extent, size_t axis) {
  const int64_t position = index + (index >> 63 & extent);
  if (static_cast<uint64_t>(position) >= static_cast<uint64_t>(extent)) [[unlikely]] {
    refuse_index(index, extent, axis);
  }
  return position;
}

/// A gather's output (or a scatter's updates) as lines of `width` slices, each of `slice` contiguous elements.
struct SliceLayout {
  int64_t width;
  int64_t slice;
};

/// `finder(line)` returns a function that maps a position in that line to the index of a slice of the input.
template <typename Finder>
void gather_slices(IScheduler& scheduler, const QueueDescriptor& queue, SliceLayout layout, const Finder& finder) {
  const TensorInfo& info = queue.outputs.front()->info();
  const auto* input = static_cast<const std::byte*>(queue.inputs.front()->map());
  auto* output = static_cast<std::byte*>(queue.outputs.front()->map_for_writing());
  const int64_t bytes = layout.slice * static_cast<int64_t>(size_of(info.type));
  for_each_range(scheduler, info.elements() / layout.slice, layout.slice, [&](int64_t first, int64_t end, int) {
    for_each_run(first, end - first, layout.width, [&](const PixelRun& run) {
      const auto find = finder(run.line);
      std::byte* target = output + (first + run.position) * bytes;
      // Everything is captured by value, since a store of bytes could change whatever is read through a pointer.
      with_known_size(bytes, [=, first_x = run.x, count = run.count](auto size) {
#pragma GCC unroll 4
        for (int64_t x = 0; x < count; ++x) {
          std::memcpy(target + x * size, input + find(first_x + x) * size, size);
        }
      });
    });
  });
}

/// In order, on one thread, since indices may repeat. Without an `update`, the updates replace what is there.
template <typename Finder>
void scatter_slices(const QueueDescriptor& queue, StripKernel update, SliceLayout layout, const Finder& finder) {
  const TensorInfo& info = queue.inputs[2]->info();
  const auto* updates = static_cast<const std::byte*>(queue.inputs[2]->map());
  auto* output = static_cast<std::byte*>(queue.outputs.front()->map_for_writing());
  const int64_t bytes = layout.slice * static_cast<int64_t>(size_of(info.type));
  const int64_t lines = info.elements() / (layout.width * layout.slice);
  for (int64_t line = 0; line < lines; ++line) {
    const auto find = finder(line);
    if (update != nullptr) {
      for (int64_t x = 0; x < layout.width; ++x) {
        std::byte* target = output + find(x) * bytes;
        update(layout.slice, target, updates + x * bytes, target, nullptr);
      }
    } else {
      with_known_size(bytes, [=, width = layout.width](auto size) {
        for (int64_t x = 0; x < width; ++x) {
          copy_bytes(output + find(x) * size, updates + x * size, size);
        }
      });
    }
    updates += layout.width * bytes;
  }
}

// Each overload works out its operation's addressing, and calls `move(layout, finder)`.

template <typename Move>
void address_slices(const GatherDescriptor& gather, const Shape& shape, const Shape& index_shape,
                    const int64_t* indices, const Move& move) {
  const size_t axis = gather.axis;
  const AroundAxis input = around_axis(shape, axis);
  const int64_t lines_per_batch = extent_product(shape, gather.batch_dims, axis);
  const int64_t width = extent_product(index_shape, gather.batch_dims, index_shape.size());
  move(SliceLayout{width, input.inner}, [&](int64_t line) {
    return [=, picked = indices + line / lines_per_batch * width](int64_t x) {
      return line * input.extent + checked_index(picked[x], input.extent, axis);
    };
  });
}

template <typename Move>
void address_slices(const GatherElementsDescriptor& gather, const Shape& shape, const Shape& index_shape,
                    const int64_t* indices, const Move& move) {
  const size_t axis = gather.axis;
  Strides strides = dense_strides(shape);
  const int64_t picked_stride = std::exchange(strides[axis], 0);
  const int64_t width = index_shape.back();
  move(SliceLayout{width, 1}, [&](int64_t line) {
    const int64_t* picked = indices + line * width;
    int64_t start = 0;
    for (size_t outer = shape.size() - 1; outer-- > 0; line /= index_shape[outer]) {
      start += line % index_shape[outer] * strides[outer];
    }
    return [=, step = strides.back(), extent = shape[axis]](int64_t x) {
      return start + x * step + checked_index(picked[x], extent, axis) * picked_stride;
    };
  });
}

template <typename Move>
void address_slices(const GatherNdDescriptor& gather, const Shape& shape, const Shape& index_shape,
                    const int64_t* indices, const Move& move) {
  const size_t first_axis = gather.batch_dims;
  const int64_t depth = index_shape.back();
  const int64_t width = extent_product(index_shape, first_axis, index_shape.size() - 1);
  move(SliceLayout{width, extent_product(shape, first_axis + depth, shape.size())}, [&](int64_t line) {
    return [&, line](int64_t x) {
      const int64_t* picked = indices + (line * width + x) * depth;
      int64_t slice = line;
      for (size_t axis = first_axis; axis < first_axis + depth; ++axis) {
        slice = slice * shape[axis] + checked_index(*picked++, shape[axis], axis);
      }
      return slice;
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
    address_slices(queue.parameters, queue.inputs[0]->shape(), indices.shape(), indices.data<int64_t>(),
                   [&](SliceLayout layout, const auto& finder) { gather_slices(scheduler, queue, layout, finder); });
  }
};

template <typename D>
Offer offer_gather(const D& descriptor) {
  return offer_of<GatherWorkload<QueueOf<D>>>("copy", descriptor);
}

template <typename QD, typename Gather>
class ScatterWorkload final : public BaseWorkload<QD> {
 public:
  ScatterWorkload(QD queue, const Gather& inverse, StripKernel update)
      : BaseWorkload<QD>(std::move(queue)), inverse_(inverse), update_(update) {}

  void execute(IScheduler& /*scheduler*/) override {
    const QD& queue = this->data_;
    const TensorInfo& info = queue.inputs[0]->info();
    std::memcpy(queue.outputs.front()->map_for_writing(), queue.inputs[0]->map(), info.elements() * size_of(info.type));
    if (const ITensorHandle& indices = *queue.inputs[1]; queue.inputs[2]->info().elements() > 0) {
      address_slices(inverse_, info.shape, indices.shape(), indices.data<int64_t>(),
                     [&](SliceLayout layout, const auto& finder) { scatter_slices(queue, update_, layout, finder); });
    }
  }

 private:
  Gather inverse_;
  StripKernel update_;
};

/// Null for Replace.
StripKernel update_of(const TypedKernels& kernels, ScatterOperation operation) {
  using enum ScatterOperation;
  return operation == Add   ? kernels.add
         : operation == Mul ? kernels.mul
         : operation == Max ? kernels.max
         : operation == Min ? kernels.min
                            : nullptr;
}

template <typename D, typename Gather>
Answer offer_scatter(const Request& request, const D& scatter, const Gather& inverse) {
  const DataType type = request.input().type;
  const StripKernel update =
      type == DataType::Bool ? nullptr : update_of(typed_kernels(request.kernels(), type), scatter.operation);
  if (update == nullptr && scatter.operation != ScatterOperation::Replace) {
    return request.refuse_type();
  }
  return offer_of<ScatterWorkload<QueueOf<D>, Gather>>("slices", scatter, inverse, update);
}

}  // namespace

template <>
Answer offer(const Request&, const GatherDescriptor& gather) {
  return offer_gather(gather);
}

template <>
Answer offer(const Request&, const GatherElementsDescriptor& gather) {
  return offer_gather(gather);
}

template <>
Answer offer(const Request&, const GatherNdDescriptor& gather) {
  return offer_gather(gather);
}

template <>
Answer offer(const Request& request, const ScatterElementsDescriptor& scatter) {
  return offer_scatter(request, scatter, GatherElementsDescriptor{.axis = scatter.axis});
}

template <>
Answer offer(const Request& request, const ScatterNdDescriptor& scatter) {
  return offer_scatter(request, scatter, GatherNdDescriptor{});
}

}  // namespace tercel::cpu
