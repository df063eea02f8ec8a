#include <algorithm>
#include <cmath>

#include "backends/reference/integer_arithmetic.h"
#include "backends/reference/operations.h"
#include "backends/reference/scalar_math.h"
#include "backends/reference/working_type.h"
#include "core/element_types.h"
#include "graph/axes.h"
#include "graph/definitions/requantize.h"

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

MeteredVector<int64_t> centred(const ITensorHandle& integers, std::span<const int32_t> zero_points, int64_t run) {
  MeteredVector<int64_t> values(integers.info().elements());
  convert_elements(integers.info().type, integers.map(), DataType::Int64, values.data(), std::ssize(values));
  for (auto value = values.begin(); value != values.end();) {
    for (const int32_t zero_point : zero_points) {
      value = std::transform(value, value + run, value, [&](int64_t integer) { return integer - zero_point; });
    }
  }
  return values;
}

void finish_layer(std::span<const int64_t> sums, const IntegerArithmetic& arithmetic, const QueueDescriptor& queue) {
  const DataType type = queue.inputs[0]->info().type;
  const int64_t channels = queue.outputs[0]->shape().back();
  std::vector<int64_t> biases(channels);
  if (const ITensorHandle* bias = queue.optional_input(Epilogue::kBiasInput)) {
    convert_elements(bias->info().type, bias->map(), DataType::Int64, biases.data(), channels);
  }
  std::vector<Requantizer> requantizers;
  requantizers.reserve(arithmetic.multipliers.size());
  for (const double multiplier : arithmetic.multipliers) {
    requantizers.emplace_back(multiplier, type);
  }

  Output<int64_t> y(*queue.outputs[0]);
  for (int64_t first = 0; first < std::ssize(sums); first += channels) {
    for (int64_t channel = 0; channel < channels; ++channel) {
      const uint64_t total = widen(sums[first + channel]) + widen(biases[channel]);
      // An 8-bit layer accumulates in int32, which wraps.
      const int64_t sum = size_of(type) == 1 ? static_cast<int32_t>(total) : static_cast<int64_t>(total);
      y[first + channel] = requantizers.empty() ? sum : for_channel(requantizers, channel)(sum, arithmetic);
    }
  }
}

template <>
void compute(const QueueDescriptorWithParameters<QuantizeDescriptor>& queue) {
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

template <>
void compute(const QueueDescriptorWithParameters<DequantizeDescriptor>& queue) {
  auto* y = queue.outputs[0]->mutable_data<float>();
  visit_integer_type(queue.inputs[0]->info().type, [&]<typename T>(T) {
    const T* x = queue.inputs[0]->data<T>();
    for_each_element(queue.parameters.quantization, queue.inputs[0]->info(),
                     [&](int64_t index, float scale, int32_t zero_point) {
                       y[index] = static_cast<float>(static_cast<double>(x[index]) - zero_point) * scale;
                     });
  });
}

template <>
void compute(const QueueDescriptorWithParameters<LookupDescriptor>& queue) {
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
