// Dynamic quantization. Every bit is defined, up to a layer's activation.

#include <algorithm>

#include "operators/operator_cases.h"
#include "operators/test_windows.h"

namespace tercel::operator_tests {
namespace {

struct DynamicForm {
  DataType input = DataType::UInt8;
  DataType weights = DataType::Int8;
  bool per_channel = false;
  bool zero_point_tensor = false;  ///< For the weights.
  bool gives_sums = false;
  bool floored_bias = false;
  bool residual = false;
  Epilogue epilogue = {};
};

constexpr ElementwiseUnaryDescriptor kDynamicGelu{.operation = UnaryOperation::Gelu};
constexpr ElementwiseUnaryDescriptor kDynamicLeak{.operation = UnaryOperation::LeakyRelu, .alpha = 0.25F};

constexpr DynamicForm kDynamicForms[]{
    {.per_channel = true, .residual = true},
    {.weights = DataType::UInt8, .floored_bias = true},
    {.per_channel = true, .epilogue = {kDynamicGelu}},
    {.input = DataType::Int8, .weights = DataType::UInt8, .per_channel = true, .gives_sums = true},
    {.weights = DataType::UInt8, .zero_point_tensor = true, .residual = true, .epilogue = {kDynamicLeak}},
    {.input = DataType::Int8, .floored_bias = true, .residual = true, .epilogue = {kDynamicLeak, true}},
    {.per_channel = true, .zero_point_tensor = true},
};

/// Shapes that come one after another each take the next form.
DynamicForm next_dynamic_form(const CaseList& list) {
  return kDynamicForms[list.cases().size() % std::size(kDynamicForms)];
}

Tensor any_bytes(CaseList& list, DataType type, const Shape& shape) {
  return list.random(shape, 0, 256, DataType::Int32).cast(type);
}

template <typename Layer>
OperatorCase& add_dynamic_layer(CaseList& list, const std::string& label, Layer layer, const DynamicForm& form,
                                const Shape& input, const Shape& weights, size_t output_axis) {
  const int64_t channels = weights[output_axis];
  Shape zero_points(weights.size(), 1);
  zero_points[output_axis] = form.per_channel ? channels : 1;
  Inputs inputs{any_bytes(list, form.input, input), any_bytes(list, form.weights, weights)};
  inputs.resize(DynamicArithmetic::kFlooredBiasInput + 1);
  inputs[DynamicArithmetic::kZeroPointInput] = any_bytes(list, form.input, Shape(input.size(), 1));
  if (form.zero_point_tensor) {
    inputs[DynamicArithmetic::kWeightZeroPointsInput] = any_bytes(list, form.weights, zero_points);
  } else {
    const std::vector<double> values = numbers_in(any_bytes(list, form.weights, zero_points));
    layer.dynamic.weight_zero_points.assign(values.begin(), values.end());
  }
  if (!form.gives_sums) {
    if (form.residual) {
      inputs[Epilogue::kResidualInput] = list.random(reference_output(layer, inputs).shape());
    }
    layer.epilogue = form.epilogue;
    inputs[form.floored_bias ? DynamicArithmetic::kFlooredBiasInput : Epilogue::kBiasInput] = list.random({channels});
    inputs[DynamicArithmetic::kScaleInput] = list.random({zero_points[output_axis]}, 1e-4, 1e-3);
    inputs[DynamicArithmetic::kInputScaleInput] = list.random({1}, 1e-2, 2e-2);
  }
  while (!inputs.back()) {
    inputs.pop_back();
  }
  const bool is_exact = form.epilogue.activation != kDynamicGelu;
  return list.add(label, layer, inputs, is_exact ? Tolerance{} : Tolerance{.absolute = 1e-6, .relative = 3e-6});
}

OperatorCase& add_dynamic_product(CaseList& list, const DynamicForm& form, const Shape& a, Shape b, bool transpose_b) {
  if (transpose_b) {
    std::swap(b[b.size() - 2], b[b.size() - 1]);
  }
  return add_dynamic_layer(list, transpose_b ? "transposed" : "plain",
                           DynamicMatMulDescriptor{.transpose_b = transpose_b}, form, a, b,
                           b.size() - (transpose_b ? 2 : 1));
}

void add_dynamic_convolution(CaseList& list, const Shape& input, int64_t outputs, const Window& window,
                             int64_t groups = 1) {
  DynamicForm form = next_dynamic_form(list);
  form.zero_point_tensor = form.zero_point_tensor && groups == 1;
  add_dynamic_layer(list, describe(window), DynamicConvolutionDescriptor{.window = window, .groups = groups}, form,
                    input, weights_shape(outputs, window, input.back() / groups), 0);
}

/// Real inputs lie near their zero point, with a few outliers. The `vpmaddubsw` path treats those apart, and its 16-bit
/// sums have no room left where inputs on either side of its limit meet the largest weights.
void add_outlier_cases(CaseList& list) {
  const std::vector<std::vector<int>> patterns{{127},
                                               {128},
                                               {-127},
                                               {-129},
                                               {255},
                                               {64, 63},
                                               {64, 65},
                                               {-64, -65},
                                               {-255},
                                               {100, -100},
                                               {64, 0, 0, 0, 65},
                                               {0, 0, -33, -32, 0, 0, -32, -32}};
  constexpr int64_t kOutlierDistance = 131;  // Odd, so that the patterns start at every place in a lane.
  for (const DynamicForm& form : kDynamicForms) {
    for (const int zero_point : {0, 131, 255}) {
      for (const bool has_largest_weights : {false, true}) {
        const int64_t depth = has_largest_weights ? 128 : 203;
        Inputs& inputs = add_dynamic_product(list, form, {15, depth}, {depth, 43}, false).inputs;
        std::vector<double> values = numbers_in(
            list.random({15 * depth}, has_largest_weights ? 0 : -20, has_largest_weights ? 1 : 21, DataType::Int32));
        for (size_t at = 0; at + kOutlierDistance < values.size(); at += kOutlierDistance) {
          std::ranges::copy(patterns[at % patterns.size()], &values[at]);
        }
        const auto bytes = [](DataType type, const Shape& shape, const std::vector<double>& unsigned_values) {
          return generate(type, shape, [&](int64_t at) {
            const double value = unsigned_values[at % std::ssize(unsigned_values)];
            return std::clamp(value, 0.0, 255.0) - (type == DataType::Int8 ? 128 : 0);
          });
        };
        std::ranges::for_each(values, [&](double& value) { value += zero_point; });
        inputs[0] = bytes(form.input, {15, depth}, values);
        inputs[DynamicArithmetic::kZeroPointInput] = bytes(form.input, {1, 1}, {1.0 * zero_point});
        if (has_largest_weights) {
          inputs[1] = bytes(form.weights, {depth, 43}, {255});
        }
      }
    }
  }
}

void add_dynamic_quantize_cases(CaseList& list) {
  for (const int64_t length : kRowLengths) {
    list.add("both signs", DynamicQuantizeDescriptor{}, {list.random({length}, -1, 3)});
  }
  list.add("several tasks", DynamicQuantizeDescriptor{}, {list.random({3, 17001}, -5, 1)});
  list.add("positive", DynamicQuantizeDescriptor{}, {list.random({70}, 1, 2)});
  list.add("negative", DynamicQuantizeDescriptor{}, {list.random({70}, -2, -1)});
  list.add("empty", DynamicQuantizeDescriptor{}, {list.random({2, 0})});
  const std::vector<double> patterns[]{{0, -0.0},      {0, 0.5, 1.5, 2.5, 255}, {1, -kNan},    {kNan, -1},
                                       {1, kInfinity}, {1, -kInfinity},         {3e38, -3e38}, {1e-44, 0, -1e-45}};
  for (const std::vector<double>& values : patterns) {
    list.add(text("from {}", values[1]), DynamicQuantizeDescriptor{}, {floats({67}, values)});
  }
}

}  // namespace

void add_dynamic_cases(CaseList& list) {
  add_dynamic_quantize_cases(list);
  for (const DynamicForm& form : kDynamicForms) {
    add_dynamic_product(list, form, {1, 37}, {37, 131}, false);
    add_dynamic_product(list, form, {2, 1, 1, 9}, {1, 3, 9, 18}, false);
    add_dynamic_product(list, form, {13, 66}, {66, 67}, true);
    add_dynamic_product(list, form, {2, 1, 7, 9}, {1, 3, 9, 18}, false);
  }
  for (const int64_t length : kRowLengths) {
    add_dynamic_product(list, next_dynamic_form(list), {3, length}, {length, 132 - length}, false);
  }
  add_dynamic_product(list, kDynamicForms[0], {101, 40}, {40, 20}, false);
  add_dynamic_product(list, kDynamicForms[0], {3, 0}, {0, 5}, false).required = false;

  for (const Window& window : odd_windows()) {
    add_dynamic_convolution(list, {1, 7, 9, 3}, 5, window);
  }
  for (const auto& [input, window] : other_ranks()) {
    add_dynamic_convolution(list, input, 18, window);
    add_dynamic_convolution(list, input, 6, window, 3);
  }
  for (size_t form = 0; form < std::size(kDynamicForms); ++form) {
    add_dynamic_convolution(list, {1, 5, 11, 19}, 19, square(3, 1, 1), 19);
    add_dynamic_convolution(list, {2, 23, 17}, 17, {{5, 1, 2, 4, 4}}, 17);
  }
  for (size_t form = 0; form < std::size(kDynamicForms); ++form) {
    add_dynamic_convolution(list, {1, 4, 5, 19}, 35, square(3, 1, 1));
  }
  add_outlier_cases(list);
}

}  // namespace tercel::operator_tests
