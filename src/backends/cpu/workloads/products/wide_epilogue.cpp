#include "backends/cpu/workloads/products/wide_epilogue.h"

#include "backends/cpu/workloads/integer_kernels.h"
#include "backends/cpu/workloads/partial_workloads.h"

namespace tercel::cpu {

WideEpilogue::WideEpilogue(const Kernels& kernels, const IntegerArithmetic& arithmetic, int64_t channels,
                           int64_t matrices)
    : kernels_(kernels.typed), arithmetic_(arithmetic), channels_(channels), offsets_(matrices * channels) {
  for (int64_t channel = 0; channel < channels; ++channel) {
    const double multiplier = for_channel(arithmetic.multipliers, channel);
    const auto [mantissa, shift] = wide_multiplier(multiplier);
    requantizers_.emplace_back(multiplier, DataType::Int16);
    mantissas_.push_back(mantissa);
    shifts_.push_back(shift);
    has_short_shifts_ = has_short_shifts_ && shift <= kLongestVectorShift;
  }
}

void WideEpilogue::update(const QueueDescriptor& queue, const int64_t* column_sums, int64_t zero_point) {
  const ITensorHandle* bias_input = queue.optional_input(Epilogue::kBiasInput);
  const int64_t* bias = bias_input != nullptr ? bias_input->data<int64_t>() : nullptr;
  for (int64_t first = 0; first < std::ssize(offsets_); first += channels_) {
    for (int64_t channel = 0; channel < channels_; ++channel) {
      const int64_t correction = column_sums != nullptr ? zero_point * column_sums[first + channel] : 0;
      offsets_[first + channel] =
          static_cast<int64_t>(static_cast<uint64_t>(bias != nullptr ? bias[channel] : 0) - correction);
    }
  }
}

template <typename Sum>
void WideEpilogue::apply(int64_t rows, int64_t columns, Rows<const Sum> sums, int64_t matrix, int64_t channel,
                         Rows<uint8_t> output) const {
  const WideRequantizeKernel kernel =
      sizeof(Sum) == sizeof(int32_t) ? kernels_.int32.requantize : kernels_.int64.requantize;
  const int64_t* offsets = &offsets_[matrix * channels_ + channel];
  const Rows<uint16_t> values = rows_from(rows_as<uint16_t>(output), 0, channel);
  if (has_short_shifts_ && kernel({rows,
                                   columns,
                                   {sums.data, sums.stride},
                                   offsets,
                                   &mantissas_[channel],
                                   &shifts_[channel],
                                   output_range_of(arithmetic_),
                                   values})) {
    return;
  }
  for (int64_t row = 0; row < rows; ++row) {
    const Sum* from = rows_from(sums, row).data;
    uint16_t* to = rows_from(values, row).data;
    for (int64_t column = 0; column < columns; ++column) {
      const auto sum = static_cast<int64_t>(static_cast<uint64_t>(offsets[column]) + from[column]);
      to[column] = static_cast<uint16_t>(requantizers_[channel + column](sum, arithmetic_));
    }
  }
}

template void WideEpilogue::apply(int64_t, int64_t, Rows<const int32_t>, int64_t, int64_t, Rows<uint8_t>) const;
template void WideEpilogue::apply(int64_t, int64_t, Rows<const int64_t>, int64_t, int64_t, Rows<uint8_t>) const;

}  // namespace tercel::cpu
