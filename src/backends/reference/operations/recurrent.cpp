#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>
#include <vector>

#include "backends/reference/composites.h"
#include "backends/reference/operations.h"
#include "core/aligned_memory.h"
#include "core/cancellation.h"
#include "core/element_types.h"
#include "graph/definitions/dynamic_range.h"
#include "graph/definitions/requantize.h"
#include "graph/definitions/sequence_steps.h"

namespace tercel::reference {
namespace {

// Every float type is computed in double, so the state is rounded only when it is written to an output.
using Reals = MeteredVector<double>;

/// Empty if the input is absent.
Reals reals_of(const QueueDescriptor& queue, size_t input) {
  const ITensorHandle* handle = queue.optional_input(input);
  Reals values(handle == nullptr ? 0 : handle->info().elements());
  if (!values.empty()) {
    convert_elements(handle->info().type, handle->map(), DataType::Float64, values.data(), std::ssize(values));
  }
  return values;
}

Reals matrix_of(const QueueDescriptor& queue, size_t input, const std::optional<WeightCompression>& compression,
                size_t scales_input) {
  if (!compression || queue.optional_input(input) == nullptr) {
    return reals_of(queue, input);
  }
  std::vector operands{queue.inputs[input], queue.optional_input(scales_input), queue.optional_input(scales_input + 1)};
  std::erase(operands, nullptr);
  const SharedHandle widened =
      evaluate_into_new_tensors(DecompressDescriptor{.compression = *compression}, operands)[0];
  return reals_of({{widened.get()}, {}}, 0);
}

Reals weights_of(const QueueDescriptor& queue, const Recurrence& recurrence) {
  return matrix_of(queue, Recurrence::kWeightsInput, recurrence.compression, Recurrence::kBlockScalesInput);
}

void store_reals(const Reals& values, ITensorHandle& output) {
  if (!values.empty()) {
    convert_elements(DataType::Float64, values.data(), output.info().type, output.map_for_writing(),
                     std::ssize(values));
  }
}

double row_times(const Reals& matrix, size_t row, std::span<const double> vector) {
  return std::inner_product(vector.begin(), vector.end(), matrix.data() + row * vector.size(), 0.0);
}

double clipped(double x, double bound) {
  return std::clamp(x, -bound, bound);
}

double saturated(double x, const LstmSaturation::Range& range) {
  return std::min<double>(std::max<double>(x, range.low), range.high);
}

/// Calls `advance(sequence, x, hidden)` for each step of each sequence, and stores the hidden states.
template <typename Advance>
void run_recurrence(const Recurrence& recurrence, const QueueDescriptor& queue, Advance&& advance) {
  const SequenceSteps steps(recurrence, queue);
  const int64_t sequences = queue.inputs[0]->shape()[1];
  const int64_t x_width = queue.inputs[0]->info().channels();
  const int64_t width = queue.outputs[0]->info().channels();
  const Reals x = reals_of(queue, 0);
  Reals states = reals_of(queue, Recurrence::kHiddenInput);
  Reals y(queue.outputs[0]->info().elements());
  for (int64_t sequence = 0; sequence < sequences; ++sequence) {
    const std::span hidden(states.data() + sequence * width, width);
    for (int64_t step = 0; step < steps.length(sequence); ++step) {
      throw_if_cancelled();
      const int64_t row = steps.row(sequence, step);
      advance(sequence, x.data() + row * x_width, hidden);
      std::ranges::copy(hidden, y.data() + row * width);
    }
  }
  store_reals(y, *queue.outputs[0]);
  store_reals(states, *queue.outputs[1]);
}

class LstmCell {
 public:
  explicit LstmCell(const QueueOf<LstmDescriptor>& queue)
      : lstm_(queue.parameters),
        rows_(queue.inputs[0]->info().channels()),
        saturation_(lstm_.saturation.value_or(LstmSaturation())),
        weights_(weights_of(queue, lstm_.recurrence)),
        peepholes_(reals_of(queue, LstmDescriptor::kPeepholesInput)),
        scale_(reals_of(queue, LstmDescriptor::kScaleInput)),
        shift_(reals_of(queue, LstmDescriptor::kShiftInput)),
        projection_(matrix_of(queue, LstmDescriptor::kProjectionInput, lstm_.projection_compression,
                              LstmDescriptor::kProjectionBlockScalesInput)),
        projection_bias_(reals_of(queue, LstmDescriptor::kProjectionBiasInput)),
        weight_scales_(reals_of(queue, LstmDescriptor::kWeightScalesInput)) {}

  void advance(const double* x, std::span<double> hidden, std::span<double> cell) const {
    const size_t candidate_index = lstm_.gates() - 2;
    const Reals products = weight_scales_.empty() ? float_products(hidden) : quantized_products(hidden);
    const Reals first = gate(0, x, products, cell);
    const Reals forget = lstm_.coupled ? first : gate(1, x, products, cell);
    const Reals candidate = gate(candidate_index, x, products, cell);
    for (size_t unit = 0; unit < cell.size(); ++unit) {
      const double input = lstm_.coupled ? 1 - forget[unit] : first[unit];
      cell[unit] = clipped(forget[unit] * cell[unit] + input * candidate[unit], lstm_.cell_clip);
    }
    Reals output = gate(candidate_index + 1, x, products, cell);
    for (size_t unit = 0; unit < cell.size(); ++unit) {
      output[unit] = saturated(output[unit] * apply_unary(lstm_.cell_activation, cell[unit]), saturation_.unprojected);
    }
    for (size_t unit = 0; unit < hidden.size(); ++unit) {
      const double bias = projection_bias_.empty() ? 0 : projection_bias_[unit];
      hidden[unit] = projection_.empty()
                         ? output[unit]
                         : saturated(clipped(row_times(projection_, unit, output) + bias, lstm_.projection_clip),
                                     saturation_.projected);
    }
  }

