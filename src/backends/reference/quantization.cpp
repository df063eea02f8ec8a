#include <algorithm>
#include <cmath>

#include "backends/reference/operations.h"
#include "core/element_types.h"
#include "graph/axes.h"
#include "graph/requantize.h"

namespace tercel::reference {
namespace {

/// Calls `visit(index, scale, zero point)` for each element.
template <typename Visit>
void for_each_element(const Quantization& quantization, const TensorInfo& info, Visit&& visit) {
  const AroundAxis around =
      quantization.is_per_tensor() ? AroundAxis{1, 1, info.elements()} : around_axis(info.shape, quantization.axis);
  for (int64_t run = 0; run < around.outer * around.extent; ++run) {
    const auto channel = static_cast<size_t>(run % around.extent);
    for (int64_t index = run * around.inner; index < (run + 1) * around.inner; ++index) {
      visit(index, quantization.scales[channel], quantization.zero_points[channel]);
    }
  }
}

template <typename Function>
void visit_integer_type(DataType type, Function&& function) {
  visit_type(type, [&]<typename T>(T element) {
    if constexpr (is_integer(kDataTypeOf<T>)) {
      function(element);
    }
  });
}

}  // namespace

void compute(const QuantizeQueueDescriptor& queue) {
  const auto* x = queue.inputs[0]->data<float>();
  visit_integer_type(queue.parameters.type, [&]<typename T>(T) {
    T* y = queue.outputs[0]->mutable_data<T>();
    for_each_element(queue.parameters.quantization, queue.inputs[0]->info(),
                     [&](int64_t index, float scale, int32_t zero_point) {
                       const float steps = std::nearbyint(x[index] / scale);
                       y[index] = convert<T>((std::isnan(steps) ? 0.0 : steps) + zero_point);
                     });
  });
}

void compute(const DequantizeQueueDescriptor& queue) {
  auto* y = queue.outputs[0]->mutable_data<float>();
  visit_integer_type(queue.inputs[0]->info().type, [&]<typename T>(T) {
    const T* x = queue.inputs[0]->data<T>();
    for_each_element(queue.parameters.quantization, queue.inputs[0]->info(),
                     [&](int64_t index, float scale, int32_t zero_point) {
                       y[index] = static_cast<float>(static_cast<double>(x[index]) - zero_point) * scale;
                     });
  });
}

void compute(const LookupQueueDescriptor& queue) {
  const auto* x = static_cast<const std::byte*>(queue.inputs[0]->map());
  const auto* table = static_cast<const std::byte*>(queue.inputs[1]->map());
  auto* y = static_cast<std::byte*>(queue.outputs[0]->map_for_writing());
  const bool wide = size_of(queue.inputs[0]->info().type) == 2;
  const size_t entry_size = size_of(queue.outputs[0]->info().type);
  const auto count = static_cast<size_t>(queue.outputs[0]->info().elements());
  for (size_t index = 0; index < count; ++index) {
    const size_t bits = wide ? reinterpret_cast<const uint16_t*>(x)[index] : static_cast<uint8_t>(x[index]);
    std::copy_n(table + bits * entry_size, entry_size, y + index * entry_size);
  }
}

}  // namespace tercel::reference
