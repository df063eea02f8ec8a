// Layers whose factors a backend has been allowed to round to bfloat16.

#include "operators/operator_cases.h"

namespace tercel::operator_tests {
namespace {

/// Factors that are not yet rounded, so the answer shows that the layer rounds them, and how.
void add_rounded_cases(CaseList& list) {
  const auto add = [&](Descriptor descriptor, Inputs inputs) {
    list.add("rounds", std::move(descriptor), std::move(inputs), {.absolute = 1e-5, .relative = 1e-5}).in_bfloat16 =
        true;
  };
  const Epilogue silu{{.operation = UnaryOperation::Silu}};
  add(ConvolutionDescriptor{.window = Window(2, {3, 2, 1, 1, 1}), .epilogue = silu},
      {list.random({2, 5, 6, 10}), list.random({37, 3, 3, 10}), list.random({37}), list.random({2, 3, 3, 37})});
  add(ConvolutionDescriptor{.window = Window(2, {3, 2, 1, 1, 1}), .groups = 2},
      {list.random({1, 5, 7, 108}), list.random({62, 3, 3, 54})});
  add(ConvolutionDescriptor{.window = Window(2, {1})}, {list.random({1, 3, 5, 6}), list.random({67, 1, 1, 6})});
  add(MatMulDescriptor{}, {list.random({7, 18}), list.random({18, 70})});
  add(MatMulDescriptor{.transpose_b = true}, {list.random({7, 18}), list.random({70, 18})});
  add(MatMulDescriptor{}, {list.random({101, 8}), list.random({8, 66}), list.random({66})});
  add(MatMulDescriptor{}, {list.random({1, 132}), list.random({132, 260})});
  add(MatMulDescriptor{}, {list.random({2, 3, 4}), list.random({2, 4, 65})});

  // Neither a row nor a panel may see the infinities of the next.
  const Tensor x = list.random({20, 34});
  const Tensor weights = list.random({34, 80});
  x.mutable_values<float>()[34] = weights.mutable_values<float>()[64] = kInfinity;
  add(MatMulDescriptor{}, {x, weights});
}

/// The float32 cases that are likely to reach a bfloat16 kernel. Their factors are rounded already, so the answer is
/// the same if one does not.
void add_exact_cases(CaseList& list, void (*add_cases)(CaseList&)) {
  CaseList originals;
  add_cases(originals);
  for (OperatorCase test : originals.cases()) {
    const Tensor& x = *test.inputs[0];
    const int64_t channels = x.shape().back();
    if (x.type() != DataType::Float32 || channels % 2 != 0 || element_count(test.inputs[1]->shape()) < 64 * channels) {
      continue;
    }
    for (const size_t index : {0, 1}) {
      test.inputs[index] = test.inputs[index]->cast(DataType::BFloat16).cast(DataType::Float32);
    }
    test.in_bfloat16 = true;
    list.add(test.label, test.descriptor, {}) = test;
  }
}

}  // namespace

void add_bfloat16_cases(CaseList& list) {
  add_rounded_cases(list);
  for (const auto add_cases : {add_convolution_cases, add_matmul_cases}) {
    add_exact_cases(list, add_cases);
  }
}

}  // namespace tercel::operator_tests
