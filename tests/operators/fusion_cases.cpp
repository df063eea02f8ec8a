// The chains that a GPU runs as one kernel.

#include <cmath>

#include "operators/operator_cases.h"
#include "operators/test_windows.h"

namespace tercel::operator_tests {
namespace {

/// The second's first input is the first's output.
RegionDescriptor pair_of(const Descriptor& first, size_t first_inputs, const Descriptor& second, size_t second_inputs) {
  RegionDescriptor region{.nodes = {{first, std::vector(first_inputs, RegionDescriptor::kOutside)},
                                    {second, std::vector(second_inputs, RegionDescriptor::kOutside)}},
                          .results = {1}};
  region.nodes[1].sources[0] = 0;
  return region;
}

}  // namespace

void add_fusion_cases(CaseList& list) {
  const auto add_separable = [&](const Shape& input, int64_t outputs, const Window& window, UnaryOperation activation,
                                 bool has_residual) {
    const int64_t channels = input.back();
    const ConvolutionDescriptor depthwise{
        .window = window, .groups = channels, .epilogue = {{.operation = activation, .alpha = 0.1F, .beta = 0.6F}}};
    const ConvolutionDescriptor pointwise{.window = square(1)};
    const double bound = 3 / std::sqrt(static_cast<double>(channels));
    Inputs inputs{list.random(input), list.random({channels, 3, 3, 1}, -0.5, 0.5), list.random({channels}),
                  list.random({outputs, 1, 1, channels}, -bound, bound)};
    if (has_residual) {
      inputs.emplace_back(list.random({outputs}));
      inputs.emplace_back(list.random({input[0], input[1], input[2], outputs}));
    }
    OperatorCase& test = list.add(describe(window), pair_of(depthwise, 3, pointwise, inputs.size() - 2), inputs,
                                  {.absolute = 1e-5, .relative = 1e-5});
    test.required = false;
    test.method = "fused";
  };
  for (const Window& window : odd_windows()) {
    if (window[0].kernel == 3 && window[1].kernel == 3) {
      add_separable({2, 7, 9, 8}, 11, window, UnaryOperation::Clamp, false);
    }
  }
  for (const UnaryOperation activation : {UnaryOperation::Identity, UnaryOperation::Clamp, UnaryOperation::Sigmoid}) {
    add_separable({1, 5, 7, 24}, 16, square(3, 1, 1), activation, true);
  }
  add_separable({2, 19, 23, 40}, 136, square(3, 1, 1), UnaryOperation::Clamp, true);
  add_separable({1, 3, 3, 968}, 72, square(3, 1, 1), UnaryOperation::Clamp, true);

  const RegionDescriptor transposed_cast =
      pair_of(TransposeDescriptor{.dim_mappings = {0, 2, 3, 1}}, 1, CastDescriptor{.type = DataType::Float16}, 1);
  OperatorCase& test = list.add("", transposed_cast, {list.random({2, 3, 5, 7})});
  test.required = false;
  test.method = "fused";
}

}  // namespace tercel::operator_tests
