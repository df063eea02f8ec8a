// The float32 cases again, on float16; and those that only float16's few bits and short range make hard.

#include <algorithm>
#include <cmath>
#include <functional>

#include "core/errors.h"
#include "operators/operator_cases.h"
#include "operators/test_windows.h"

namespace tercel::operator_tests {
namespace {

constexpr double kHalfEpsilon = 0x1p-10;

/// The neighbour of the right answer. The absolute part is for denormals.
constexpr Tolerance kOneHalfUnit{.absolute = 1e-6, .relative = kHalfEpsilon};

/// A few roundings of values near 1, which may then cancel.
constexpr Tolerance kFewHalfUnits{.absolute = 2 * kHalfEpsilon, .relative = 2 * kHalfEpsilon};

// Sums are near 1, and are rounded after each of up to 256 terms in a row, whose errors add as a random walk.
constexpr Tolerance kRoundedSum{.absolute = 16 * kHalfEpsilon, .relative = 16 * kHalfEpsilon};

/// Adds each case whose first input is float32, unless `adapt` returns false. That sees the case before it is cast.
void add_as_halves(CaseList& list, void (*add_cases)(CaseList&), Tolerance tolerance,
                   const std::function<bool(OperatorCase&)>& adapt = nullptr) {
  CaseList originals;
  add_cases(originals);
  for (OperatorCase test : originals.cases()) {
    test.tolerance = tolerance;
    if (test.inputs.front()->type() != DataType::Float32 || (adapt && !adapt(test))) {
      continue;
    }
    for (std::optional<Tensor>& input : test.inputs) {
      if (input && input->type() == DataType::Float32) {
        input = input->cast(DataType::Float16);
      }
    }
    list.add(test.label, test.descriptor, {}) = test;
  }
}

Tensor random_halves(CaseList& list, const Shape& shape, double low = -1, double high = 1) {
  return list.random(shape, low, high, DataType::Float16);
}

/// All 65,536 of them.
Tensor every_half() {
  Tensor all(DataType::Float16, {256, 256});
  uint16_t bits = 0;
  std::ranges::generate(all.mutable_values<tercel::Float16>(), [&] { return tercel::Float16{bits++}; });
  return all;
}

/// One head, whose operands are dense.
OperatorCase& add_half_head(CaseList& list, std::string label, const Tensor& queries, const Tensor& keys,
                            const Tensor& values, Tolerance tolerance) {
  AttentionDescriptor attention{.queries = queries.shape()[0],
                                .keys = keys.shape()[0],
                                .key_size = keys.shape()[1],
                                .value_size = values.shape()[1]};
  attention.layouts = {{{.row_stride = attention.key_size},
                        {.row_stride = attention.key_size},
                        {.row_stride = attention.value_size},
                        {.row_stride = attention.keys}}};
  return list.add(std::move(label), attention, {queries, keys, values}, tolerance);
}

}  // namespace

void add_half_layer_cases(CaseList& list) {
  for (const auto add_cases :
       {add_convolution_cases, add_depthwise_cases, add_transpose_convolution_cases, add_matmul_cases}) {
    add_as_halves(list, add_cases, kRoundedSum, [](OperatorCase& test) {
      if (test.method == "narrow_groups" || test.method == "planar") {
        test.method = "";  // Those are for float32 alone.
      }
      return true;
    });
  }
}

void add_half_winograd_cases(CaseList& list) {
  add_as_halves(list, add_winograd_cases, kRoundedSum);
  const ConvolutionDescriptor convolution{.window = square(3, 1, 1)};
  for (const std::string_view method : {"winograd2", "winograd4"}) {
    const double growth = method == "winograd4" ? 4 : 1;  // Of the sums' errors, in the output transform.
    list.add("deep", convolution,
             {random_halves(list, {1, 6, 6, 300}), random_halves(list, {9, 3, 3, 300}, -0.03, 0.03)},
             {.absolute = growth * kRoundedSum.absolute, .relative = kRoundedSum.relative})
        .method = method;
    list.add("inputs whose transform overflows", convolution,
             {random_halves(list, {1, 8, 8, 4}, 3e4, 6e4), random_halves(list, {9, 3, 3, 4}, 0, 0.02)}, kRoundedSum)
        .method = method;
    // With the outlier's own outputs, those of its tile would be off by a hundred.
    const Tensor spiked = list.random({1, 8, 8, 4});
    spiked.mutable_values<float>()[(2 * 8 + 2) * 4] = 2e4;
    list.add("an outlier", convolution, {spiked.cast(DataType::Float16), random_halves(list, {9, 3, 3, 4}, 0.1, 0.3)},
             kRoundedSum)
        .method = method;
  }
}

void add_half_elementwise_cases(CaseList& list) {
  for (const auto add_cases : {add_unary_cases, add_binary_cases, add_comparison_cases}) {
    add_as_halves(list, add_cases, kOneHalfUnit);
  }
  using enum UnaryOperation;
  for (const UnaryOperation operation : {Tanh, LeakyRelu, Sigmoid, Silu, HardSwish, Gelu, GeluTanh}) {
    list.add(label_of(operation) + " of every value", ElementwiseUnaryDescriptor{.operation = operation, .alpha = 0.1F},
             {every_half()}, kOneHalfUnit);
  }
  // More than a strip of those that are widened, in rows of either length.
  for (const Shape& shape : {Shape{3, 1500}, Shape{700, 3}}) {
    const Tensor x = random_halves(list, shape);
    list.add("strips", ElementwiseUnaryDescriptor{.operation = Mish}, {x}, kOneHalfUnit);
    for (const Shape& other : {shape, Shape{1, shape[1]}, Shape{shape[0], 1}}) {
      list.add("strips", ComparisonDescriptor{.operation = ComparisonOperation::Less}, {x, random_halves(list, other)});
    }
  }
}

void add_half_reduction_cases(CaseList& list) {
  add_as_halves(list, add_reduction_cases, kOneHalfUnit, [](OperatorCase& test) {
    const auto* reduce = test.descriptor.as<ReduceDescriptor>();
    return test.descriptor.is<ArgReduceDescriptor>() ||
           (reduce != nullptr && reduce->operation != ReduceOperation::Product);
  });
  add_as_halves(list, add_pooling_cases, {.absolute = kHalfEpsilon / 2, .relative = kHalfEpsilon},
                [](OperatorCase& test) {
                  test.tolerance = test.descriptor.as<PoolingDescriptor>()->operation == PoolingOperation::Average
                                       ? test.tolerance
                                       : Tolerance{};
                  return true;
                });

  // A float16 sum of ones stops growing at 2,048, and these sums pass 65,504 too.
  for (const AxisSet axes : {0b01, 0b10}) {
    const Shape shape = axes[0] ? Shape{70001, 3} : Shape{3, 70001};
    list.add("long", ReduceDescriptor{{}, ReduceOperation::Mean, axes}, {random_halves(list, shape, 1, 3)},
             kOneHalfUnit);
    list.add("long", ReduceDescriptor{{}, ReduceOperation::Sum, axes}, {random_halves(list, shape, 0, 1)},
             kOneHalfUnit);
  }
  for (const Window& window : {square(3, 1, 1), square(9, 1, 4), square(5, 5), square(20)}) {
    for (const int64_t channels : {3, 40}) {
      list.add("near overflow", PoolingDescriptor{.operation = PoolingOperation::Average, .window = window},
               {random_halves(list, {1, 20, 20, channels}, 5e4, 6e4)}, kFewHalfUnits);
    }
  }
}

void add_half_normalization_cases(CaseList& list) {
  add_as_halves(list, add_normalization_cases, kOneHalfUnit, [](OperatorCase& test) {
    // Along an outer axis, the values are rounded between the passes.
    test.tolerance.relative *= 2;
    return !test.descriptor.is<RoundRowsDescriptor>();
  });
  for (const AxisSet axes : {0b01, 0b10}) {
    const Shape shape = axes[0] ? Shape{5000, 9} : Shape{9, 5000};
    for (const bool subtract_mean : {false, true}) {
      const NormalizeDescriptor normalize{.axes = axes, .epsilon = 1e-12F, .subtract_mean = subtract_mean};
      list.add("squares that overflow", normalize, {random_halves(list, shape, -2e4, 2e4)}, kFewHalfUnits);
      list.add("squares that underflow", normalize, {random_halves(list, shape, -1e-3, 1e-3)}, kFewHalfUnits);
      list.add("nothing but the epsilon", normalize, {random_halves(list, shape, 0, 0)});
    }
    list.add("a long sum", SoftmaxDescriptor{.axis = axes[0] ? 0U : 1U}, {random_halves(list, shape, 0, 0.1)},
             {.relative = 2 * kHalfEpsilon});
  }
}

void add_half_sampling_cases(CaseList& list) {
  add_as_halves(list, add_sampling_cases, kFewHalfUnits,
                [](OperatorCase& test) { return test.descriptor.is<ResizeDescriptor>(); });
  for (const Shape& shape : {Shape{8, 8}, Shape{37, 19}, Shape{2, 41}, Shape{3, 41}, Shape{4, 16}, Shape{41, 2},
                             Shape{41, 3}, Shape{41, 4}, Shape{5, 41}}) {
    list.add("", TransposeDescriptor{.dim_mappings = {1, 0}}, {random_halves(list, shape)});
  }
}

void add_half_attention_cases(CaseList& list) {
  // A score near 4 is rounded to 1/512 several times, and its weight is off by as much.
  constexpr Tolerance kRoundedScores{.absolute = 4 * kHalfEpsilon, .relative = 4 * kHalfEpsilon};
  add_as_halves(list, add_rotary_cases, kOneHalfUnit);
  add_as_halves(list, add_attention_cases, kRoundedScores, [](OperatorCase& test) {
    // The scores of wide heads reach 20, and are rounded to 1/64.
    test.tolerance = test.descriptor.as<AttentionDescriptor>()->key_size > 64 ? kRoundedSum : test.tolerance;
    // Its key and its mask would both be infinite. It comes again below.
    return test.label != "a score that outweighs its mask";
  });

  // The same with their masks in float32, where the lowest float is not -infinity.
  CaseList originals;
  add_attention_cases(originals);
  for (OperatorCase test : originals.cases()) {
    constexpr size_t kMask = AttentionDescriptor::kMaskInput;
    if (test.inputs.size() == kMask + 1) {
      for (size_t index = 0; index < kMask; ++index) {
        test.inputs[index] = test.inputs[index]->cast(DataType::Float16);
      }
      list.add(test.label + ", in float32", test.descriptor, test.inputs, kRoundedScores);
    }
  }

  for (const int64_t queries : {1, 37}) {
    const auto halves = [&](int64_t rows, double low, double high) {
      return random_halves(list, {rows, 8}, low, high);
    };
    add_half_head(list, "sums that pass 65,504", halves(queries, -0.2, 0.2), halves(5000, -1, 1), halves(5000, 20, 30),
                  kRoundedScores);
    add_half_head(list, "values near overflow", halves(queries, -1, 1), halves(50, -1, 1), halves(50, 5e4, 6e4),
                  kRoundedScores);
    add_half_head(list, "large scores that differ little", halves(queries, 9, 10), halves(50, 9.9, 10),
                  halves(50, -1, 1), kRoundedScores);
    add_half_head(list, "scores that overflow", halves(queries, 200, 300), halves(50, 200, 300), halves(50, -1, 1),
                  kRoundedScores);
    for (const double fill : {-1e4, -1e9}) {
      add_half_head(list, text("every third query hidden by {}", fill), halves(queries, -1, 1), halves(50, -1, 1),
                    halves(50, -1, 1), kRoundedScores)
          .inputs.emplace_back(generate(DataType::Float32, {queries, 50},
                                        [=](int64_t at) { return at / 50 % 3 == 0 || at % 7 == 0 ? fill : 0; }));
    }
  }
}

}  // namespace tercel::operator_tests
