#include "operators/special_values.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <random>

#include "core/errors.h"
#include "graph/axes.h"

namespace tercel::operator_tests {
namespace {

constexpr std::array kSpecialValues{kNan, kInfinity, -kInfinity, 0.0F, 1e7F, -1e30F, -3.4e38F, 1e-40F};

// From here on, the order of a float32 sum decides whether it overflows.
constexpr float kNearOverflow = 3e37F;

/// Whether the operand holds numbers to compute with, and not places or scales.
bool takes_any_number(const Descriptor& descriptor, size_t input) {
  const std::string_view name = descriptor.name();
  return input == 0 || descriptor.is<ElementwiseBinaryDescriptor>() || name == "Conv" || name == "ConvTranspose" ||
         name == "MatMul" || name == "Attention" || name == "Normalize" || name == "Lstm" || name == "Gru";
}

/// Whether the definition's own partial results can be larger than its operands and its result, and so overflow.
bool overshoots(const Descriptor& descriptor) {
  const auto* reduce = descriptor.as<ReduceDescriptor>();
  const auto* resize = descriptor.as<ResizeDescriptor>();
  const auto* grid = descriptor.as<GridSampleDescriptor>();
  return (reduce != nullptr && reduce->operation == ReduceOperation::Product) ||
         (resize != nullptr && resize->interpolation == Interpolation::Cubic) ||
         (grid != nullptr && grid->interpolation == Interpolation::Cubic);
}

}  // namespace

std::optional<PlantedCase> PlantedCase::make(const OperatorCase& test, const std::vector<Tensor>& before,
                                             uint32_t seed) {
  std::vector<size_t> candidates;
  for (size_t index = 0; index < test.inputs.size(); ++index) {
    const std::optional<Tensor>& input = test.inputs[index];
    if (input && input->type() == DataType::Float32 && input->byte_size() != 0 &&
        takes_any_number(test.descriptor, index)) {
      candidates.push_back(index);
    }
  }
  if (test.fails || candidates.empty()) {
    return std::nullopt;
  }
  std::mt19937 random(seed);
  const size_t index = candidates[random() % candidates.size()];
  PlantedCase planted;
  planted.test_ = test;
  planted.before_ = before;
  planted.value_ = kSpecialValues[random() % kSpecialValues.size()];
  if (overshoots(test.descriptor) && std::isfinite(planted.value_)) {
    planted.value_ = std::clamp(planted.value_, -1e20F, 1e20F);
  }
  if (test.in_bfloat16) {
    // Exact in either type, since a layer need not round, and short of the infinity that rounding could reach.
    planted.value_ = std::bit_cast<float>(std::bit_cast<uint32_t>(planted.value_) & 0xffff0000U);
  }
  const Tensor input(DataType::Float32, test.inputs[index]->shape());
  const std::span<float> values = input.mutable_values<float>();
  std::ranges::copy(test.inputs[index]->values<float>(), values.begin());
  const size_t element = random() % values.size();
  values[element] = planted.value_;
  planted.element_ = static_cast<int64_t>(element);
  planted.test_.inputs[index] = input;
  planted.test_.label += text(", with {} at element {} of input {}", planted.value_, element, index);
  planted.expected_ = planted.test_.expected_outputs();
  // Padding and hidden keys need not be multiplied at all.
  const auto* attention = test.descriptor.as<AttentionDescriptor>();
  planted.may_skip_nan_ = (test.descriptor.is<ConvolutionDescriptor>() && index == 1) ||
                          (attention != nullptr && (test.inputs.size() > 3 || !attention->window.is_open()));
  return planted;
}

bool PlantedCase::is_right(float actual, float expected, float before) const {
  const auto* attention = test_.descriptor.as<AttentionDescriptor>();
  if (may_skip_nan_ && attention != nullptr && attention->zeroes_nan_weights && expected == 0) {
    return actual == 0 || std::abs(actual - before) <= 1e-5F;
  }
  if (std::isnan(expected)) {
    return std::isnan(actual) || may_skip_nan_;
  }
  if (std::abs(expected) >= kNearOverflow) {
    return expected > 0 ? actual >= kNearOverflow / 2 : actual <= -kNearOverflow / 2;
  }
  const bool is_touched = expected != before && std::isfinite(value_);
  const double slack = is_touched ? 1e-5 * std::max({1.0F, std::abs(value_), std::abs(expected)}) : 0;
  return std::abs(double{actual} - expected) <=
         slack + test_.tolerance.absolute + test_.tolerance.relative * std::abs(expected);
}

bool PlantedCase::is_in_planted_signal(int64_t element) const {
  const auto* fft = test_.descriptor.as<FftDescriptor>();
  if (fft == nullptr) {
    return false;
  }
  const AroundAxis around = around_axis(test_.inputs[0]->shape(), fft->axis);
  const auto signal_of = [&](int64_t at) {
    return std::pair(at / around.inner / around.extent, at % around.inner / 2);
  };
  return signal_of(element) == signal_of(element_);
}

/// The value reaches every point of the transform. Which of a point's parts is NaN or infinite, and what is left where
/// a huge value meets a factor of nearly 0, depend on the order of the butterflies.
bool PlantedCase::is_right_in_signal(std::span<const float> actual, std::span<const float> expected, size_t at) const {
  if (!std::isfinite(value_)) {
    return !std::isfinite(actual[at]) || !std::isfinite(actual[at ^ 1]);
  }
  return std::abs(double{actual[at]} - expected[at]) <= test_.tolerance.absolute * std::max(1.0F, std::abs(value_)) +
                                                            test_.tolerance.relative * std::abs(expected[at]);
}

std::string PlantedCase::fault_in(const std::vector<Tensor>& outputs) const {
  for (size_t output = 0; output < outputs.size(); ++output) {
    if (outputs[output].type() != DataType::Float32) {
      if (std::string fault = difference(outputs[output], expected_[output], test_.tolerance); !fault.empty()) {
        return fault;
      }
      continue;
    }
    const std::span<const float> actual = outputs[output].values<float>();
    const std::span<const float> expected = expected_[output].values<float>();
    const std::span<const float> before = before_[output].values<float>();
    for (size_t at = 0; at < actual.size(); ++at) {
      if (is_in_planted_signal(static_cast<int64_t>(at)) ? !is_right_in_signal(actual, expected, at)
                                                         : !is_right(actual[at], expected[at], before[at])) {
        return text("element {} of output {} is {}, but should be {}", at, output, actual[at], expected[at]);
      }
    }
  }
  return {};
}

}  // namespace tercel::operator_tests
