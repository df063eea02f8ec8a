#pragma once

// What the offers of the operations are written with.

#include <algorithm>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "backends/cpu/cost_model.h"
#include "backends/cpu/cpu_backend.h"
#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/methods.h"
#include "core/arithmetic.h"
#include "tercel/sdk/graph.h"

namespace tercel::cpu {

/// A node to answer for.
struct Request {
  const Graph& graph;
  const Node& node;
  Method method;  ///< Matters only where there is a choice: the backend refuses an offer of another.
  Target target;
  std::string_view method_text = {};  ///< As the user wrote it, for refusals.

  const TensorInfo& input(size_t index = 0) const { return graph.info(node.inputs[index]); }
  const TensorInfo& output() const { return graph.info(node.outputs.front()); }
  const Kernels& kernels() const { return target.kernels; }

  /// For an operation that has no kernel for the first input's type.
  Refusal refuse_type() const;
};

/// The backend's answer for one operation. Each operation specialises it in its workload's file. One that does not, and
/// that cpu_backend.cpp does not list as having no kernel, fails to link.
template <typename D>
Answer offer(const Request& request, const D& /*descriptor*/);

/// The same for a descriptor with integer arithmetic, which `offer` never sees.
template <typename D>
Answer offer_quantized(const Request& request, const D& /*descriptor*/);

/// An offer to build `Workload(queue descriptor, arguments...)`. The arguments are copied.
template <typename Workload, typename... Arguments>
Offer offer_of(std::string_view method, const typename Workload::Queue::Parameters& parameters,
               const Arguments&... arguments) {
  return {.method = std::string(method),
          .make_workload = [parameters, arguments...](QueueDescriptor handles) -> std::unique_ptr<IWorkload> {
            return std::make_unique<Workload>(make_queue_descriptor(std::move(handles), parameters), arguments...);
          }};
}

template <typename Workload, typename... Arguments>
Offer offer_of(Method method, const typename Workload::Queue::Parameters& parameters, const Arguments&... arguments) {
  return offer_of<Workload>(name_of(method), parameters, arguments...);
}

/// Lets the outputs and `inputs` be strided: their row stride may be larger than their rows.
inline Offer with_row_strides(Offer offer, InputSet inputs = InputSet::all()) {
  offer.strided_inputs = inputs;
  offer.strided_outputs = true;
  return offer;
}

/// Null rows for an absent input.
template <typename T = float>
Rows<const T> read_rows(const ITensorHandle* handle) {
  return handle != nullptr ? Rows<const T>{static_cast<const T*>(handle->map()), handle->row_stride()}
                           : Rows<const T>{};
}

template <typename T = float>
Rows<T> write_rows(ITensorHandle* handle) {
  return {static_cast<T*>(handle->map_for_writing()), handle->row_stride()};
}

/// The handle's rows, with a stride in bytes.
inline Rows<const uint8_t> read_bytes(const ITensorHandle& handle) {
  return {static_cast<const uint8_t*>(handle.map()),
          handle.row_stride() * static_cast<int64_t>(size_of(handle.info().type))};
}

inline Rows<uint8_t> write_bytes(ITensorHandle& handle) {
  return {static_cast<uint8_t*>(handle.map_for_writing()), read_bytes(handle).stride};
}

/// The kernels for float or Half. The set must have them.
template <typename T>
const RealKernels<T>& real_kernels(const Kernels& kernels) {
  if constexpr (std::is_same_v<T, float>) {
    return kernels.floats;
  } else {
    return *kernels.halves;
  }
}

inline bool computes_in(const Kernels& kernels, DataType type) {
  return type == DataType::Float32 || (type == DataType::Float16 && kernels.halves != nullptr);
}

/// Returns `function<T>()`, for a type that some set `computes_in`.
template <typename Function>
auto visit_real(DataType type, const Function& function) {
  if constexpr (kSomeSetHasHalves) {
    if (type == DataType::Float16) {
      return function.template operator()<Half>();
    }
  }
  return function.template operator()<float>();
}

/// The rows from this position on. Absent rows stay absent.
template <typename T>
Rows<T> rows_from(Rows<T> rows, int64_t row, int64_t column = 0) {
  return {rows.data != nullptr ? rows.data + row * rows.stride + column : nullptr, rows.stride};
}

/// Scratch of one size for each thread, on cache lines of its own.
class ThreadScratch {
 public:
  explicit ThreadScratch(int64_t bytes) : bytes_(round_up(bytes, 64)) {}

  /// Where there are fewer `tasks` than threads, each task can have the scratch of its own number.
  size_t total_bytes(const Target& target, int64_t tasks = INT64_MAX) const {
    return static_cast<size_t>(checked_mul(bytes_, std::min<int64_t>(target.threads, tasks)));
  }

  template <typename T>
  T* of(const QueueDescriptor& queue, int thread) const {
    return reinterpret_cast<T*>(static_cast<std::byte*>(queue.scratch->map_for_writing()) + thread * bytes_);
  }

 private:
  int64_t bytes_;
};

inline int64_t items_per_task(int64_t elements_per_item) {
  return std::max<int64_t>(cost::kElementsPerTask / std::max<int64_t>(elements_per_item, 1), 1);
}

/// Shares out `count` items by calling `work(first, end, thread)`.
template <typename Work>
void for_each_range(IScheduler& scheduler, int64_t count, int64_t elements_per_item, const Work& work) {
  const int64_t tasks = cost::tasks_for(count, elements_per_item, scheduler.threads());
  // The first `longer` tasks have one item more.
  const int64_t step = tasks > 0 ? count / tasks : 0;
  scheduler.parallel_for(tasks, [&work, step, longer = count - step * tasks](int64_t task, int thread) {
    const int64_t first = task * step + std::min(task, longer);
    work(first, first + step + (task < longer ? 1 : 0), thread);
  });
}

}  // namespace tercel::cpu
