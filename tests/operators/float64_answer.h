#pragma once

// A second opinion on the reference backend, which supplies every other backend's expected values.
//
// A float32 case is run again in float64, which shows overflow, cancellation and drift in the reference's float32 code.
// A quantized case is run as the float64 operation on the reals that its integers stand for, which shares none of the
// integer code: zero points, multipliers, rounding and clamping. The operations' definitions themselves are checked by
// hand calculations, in reference_*_test.cpp.

#include <optional>
#include <string>
#include <vector>

#include "operators/operator_cases.h"

namespace tercel::operator_tests {

/// Describes the first of `outputs` that is too far from the float64 answer, or is empty if none is. Nothing comes back
/// if the case has no float64 form, as one on plain integers has not.
std::optional<std::string> difference_from_float64(const OperatorCase& test, const std::vector<Tensor>& outputs);

}  // namespace tercel::operator_tests
