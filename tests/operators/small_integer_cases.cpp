// Operations on 8- and 16-bit integers, other than the layers. Every backend must give the reference's very bits.

#include "core/errors.h"
#include "graph/definitions/requantize.h"
#include "operators/operator_cases.h"

namespace tercel::operator_tests {
namespace {

using enum DataType;

constexpr DataType kTypes[] = {Int8, UInt8, Int16, UInt16};

/// The 16-bit types share the kernels' loops, or have plain ones, so a few lengths serve.
std::vector<int64_t> lengths_for(DataType type) {
  return size_of(type) == 1 ? kRowLengths : std::vector<int64_t>{1, 7, 17, 46};
}

/// The integer that is `share` of the way through a type.
int32_t part_way(DataType type, double share) {
  const IntegerRange range = range_of(type);
  return static_cast<int32_t>(range.min + static_cast<int64_t>(share * static_cast<double>(range.max - range.min)));
}

/// The whole range of the type, with each extreme about one time in twelve.
Tensor integers(CaseList& list, DataType type, const Shape& shape) {
  const std::vector<double> shares = numbers_in(list.random(shape, -0.1, 1.1));
  return generate(type, shape, [&](int64_t index) { return part_way(type, std::clamp(shares[index], 0.0, 1.0)); });
}

Tensor filled(DataType type, const Shape& shape, double share) {
  return tensor(type, shape, {static_cast<double>(part_way(type, share))});
}

IntegerArithmetic arithmetic_of(DataType type, std::vector<double> multipliers) {
  return {.input_zero_points = {part_way(type, 0.4), part_way(type, 0.55)},
          .multipliers = std::move(multipliers),
          .output_type = type,
          .output_zero_point = part_way(type, 0.45),
          .output_min = part_way(type, 0),
          .output_max = part_way(type, 1)};
}

/// The corners of the arithmetic: ties, a narrow clamp, the other signedness, zero points at the ends of the type, and
/// multipliers of absurd sizes. `unit` is a power of two that brings the sums into the output's range.
std::vector<std::pair<std::string, IntegerArithmetic>> variants_of(DataType type, size_t multipliers, double unit) {
  std::vector<std::pair<std::string, IntegerArithmetic>> variants;
  const auto add = [&](std::string label, double multiplier, DataType output) -> IntegerArithmetic& {
    IntegerArithmetic arithmetic = arithmetic_of(output, std::vector(multipliers, multiplier));
    arithmetic.input_zero_points = arithmetic_of(type, {}).input_zero_points;
    return variants.emplace_back(std::move(label), std::move(arithmetic)).second;
  };
  add("ties", unit / 2, type);
  add("huge multipliers", 1e200, type);
  add("tiny multipliers", 1e-200, type);
  add("other signedness", unit * 0.83, type == Int8 ? UInt8 : type == UInt8 ? Int8 : type == Int16 ? UInt16 : Int16);
  add("extreme zero points", unit * 0.41, type).input_zero_points = {part_way(type, 0), part_way(type, 1)};
  IntegerArithmetic& clamped = add("clamped", unit * 0.67, type);
  clamped.output_min = part_way(type, 0.5);
  clamped.output_max = part_way(type, 0.6);
  return variants;
}

Quantization per_axis(DataType type, const Shape& shape, size_t axis) {
  Quantization quantization{.axis = axis};
  for (int64_t position = 0; position < shape[axis]; ++position) {
    quantization.scales.push_back(0.01F + 0.003F * static_cast<float>(position));
    quantization.zero_points.push_back(part_way(type, static_cast<double>(position % 5) / 4));
  }
  return quantization;
}

void add_conversions(CaseList& list, DataType type, const Shape& shape, const Quantization& quantization) {
  const std::string label =
      text("{}, {} scales on axis {}", to_string(type), quantization.scales.size(), quantization.axis);
  const double reach = 0.01 * static_cast<double>(range_of(type).max - range_of(type).min);
  list.add(label, QuantizeDescriptor{{}, type, quantization}, {list.random(shape, -reach, reach)});
  list.add(label, DequantizeDescriptor{{}, quantization}, {integers(list, type, shape)});
}

ResizeDescriptor linear_resize(const Shape& from, const Shape& to, const IntegerArithmetic& arithmetic) {
  ResizeDescriptor resize{.interpolation = Interpolation::Linear, .quantized = arithmetic};
  for (size_t axis = 0; axis < from.size(); ++axis) {
    resize.axes.push_back({to[axis], static_cast<double>(to[axis]) / static_cast<double>(from[axis])});
  }
  return resize;
}

}  // namespace

void add_quantization_cases(CaseList& list) {
  for (const DataType type : {Int8, UInt8, Int16, UInt16, Int32}) {
    const int32_t zero_point = part_way(type, 0.51);
    for (const int64_t length : lengths_for(type)) {
      add_conversions(list, type, {3, length}, {{0.013F}, {zero_point}});
      add_conversions(list, type, {3, length}, per_axis(type, {3, length}, 1));
    }
    add_conversions(list, type, {}, {{0.013F}, {zero_point}});
    for (const size_t axis : {0, 1, 2}) {
      add_conversions(list, type, {2, 5, 19}, per_axis(type, {2, 5, 19}, axis));
      add_conversions(list, type, {3, 5, 1}, per_axis(type, {3, 5, 1}, axis));
    }
    const Tensor specials = floats({3, 37}, {kNan, kInfinity, -kInfinity, 3e38, -3e38, -0.0, 0x1p31, 0x1p22, -0x1p23});
    const Tensor ties = generate(Float32, {600}, [](int64_t index) { return static_cast<double>(index - 300) / 4; });
    for (const float scale : {0.5F, 0.1F, 1e-30F, 1e30F}) {
      for (const Tensor& x : {specials, ties}) {
        list.add(text("{}, scale {}", to_string(type), scale), QuantizeDescriptor{{}, type, {{scale}, {zero_point}}},
                 {x});
      }
    }
  }
  add_conversions(list, Int8, {700, 33}, per_axis(Int8, {700, 33}, 0));
  add_conversions(list, UInt8, {17000}, per_axis(UInt8, {17000}, 0));

  for (const DataType type : kTypes) {
    for (const DataType entries : {type, size_of(type) == 1 ? Int16 : UInt8}) {
      const Tensor table = integers(list, entries, {int64_t{1} << (8 * size_of(type))});
      list.add("", LookupDescriptor{}, {integers(list, type, {9, 131}), table});
    }
  }
  const Tensor table = integers(list, Int8, {256});
  for (const int64_t length : kRowLengths) {
    list.add("", LookupDescriptor{}, {integers(list, Int8, {3, length}), table});
  }
  list.add("", LookupDescriptor{}, {integers(list, Int8, {}), table});
  list.add("", LookupDescriptor{}, {integers(list, Int8, {700, 33}), table});
}

void add_quantized_binary_cases(CaseList& list) {
  using enum BinaryOperation;
  for (const DataType type : kTypes) {
    for (const BinaryOperation operation : {Add, Sub, Mul}) {
      const double unit = operation != Mul ? 1 : size_of(type) == 1 ? 0x1p-6 : 0x1p-14;
      const IntegerArithmetic usual =
          arithmetic_of(type, operation == Mul ? std::vector{unit * 0.71} : std::vector{0.71, 0.43});
      const auto add = [&](const std::string& label, const IntegerArithmetic& arithmetic, const Shape& a,
                           const Shape& b) {
        list.add(label_of(operation) + ", " + label, ElementwiseBinaryDescriptor{{}, operation, arithmetic},
                 {integers(list, type, a), integers(list, type, b)});
      };
      for (const int64_t length : operation == Sub ? std::vector<int64_t>() : lengths_for(type)) {
        add("per channel", usual, {2, length}, {1, length});
      }
      for (const Shape& other : {Shape{2, 3, 37}, Shape{1, 1, 1}, Shape{2, 3, 1}, Shape{2, 1, 37}}) {
        add("broadcast", usual, {2, 3, 37}, other);
        add("broadcast", usual, other, {2, 3, 37});
      }
      add("short rows", usual, {133, 3}, {1, 3});
      add("outer", usual, {5, 1}, {1, 19});
      add("scalars", usual, {}, {});
      for (const auto& [label, arithmetic] : variants_of(type, usual.multipliers.size(), unit)) {
        add(label, arithmetic, {331}, {331});
      }
    }
  }
  list.add("many tasks", ElementwiseBinaryDescriptor{{}, Add, arithmetic_of(Int8, {0.3, 0.8})},
           {integers(list, Int8, {700, 33}), integers(list, Int8, {700, 33})});
}

void add_integer_pooling_cases(CaseList& list) {
  using enum PoolingOperation;
  for (const DataType type : kTypes) {
    const auto pool = [&](const std::string& label, const Window& window, const Shape& shape, bool variant = false) {
      const Tensor x = integers(list, type, shape);
      list.add("max, " + label, PoolingDescriptor{{}, Max, window, variant}, {x});
      list.add("average, " + label,
               PoolingDescriptor{{}, Average, window, variant, variant, arithmetic_of(type, {1.3})}, {x});
    };
    for (const int64_t channels : lengths_for(type)) {
      pool("strided", Window(2, {3, 2, 1, 1, 1}), {1, 3, 5, channels});
    }
    for (const bool variant : {false, true}) {
      pool("overhanging", Window(2, {3, 2, 1, 1, 0}), {2, 5, 7, 19}, variant);
      pool("windows of padding", {{2, 1, 2, 4, 3}}, {2, 3, 9}, variant);
      pool("three axes", {{2, 1, 2, 1, 1}, {2, 2}, {3, 1, 1, 0, 2}}, {2, 3, 4, 5, 3}, variant);
    }
    pool("global", Window(2, {7}), {2, 7, 7, 70});
    pool("one channel", {{2, 1}, {19, 3, 1, 2, 2}}, {2, 3, 27, 1});
    for (const auto& [label, arithmetic] : variants_of(type, 1, 2)) {
      list.add(label, PoolingDescriptor{.operation = Average, .window = {{2, 2}}, .quantized = arithmetic},
               {integers(list, type, {1, 10, 37})});
    }
  }
}

void add_integer_reduction_cases(CaseList& list) {
  using enum ReduceOperation;
  for (const DataType type : kTypes) {
    const auto mean = [&](const Tensor& x, AxisSet axes) {
      list.add("mean, axes " + axes.to_string(), ReduceDescriptor{{}, Mean, axes, arithmetic_of(type, {1.7})}, {x});
    };
    const auto softmax = [&](const Shape& shape, size_t axis, double reach) {
      const auto steps = static_cast<double>(range_of(type).max - range_of(type).min + 1);
      IntegerArithmetic arithmetic = arithmetic_of(type, {reach / steps, steps});
      arithmetic.output_zero_point = arithmetic.output_min;
      list.add(text("axis {}, reach {}", axis, reach), SoftmaxDescriptor{.axis = axis, .quantized = arithmetic},
               {integers(list, type, shape)});
    };
    for (const int64_t length : lengths_for(type)) {
      mean(integers(list, type, {3, length}), 0b01);
      mean(integers(list, type, {3, length}), 0b10);
      if (size_of(type) == 1) {
        softmax({3, length}, 1, 6);
      }
    }
    for (unsigned axes = 0; axes < 16; ++axes) {
      mean(integers(list, type, {2, 3, 2, 11}), axes);
    }
    mean(integers(list, type, {2, 2, 3, 2, 5}), 0b10101);
    mean(integers(list, type, {}), 0);
    mean(filled(type, {40000}, 0), 1);
    mean(filled(type, {40000}, 1), 1);
    for (const auto& [label, arithmetic] : variants_of(type, 1, 1)) {
      list.add(label, ReduceDescriptor{{}, Sum, 0b01, arithmetic}, {integers(list, type, {3, 131})});
    }
    softmax({2, 19, 3}, 1, 40);
    softmax({2, 19}, 1, 1e9);
    softmax({131, 2}, 1, 9);
    if (size_of(type) == 1) {
      softmax({9, 1001}, 1, 1e-9);
      softmax({9, 1001}, 1, 25);
      softmax({2, 1024}, 1, 25);
      softmax({2, 1025}, 1, 25);
    }

    for (const size_t axis : {0, 1}) {
      const Tensor x = integers(list, type, {13, 19});
      for (const bool largest : {false, true}) {
        list.add("extreme", ReduceDescriptor{{}, largest ? Max : Min, AxisSet().set(axis)}, {x});
        list.add("", ArgReduceDescriptor{{}, axis, largest, axis == 0}, {x});
      }
    }
  }
}

void add_integer_sampling_cases(CaseList& list) {
  for (const DataType type : kTypes) {
    const IntegerArithmetic usual = arithmetic_of(type, {1.1});
    const auto resize = [&](const Shape& from, const Shape& to) {
      list.add("to " + to_string(to), linear_resize(from, to, usual), {integers(list, type, from)});
    };
    for (const int64_t length : lengths_for(type)) {
      resize({1, 2, 2, length}, {1, 3, 3, length});
      resize({2, 2, 5}, {2, 3, length});
    }
    resize({2, 9, 8, 5}, {2, 4, 3, 5});
    resize({2, 3, 4, 5}, {2, 7, 4, 5});
    resize({3, 2, 4, 3, 2}, {5, 2, 7, 3, 2});
    resize({1, 3, 4, 1}, {1, 5, 19, 1});
    resize({3, 19}, {3, 19});

    const Shape from{1, 3, 4, 9};
    const Shape to{1, 6, 8, 9};
    for (const auto& [label, arithmetic] : variants_of(type, 1, 1)) {
      list.add(label, linear_resize(from, to, arithmetic), {integers(list, type, from)});
    }
    for (const CoordinateMode mode : {CoordinateMode::AlignCorners, CoordinateMode::Asymmetric}) {
      ResizeDescriptor placed = linear_resize(from, to, usual);
      placed.coordinates = mode;
      list.add(label_of(mode), placed, {integers(list, type, from)});
      placed.interpolation = Interpolation::Nearest;
      placed.quantized.reset();
      list.add("nearest, " + label_of(mode), placed, {integers(list, type, from)});
    }
  }

  for (const int64_t rows : {2, 3, 4, 5, 15, 16, 17, 70}) {
    for (const int64_t columns : {16, 31, 32, 33, 300}) {
      for (const Shape& shape : {Shape{2, rows, columns}, Shape{2, columns, rows}}) {
        list.add("", TransposeDescriptor{{}, {0, 2, 1}}, {integers(list, UInt8, shape)});
      }
    }
  }
}

}  // namespace tercel::operator_tests
