// The float32 cases again, on float16.

#include "operators/operator_cases.h"

namespace tercel::operator_tests {
namespace {

constexpr double kHalfEpsilon = 0x1p-10;

void add_as_halves(CaseList& list, void (*add_cases)(CaseList&), Tolerance tolerance, bool keeps_required) {
  CaseList originals;
  add_cases(originals);
  for (OperatorCase test : originals.cases()) {
    if (test.inputs.front()->type() != DataType::Float32) {
      continue;
    }
    for (std::optional<Tensor>& input : test.inputs) {
      if (input) {
        input = input->cast(DataType::Float16);
      }
    }
    test.tolerance = tolerance;
    test.required = test.required && keeps_required;
    const bool is_for_float32 =
        test.method == "narrow_groups" || test.method == "multiplied_depthwise" || test.method == "filter";
    test.method = is_for_float32 ? "" : test.method;
    list.add(test.label, test.descriptor, {}) = test;
  }
}

}  // namespace

void add_half_layer_cases(CaseList& list) {
  // Sums are near 1, and are rounded after each of up to 256 terms in a row, whose errors add as a random walk.
  constexpr Tolerance kRoundedSum{.absolute = 16 * kHalfEpsilon, .relative = 16 * kHalfEpsilon};
  for (const auto add_cases :
       {add_convolution_cases, add_depthwise_cases, add_transpose_convolution_cases, add_matmul_cases}) {
    add_as_halves(list, add_cases, kRoundedSum, true);
  }
}

void add_half_elementwise_cases(CaseList& list) {
  for (const auto add_cases : {add_unary_cases, add_binary_cases}) {
    add_as_halves(list, add_cases, {.absolute = 1e-6, .relative = kHalfEpsilon}, false);
  }
}

}  // namespace tercel::operator_tests