 private:
  Reals float_products(std::span<const double> hidden) const {
    Reals products(rows_);
    for (size_t row = 0; row < rows_; ++row) {
      products[row] = row_times(weights_, row, hidden);
    }
    return products;
  }

  Reals quantized_products(std::span<const double> hidden) const {
    FloatBounds bounds;
    for (const double value : hidden) {
      bounds.include(static_cast<float>(value));
    }
    const DynamicRange range(bounds);
    Reals steps(hidden.size());
    std::ranges::transform(hidden, steps.begin(),
                           [&](double value) { return range.quantize(static_cast<float>(value)) - range.zero_point; });
    const double total = std::accumulate(steps.begin(), steps.end(), 0.0);
    Reals products(rows_);
    for (size_t row = 0; row < rows_; ++row) {
      const double sum = row_times(weights_, row, steps) - total * for_channel(lstm_.weight_zero_points, row);
      products[row] = sum * range.scale * weight_scales_[row];
    }
    return products;
  }

  Reals gate(size_t index, const double* x, const Reals& products, std::span<const double> cell) const {
    const size_t units = cell.size();
    const size_t candidate_index = lstm_.gates() - 2;
    const LstmSaturation::Range& range = saturation_.sums[index];
    Reals sums(units);
    for (size_t unit = 0; unit < units; ++unit) {
      const size_t row = index * units + unit;
      sums[unit] = saturated(saturated(x[row], range) + products[row], range);
      if (!peepholes_.empty() && index != candidate_index) {
        sums[unit] =
            saturated(sums[unit] + peepholes_[std::min(index, candidate_index) * units + unit] * cell[unit], range);
      }
    }
    if (!scale_.empty()) {
      normalize_gate(sums, index * units);
    }
    const Recurrence& recurrence = lstm_.recurrence;
    for (double& sum : sums) {
      sum = apply_unary(index == candidate_index ? recurrence.candidate_activation : recurrence.gate_activation,
                        clipped(sum, recurrence.clip));
    }
    return sums;
  }

  void normalize_gate(Reals& sums, size_t first) const {
    const auto count = static_cast<double>(sums.size());
    const double mean = std::accumulate(sums.begin(), sums.end(), 0.0) / count;
    for (double& sum : sums) {
      sum -= mean;
    }
    const double deviation = std::sqrt(row_times(sums, 0, sums) / count + lstm_.epsilon);
    for (size_t unit = 0; unit < sums.size(); ++unit) {
      sums[unit] = sums[unit] / deviation * scale_[first + unit] + shift_[first + unit];
    }
  }

  const LstmDescriptor& lstm_;
  size_t rows_;
  LstmSaturation saturation_;
  Reals weights_;
  Reals peepholes_;
  Reals scale_;
  Reals shift_;
  Reals projection_;
  Reals projection_bias_;
  Reals weight_scales_;
};

}  // namespace

template <>
void compute(const QueueDescriptorWithParameters<LstmDescriptor>& queue) {
  const LstmCell lstm(queue);
  const int64_t units = queue.outputs[2]->info().channels();
  Reals cells = reals_of(queue, LstmDescriptor::kCellInput);
  run_recurrence(queue.parameters.recurrence, queue, [&](int64_t sequence, const double* x, std::span<double> hidden) {
    lstm.advance(x, hidden, std::span(cells.data() + sequence * units, units));
  });
  store_reals(cells, *queue.outputs[2]);
}

template <>
void compute(const QueueDescriptorWithParameters<GruDescriptor>& queue) {
  const Recurrence& recurrence = queue.parameters.recurrence;
  const GruForm form = queue.parameters.form;
  const size_t units = queue.outputs[0]->info().channels();
  const size_t candidates = (queue.parameters.gates() - 1) * units;
  const Reals weights = weights_of(queue, recurrence);
  Reals bias = reals_of(queue, GruDescriptor::kBiasInput);
  bias.resize(units);
  run_recurrence(recurrence, queue, [&](int64_t /*sequence*/, const double* x, std::span<double> hidden) {
    Reals gates(candidates);
    for (size_t row = 0; row < candidates; ++row) {
      gates[row] =
          apply_unary(recurrence.gate_activation, clipped(x[row] + row_times(weights, row, hidden), recurrence.clip));
    }
    Reals gated_hidden(hidden.begin(), hidden.end());
    for (size_t unit = 0; unit < units && form == GruForm::ResetState; ++unit) {
      gated_hidden[unit] *= gates[units + unit];
    }
    for (size_t unit = 0; unit < units; ++unit) {
      const double product = row_times(weights, candidates + unit, gated_hidden) + bias[unit];
      const double sum = x[candidates + unit] + (form == GruForm::ResetProduct ? gates[units + unit] : 1) * product;
      const double candidate = apply_unary(recurrence.candidate_activation, clipped(sum, recurrence.clip));
      hidden[unit] = form == GruForm::Ungated ? candidate : gates[unit] * hidden[unit] + (1 - gates[unit]) * candidate;
    }
  });
}

}  // namespace tercel::reference
