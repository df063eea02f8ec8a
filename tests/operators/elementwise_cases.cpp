#include <cmath>
#include <numbers>
#include <numeric>

#include "core/errors.h"
#include "operators/operator_cases.h"

namespace tercel::operator_tests {
namespace {

using enum DataType;

constexpr double kFloatMax = std::numeric_limits<float>::max();

// A few dozen units in the last place, and no promise for denormals, which a GPU may flush.
constexpr Tolerance kRelative{.absolute = 2e-38, .relative = 3e-6};

// For functions that pass through zero by cancellation, where only the error against 1 is small.
constexpr Tolerance kAgainstOne{.absolute = 1e-6, .relative = 3e-6};

const std::vector<DataType> kIntegerTypes{Int8, UInt8, Int16, UInt16, Int32, UInt32, Int64, UInt64};

/// Ties, the limits of exp, and values far beyond them.
Tensor special_floats() {
  std::vector<double> values{kNan};
  for (const double value :
       {0.0,  1e-30, 1e-6, 1e-3, 0.49999997, 0.5, 1.0,       1.5, 2.5,  3.0,  6.0,       10.6,
        20.0, 87.0,  88.5, 89.0, 110.0,      1e4, 8388609.0, 3e9, 1e19, 1e30, kFloatMax, double{kInfinity}}) {
    values.insert(values.end(), {value, -value});
  }
  return floats({std::ssize(values)}, values);
}

/// Wrapped into `type`, these hold its limits and their neighbours, and shift counts around its width.
Tensor special_integers(DataType type, bool with_zero = true) {
  const auto bits = static_cast<int64_t>(8 * size_of(type));
  const auto sign = static_cast<int64_t>(uint64_t{1} << (bits - 1));
  const std::vector<int64_t> values{with_zero ? 0 : 5, 1,    -1,   2,        -2,   3, 7, -7, 100,
                                    bits - 1,          bits, sign, sign + 1, ~sign};
  return int64s({std::ssize(values)}, values).cast(type);
}

/// A column and a row, which broadcast to every pair of their values.
Inputs all_pairs(const Tensor& a, const Tensor& b) {
  return {reference_output(ReshapeDescriptor{.shape = {a.shape()[0], 1}}, {a}),
          reference_output(ReshapeDescriptor{.shape = {1, b.shape()[0]}}, {b})};
}

std::vector<std::pair<Shape, Shape>> broadcast_patterns() {
  return {{{}, {}},
          {{3, 5, 19}, {3, 5, 19}},
          {{3, 5, 19}, {1, 1, 19}},
          {{1, 1, 19}, {3, 5, 19}},
          {{3, 5, 19}, {1, 1, 1}},
          {{1, 1, 1}, {3, 5, 19}},
          {{3, 5, 19}, {3, 5, 1}},
          {{3, 5, 1}, {3, 1, 19}},
          {{2, 4, 5, 33}, {2, 1, 1, 33}},
          {{2, 4, 5, 3}, {1, 4, 1, 1}},
          {{2, 37, 1}, {1, 37, 1}},
          {{2, 1, 3, 1, 2, 5}, {1, 2, 1, 3, 2, 1}}};
}

Tolerance unary_tolerance(UnaryOperation operation) {
  using enum UnaryOperation;
  if (operation <= Round || operation == Sqrt || operation == LeakyRelu) {
    return {};
  }
  if (operation == Silu) {
    return {.absolute = 90 * kRelative.absolute, .relative = kRelative.relative};  // x times a flushed sigmoid.
  }
  const bool cancels =
      operation == Elu || operation == HardSigmoid || (operation >= HardSwish && operation <= Mish) || operation == Erf;
  return cancels ? kAgainstOne : kRelative;
}

}  // namespace

void add_unary_cases(CaseList& list) {
  using enum UnaryOperation;
  for (const UnaryOperation operation : enumerators(Identity, Mish)) {
    const ElementwiseUnaryDescriptor unary{.operation = operation, .alpha = 0.2F, .beta = 0.7F};
    for (const Tensor& x : {list.random({7, 37}), list.random({5, 67}, -12, 12), special_floats()}) {
      list.add(label_of(operation), unary, {x}, unary_tolerance(operation));
    }
    list.add(label_of(operation), unary, {list.random({11}, -2, 2, Float64)}, {1e-14, 1e-14}).required = false;
    list.add(label_of(operation), unary, {special_floats().cast(Float64)}, {1e-300, 1e-14}).required = false;
  }
  // From where exp is the least denormal to where it overflows, and down to tiny sizes.
  const Tensor doubles = generate(Float64, {2001}, [](int64_t i) {
    return static_cast<double>(i - 1000) * (i % 2 == 0 ? 0.7499 : std::exp2(-0.03 * static_cast<double>(i)));
  });
  for (const UnaryOperation operation : {Exp, Tanh, Sigmoid}) {
    const Tolerance tolerance{.absolute = operation == Sigmoid ? 1e-308 : 1e-323, .relative = 1e-15};
    list.add(label_of(operation), ElementwiseUnaryDescriptor{.operation = operation}, {doubles}, tolerance).required =
        false;
  }

  // Within a few units in the last place, for sizes from 1e-30 to 80.
  const Tensor sweep = generate(Float32, {4001}, [](int64_t i) {
    const double share = static_cast<double>(i) / 4000;
    return (i % 2 == 0 ? 80 : -80) * std::exp(-73.5 * share * share * share);
  });
  for (const UnaryOperation operation : {Exp, Log, Erf, Tanh, Elu, Sigmoid, Silu, Softplus, Mish}) {
    list.add(label_of(operation), ElementwiseUnaryDescriptor{.operation = operation, .alpha = 1}, {sweep},
             {.relative = 6e-7});
  }

  // Angles of every size, side by side; and the floats that are nearest to multiples of pi / 2, where most cancels.
  const Tensor angles = generate(Float32, {3001}, [](int64_t i) {
    const auto count = static_cast<double>(i);
    return i % 3 == 0   ? std::exp2(count / 22 - 9)
           : i % 3 == 1 ? -count * std::numbers::pi / 2
                        : count * count * std::numbers::pi / 2;
  });
  for (const UnaryOperation operation : {Sin, Cos, Atan}) {
    for (const Tensor& x : {sweep, angles}) {
      list.add(label_of(operation), ElementwiseUnaryDescriptor{.operation = operation}, {x}, {.relative = 6e-7});
    }
  }

  const Tensor around_one = generate(Float32, {201}, [](int64_t i) {
    return (i % 4 < 2 ? 1 : -1) * (1 + (i % 2 == 0 ? 1 : -1) * std::exp2(-0.125 * static_cast<double>(i)));
  });
  for (const UnaryOperation operation : {Tan, Asin, Acos, Sinh, Cosh, Asinh, Acosh, Atanh}) {
    for (const Tensor& x : {sweep, angles, around_one}) {
      list.add(label_of(operation), ElementwiseUnaryDescriptor{.operation = operation}, {x}, {.relative = 1e-6});
    }
  }

  const ElementwiseUnaryDescriptor relu{.operation = Clamp, .beta = kInfinity};
  const ElementwiseUnaryDescriptor sigmoid{.operation = Sigmoid};
  for (const int64_t length : kRowLengths) {
    list.add("relu", relu, {list.random({3, length})});
    list.add("sigmoid", sigmoid, {list.random({3, length}, -8, 8)}, kRelative);
  }
  list.add("relu", relu, {special_floats()});
  list.add("relu", relu, {list.random({})});
  list.add("relu", relu, {list.random({150001})});
  list.add("sigmoid", sigmoid, {list.random({1, 53, 41, 67})}, kRelative);
  list.add("crossed bounds", ElementwiseUnaryDescriptor{.operation = Clamp, .alpha = 2, .beta = 1}, {special_floats()});

  for (const DataType type : kIntegerTypes) {
    for (const UnaryOperation operation : enumerators(Identity, Clamp)) {
      list.add(label_of(operation), ElementwiseUnaryDescriptor{.operation = operation, .alpha = -3, .beta = 300},
               {special_integers(type)});
    }
    list.add("relu", relu, {special_integers(type)});
  }
  list.add("not", ElementwiseUnaryDescriptor{.operation = LogicalNot}, {list.random_of(Bool, {3, 67})});
}

void add_binary_cases(CaseList& list) {
  using enum BinaryOperation;
  const auto add = [&](BinaryOperation operation, Inputs inputs) -> OperatorCase& {
    const bool inexact = operation == Pow || operation == Atan2;
    return list.add(label_of(operation), ElementwiseBinaryDescriptor{.operation = operation}, std::move(inputs),
                    inexact ? kRelative : Tolerance{});
  };

  for (const BinaryOperation operation : enumerators(Add, Atan2)) {
    add(operation, {list.random({5, 35}, -4, 4), list.random({5, 35}, -4, 4)});
    add(operation, all_pairs(special_floats(), special_floats()));
    add(operation, {list.random({9}, 0, 4, Float64), list.random({9}, -4, 4, Float64)}).required = false;
    add(operation, all_pairs(special_floats().cast(Float64), special_floats().cast(Float64))).required = false;
  }
  for (const double exponent : {0.0, 0.5, 1.0, 2.0, 3.0, -1.0, -0.75}) {
    add(Pow, {special_floats(), floats({1}, {exponent})});
  }
  for (const auto& [a, b] : broadcast_patterns()) {
    add(Sub, {list.random(a), list.random(b)});
    add(PRelu, {list.random(a), list.random(b)});
    add(Sub, {list.random_of(Int64, a), list.random_of(Int64, b)});
    add(Sub, {list.random_of(Int32, a), list.random_of(Int32, b)});
  }
  for (const int64_t length : kRowLengths) {
    add(Div, {list.random({3, length}), list.random({3, length})});
    add(Mul, {list.random({5, length}), list.random({1, length})});
  }
  // Several strips, of joined rows and of pieces of rows.
  for (const DataType type : {UInt8, Int64}) {
    for (const Shape& b : {Shape{1, 3}, Shape{1400, 1}, Shape{1, 1}}) {
      add(Sub, {list.random_of(type, {1400, 3}), list.random_of(type, b)});
      add(Sub, {list.random_of(type, {b[1], b[0] == 1 ? 1 : 4200}), list.random_of(type, {3, 4200})});
    }
  }
  add(Mod, {list.random({999}, -1e8, 1e8), list.random({999}, -9, 9)});
  add(Sub, {list.random({201, 3}), list.random({1, 3})});
  add(Div, {list.random({1, 7}), list.random({192, 7})});
  for (const Shape& b : {Shape{2, 41, 29, 67}, Shape{2, 1, 1, 67}, Shape{1, 41, 29, 1}, Shape{1, 1, 1, 1}}) {
    add(Add, {list.random({2, 41, 29, 67}), list.random(b)});
  }

  for (const DataType type : kIntegerTypes) {
    for (const BinaryOperation operation : enumerators(Add, ShiftRight)) {
      const bool divides = operation >= Div && operation <= FloorMod;

      if (operation != Atan2) {
        add(operation, all_pairs(special_integers(type, operation != Pow), special_integers(type, !divides)));
      }
    }
  }
  for (const BinaryOperation operation : enumerators(Div, FloorMod)) {
    add(operation, all_pairs(special_integers(Int32), special_integers(Int32))).fails = true;
  }
  for (const BinaryOperation operation : enumerators(And, Xor)) {
    add(operation, {list.random_of(Bool, {3, 67}), list.random_of(Bool, {1, 67})});
  }
}

void add_comparison_cases(CaseList& list) {
  using enum ComparisonOperation;
  for (const ComparisonOperation operation : enumerators(Equal, GreaterOrEqual)) {
    const ComparisonDescriptor compare{.operation = operation};
    list.add(label_of(operation), compare, all_pairs(special_floats(), special_floats()));
    const Tensor doubles = special_floats().cast(Float64);
    list.add(label_of(operation), compare, all_pairs(doubles, doubles)).required = false;
    list.add(label_of(operation), compare, {list.random_of(Bool, {35}), list.random_of(Bool, {35})});
    for (const DataType type : kIntegerTypes) {
      list.add(label_of(operation), compare, all_pairs(special_integers(type), special_integers(type)));
    }
  }

  std::vector<std::pair<Shape, Shape>> patterns = broadcast_patterns();
  for (const auto& [a, b] : patterns) {
    for (const DataType type : kMovedTypes) {
      list.add("", SelectDescriptor{}, {list.random_of(Bool, a), list.random_of(type, b), list.random_of(type, a)});
    }
  }
  patterns.push_back({{1031, 131}, {1, 131}});
  for (const auto& [a, b] : patterns) {
    list.add("less", ComparisonDescriptor{.operation = Less}, {list.random(a), list.random(b)});
    list.add("", SelectDescriptor{}, {list.random_of(Bool, b), list.random(a), list.random(b)});
  }
}

void add_cast_cases(CaseList& list) {
  const std::vector<DataType> types = enumerators(Float32, Bool);
  for (const DataType to : types) {
    const CastDescriptor cast{.type = to};
    const std::string label = text("to {}", to_string(to));
    for (const DataType from : types) {
      const Tensor x = is_integer(from) ? special_integers(from) : special_floats().cast(from);
      list.add(label, cast, {x}).required = from != Float64 && to != Float64;
    }
    list.add(label, cast, {list.random({3, 67}, -300, 300)}).required = to != Float64;
    std::vector<double> limits;  // The floats around the ends of each integer type.
    for (const int bits : {7, 8, 15, 16, 31, 32, 63, 64}) {
      for (const double share : {1 - 0x1p-24, 1.0, 1 + 0x1p-23}) {
        limits.insert(limits.end(), {std::ldexp(share, bits), -std::ldexp(share, bits)});
      }
    }
    list.add(label, cast, {floats({2, std::ssize(limits)}, limits)}).required = to != Float64;
  }

  // Every half, and the ties between neighbouring halves.
  std::vector<uint16_t> bits(1 << 16);
  std::iota(bits.begin(), bits.end(), 0);
  const Tensor widened = Tensor::borrow(Float16, {std::ssize(bits)}, bits.data()).cast(Float32);
  const std::span<const float> values = widened.values<float>();
  const Tensor ties =
      generate(Float32, {std::ssize(bits) - 1}, [&](int64_t i) { return (values[i] + values[i + 1]) / 2; });
  list.add("to float32", CastDescriptor{.type = Float32}, {widened.cast(Float16)});
  for (const Tensor& x : {widened, ties, floats({2}, {65519, 65520})}) {
    list.add("to float16", CastDescriptor{.type = Float16}, {x});
  }

  list.add("to float32", CastDescriptor{.type = Float32}, {list.random({3, 67}, -2e9, 2e9, Int32)});
  list.add("to float32", CastDescriptor{.type = Float32}, {list.random_of(UInt8, {1, 227, 227, 3})});
  list.add("to float32", CastDescriptor{.type = Float32}, {list.random({1031, 131}, -9, 9, Float16)});
}

}  // namespace tercel::operator_tests
