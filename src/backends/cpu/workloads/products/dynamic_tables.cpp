#include "backends/cpu/workloads/products/dynamic_tables.h"

#include <algorithm>
#include <cmath>

#include "backends/cpu/workloads/products/weighted_layer.h"
#include "core/element_types.h"

namespace tercel::cpu {
namespace {

int32_t byte_at(const ITensorHandle& bytes, int64_t index) {
  const uint8_t byte = static_cast<const uint8_t*>(bytes.map())[index];
  return bytes.info().type == DataType::Int8 ? static_cast<int8_t>(byte) : byte;
}

int32_t middle_of(DataType bytes) {
  return bytes == DataType::UInt8 ? 128 : 0;
}

}  // namespace

std::vector<int32_t> packed_zero_points(const Request& request) {
  if (request.node.optional_input(DynamicArithmetic::kWeightZeroPointsInput) != kNoValue) {
    return {middle_of(request.input(kWeightsInput).type)};
  }
  const auto* product = request.node.as<DynamicMatMulDescriptor>();
  return (product != nullptr ? product->dynamic : request.node.as<DynamicConvolutionDescriptor>()->dynamic)
      .weight_zero_points;
}

DynamicTables::DynamicTables(const QueueDescriptor& queue, const Kernels& kernels, const Epilogue& epilogue,
                             int64_t lanes, int64_t matrices, int32_t packed_middle)
    : queue_(queue),
      kernels_(kernels),
      epilogue_(epilogue),
      channels_(queue.outputs.front()->info().channels()),
      matrices_(matrices),
      packed_middle_(packed_middle),
      offsets_(matrices * channels_ + lanes) {
  if (queue.optional_input(DynamicArithmetic::kWeightZeroPointsInput) != nullptr) {
    row_factors_.resize(channels_ + lanes);
  }
  if (queue.optional_input(DynamicArithmetic::kScaleInput) != nullptr) {
    steps_.resize(channels_ + lanes);
    bias_.resize(channels_ + lanes, -0.0F);  // Adding this changes no number, where 0 would change -0.
  }
}

IntegerEpilogue DynamicTables::update(FlippedInput& input, const int64_t* column_sums) {
  input.set_zero_point(byte_at(*queue_.inputs[DynamicArithmetic::kZeroPointInput], 0));
  update_offsets(input.zero_point, column_sums);
  IntegerEpilogue epilogue{.offsets = offsets_.data(), .output = write_bytes(*queue_.outputs.front())};
  if (!steps_.empty()) {
    rest_ = epilogue_of<float>(queue_, epilogue_, kernels_);
    update_scales();
    epilogue.multipliers = steps_.data();
    epilogue.bias = bias_.data();
  }
  return epilogue;
}

void DynamicTables::update_offsets(int64_t zero_point, const int64_t* column_sums) {
  if (column_sums == nullptr) {
    std::ranges::fill(offsets_, 0);
    zero_point = 0;
  } else {
    std::transform(column_sums, column_sums + matrices_ * channels_, offsets_.begin(),
                   [=](int64_t sum) { return static_cast<int32_t>(-zero_point * sum); });
  }
  const ITensorHandle* zero_points = queue_.optional_input(DynamicArithmetic::kWeightZeroPointsInput);
  if (zero_points == nullptr) {
    return;
  }
  // The packed sums have had only the stand-in zero point taken off each of their terms.
  const int64_t terms = queue_.inputs[kWeightsInput]->info().elements() / (matrices_ * channels_);
  const int64_t step = zero_points->info().elements() == 1 ? 0 : 1;
  for (int64_t channel = 0; channel < channels_; ++channel) {
    const int32_t shift = middle_of(zero_points->info().type) - byte_at(*zero_points, channel * step);
    row_factors_[channel] = shift - packed_middle_;
    for (int64_t column = channel; column < matrices_ * channels_; column += channels_) {
      offsets_[column] = static_cast<int32_t>(offsets_[column] - zero_point * terms * shift);
    }
  }
}

void DynamicTables::update_scales() {
  const ITensorHandle& scales = *queue_.inputs[DynamicArithmetic::kScaleInput];
  const float* scale = read_rows(&scales).data;
  const float* given = read_rows(queue_.optional_input(DynamicArithmetic::kInputScaleInput)).data;
  const float input_scale = given != nullptr ? *given : 1;
  if (scales.info().elements() == 1) {
    std::fill_n(steps_.begin(), channels_, input_scale * *scale);
  } else {
    std::transform(scale, scale + channels_, steps_.begin(), [=](float each) { return input_scale * each; });
  }
  if (rest_.bias != nullptr) {
    std::copy_n(rest_.bias, channels_, bias_.begin());
  }
  const float* floored = read_rows(queue_.optional_input(DynamicArithmetic::kFlooredBiasInput)).data;
  for (int64_t channel = 0; floored != nullptr && channel < channels_; ++channel) {
    const int64_t steps = convert<int32_t>(std::floor(floored[channel] / steps_[channel]));
    for (int64_t column = channel; column < matrices_ * channels_; column += channels_) {
      offsets_[column] = static_cast<int32_t>(offsets_[column] + steps);
    }
  }
}

void DynamicTables::finish(int64_t rows, int64_t columns, const FloatEpilogue<float>& part) const {
  if (part.residual.data != nullptr || epilogue_.activation.operation != UnaryOperation::Identity) {
    kernels_.floats.apply_epilogue(rows, columns, part.output, part);
  }
}

}  // namespace tercel::cpu
