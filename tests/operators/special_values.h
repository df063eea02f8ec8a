#pragma once

// Puts one NaN, infinity, zero, huge or tiny value into an operator case. Whatever the method, outputs that do not
// depend on that element must stay as they were, and the others must be finite where the definition is.

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "operators/operator_cases.h"

namespace tercel::operator_tests {

class PlantedCase {
 public:
  /// `before` is the case's right answer. Nothing comes back if it has no float32 data to plant in.
  static std::optional<PlantedCase> make(const OperatorCase& test, const std::vector<Tensor>& before, uint32_t seed);

  const OperatorCase& test() const { return test_; }

  /// Describes the first wrong output, or is empty if there is none.
  std::string fault_in(const std::vector<Tensor>& outputs) const;

 private:
  bool is_right(float actual, float expected, float before) const;
  bool is_in_planted_signal(int64_t element) const;  ///< For an Fft.
  bool is_right_in_signal(std::span<const float> actual, std::span<const float> expected, size_t at) const;

  OperatorCase test_;
  std::vector<Tensor> before_;
  std::vector<Tensor> expected_;
  int64_t element_ = 0;
  float value_ = 0;
  bool may_skip_nan_ = false;
};

}  // namespace tercel::operator_tests
