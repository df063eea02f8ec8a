#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
#include <vector>

#include "backends/reference/operations.h"
#include "backends/reference/working_type.h"
#include "core/cancellation.h"

namespace tercel::reference {
namespace {

/// The operands of one query. The mask may be null.
template <typename T>
struct QueryOperands {
  const T* query;
  const T* keys;
  const T* values;
  const T* mask;
};

template <typename T>
std::vector<double> attention_weights(const AttentionDescriptor& attention, const QueryOperands<T>& in) {
  std::vector<double> weights(attention.keys);
  for (int64_t key = 0; key < attention.keys; ++key) {
    const T* row = in.keys + key * attention.layouts[1].row_stride;
    const double product =
        std::inner_product(row, row + attention.key_size, in.query, 0.0, std::plus(), std::multiplies<double>());
    // Rounded as separate operations would be, so that a huge mask swallows the score.
    const T mask = in.mask != nullptr ? in.mask[key] : T{0};
    const bool is_filled = attention.greatest_fill && mask <= *attention.greatest_fill;
    weights[key] = is_filled ? mask : static_cast<T>(product * attention.scale) + mask;
  }
  const double peak = std::ranges::max(weights);
  double sum = 0;
  for (double& weight : weights) {
    sum += weight = std::exp(weight - peak);
  }
  for (double& weight : weights) {
    weight = attention.zeroes_nan_weights && std::isnan(sum) ? 0 : weight / sum;
  }
  return weights;
}

template <typename T>
void attend(const AttentionDescriptor& attention, const QueryOperands<T>& in, T* output) {
  const std::vector<double> weights = attention_weights(attention, in);
  for (int64_t column = 0; column < attention.value_size; ++column) {
    double sum = 0;
    for (int64_t key = 0; key < attention.keys; ++key) {
      sum += weights[key] * in.values[key * attention.layouts[2].row_stride + column];
    }
    output[column] = static_cast<T>(sum);
  }
}

}  // namespace

template <>
void compute(const QueueDescriptorWithParameters<AttentionDescriptor>& queue) {
  const AttentionDescriptor& attention = queue.parameters;
  const HeadLayout output_layout = attention.output_layout(attention.value_size);
  visit_float_type(queue.inputs[0]->info().type, [&]<typename T>(T) {
    std::array<std::optional<Input<T>>, 4> inputs;
    for (size_t index = 0; index < inputs.size() && queue.optional_input(index) != nullptr; ++index) {
      inputs[index].emplace(*queue.inputs[index]);
    }
    Output<T> y(*queue.outputs[0]);
    for (int64_t matrix = 0; matrix < attention.batch * attention.heads; ++matrix) {
      const int64_t batch = matrix / attention.heads;
      const int64_t head = matrix % attention.heads;
      const auto row_of = [&](size_t input, int64_t row) {
        return inputs[input] ? inputs[input]->data() + attention.layouts[input].start(batch, head, row) : nullptr;
      };
      for (int64_t query = 0; query < attention.queries; ++query) {
        throw_if_cancelled();
        attend<T>(attention, {row_of(0, query), row_of(1, 0), row_of(2, 0), row_of(3, query)},
                  y.data() + output_layout.start(batch, head, query));
      }
    }
  });
}

}  // namespace tercel::reference
