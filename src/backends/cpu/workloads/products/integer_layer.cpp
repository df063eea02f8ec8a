#include "backends/cpu/workloads/products/integer_layer.h"

#include "backends/cpu/workloads/integer_kernels.h"
#include "graph/definitions/requantize.h"

namespace tercel::cpu {

FlippedInput::FlippedInput(DataType type, int32_t input_zero_point, int64_t padding_values, bool signed_bytes)
    : padding(padding_values * size_of(type)), value_bytes_(size_of(type)) {
  if (type == (signed_bytes ? DataType::UInt8 : DataType::Int8)) {
    flip = 0x8080;
    shift_ = signed_bytes ? -0x80 : 0x80;
  } else if (type == DataType::UInt16) {
    flip = 0x8000;
    shift_ = -0x8000;
  }
  set_zero_point(input_zero_point);
}

void FlippedInput::set_zero_point(int32_t input_zero_point) {
  zero_point = input_zero_point + shift_;
  std::ranges::fill(padding, static_cast<uint8_t>(input_zero_point));
  for (size_t byte = 1; value_bytes_ > 1 && byte < padding.size(); byte += 2) {
    padding[byte] = static_cast<uint8_t>(input_zero_point >> 8);
  }
}

RequantizationTables::RequantizationTables(const IntegerArithmetic& arithmetic, int64_t lanes, int64_t channels,
                                           int64_t matrices, bool are_constant)
    : channels_(channels),
      matrices_(matrices),
      are_constant_(are_constant),
      range_(output_range_of(arithmetic)),
      offsets_(matrices * channels + lanes) {
  if (arithmetic.multipliers.empty()) {
    range_ = {};
    return;
  }
  multipliers_.resize(channels + lanes);
  for (int64_t channel = 0; channel < channels; ++channel) {
    multipliers_[channel] = narrow_multiplier(for_channel(arithmetic.multipliers, channel));
  }
}

IntegerEpilogue RequantizationTables::update(const QueueDescriptor& queue, const int64_t* column_sums,
                                             int32_t zero_point) {
  if (!std::exchange(has_offsets_, are_constant_)) {
    find_offsets(queue.optional_input(Epilogue::kBiasInput), column_sums, zero_point);
  }
  return {offsets_.data(), multipliers_.empty() ? nullptr : multipliers_.data(), range_,
          write_bytes(*queue.outputs.front())};
}

void RequantizationTables::find_offsets(const ITensorHandle* bias, const int64_t* column_sums, int32_t zero_point) {
  for (int64_t matrix = 0; matrix < matrices_; ++matrix) {
    int32_t* offsets = &offsets_[matrix * channels_];
    if (bias != nullptr) {
      std::copy_n(bias->data<int32_t>(), channels_, offsets);
    } else {
      std::fill_n(offsets, channels_, 0);
    }
  }
  const int64_t sums = column_sums != nullptr ? matrices_ * channels_ : 0;
  for (int64_t column = 0; column < sums; ++column) {
    offsets_[column] = static_cast<int32_t>(offsets_[column] - zero_point * column_sums[column]);
  }
}

}  // namespace tercel::cpu
