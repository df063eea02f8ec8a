#include "core/errors.h"
#include "operators/operator_cases.h"

namespace tercel::operator_tests {
namespace {

/// Square, with `value` on the diagonal: at each position of a row, and of a column.
Tensor with_diagonal(CaseList& list, int64_t size, float value) {
  Tensor x = list.random({size, size});
  for (int64_t i = 0; i < size; ++i) {
    x.mutable_values<float>()[i * size + i] = value;
  }
  return x;
}

/// Each row length as the axis that is worked along, and as the one that is not.
std::vector<Tensor> matrices_of_each_length(CaseList& list, double bound) {
  std::vector<Tensor> matrices(kRowLengths.size());
  std::ranges::transform(kRowLengths, matrices.begin(), [&](int64_t length) {
    return list.random({5, length}, -bound, bound);
  });
  return matrices;
}

std::string describe(AxisSet axes) {
  return "axes " + axes.to_string();
}

}  // namespace

void add_reduction_cases(CaseList& list) {
  using enum ReduceOperation;
  const auto reduce = [&](ReduceOperation operation, const Tensor& x, AxisSet axes) -> OperatorCase& {
    return list.add(label_of(operation) + ", " + describe(axes), ReduceDescriptor{{}, operation, axes}, {x},
                    operation >= Max ? Tolerance{} : Tolerance{.absolute = 1e-5, .relative = 1e-5});
  };
  const auto find_extremes = [&](const Tensor& x, size_t axis) {
    for (const bool largest : {false, true}) {
      for (const bool last : {false, true}) {
        list.add(text("axis {}, largest {}, last {}", axis, largest, last),
                 ArgReduceDescriptor{{}, axis, largest, last}, {x});
      }
    }
  };

  std::vector<Tensor> matrices = matrices_of_each_length(list, 1.5);
  for (const float special : {kNan, kInfinity, -kInfinity}) {
    matrices.push_back(with_diagonal(list, 33, special));
  }
  matrices.push_back(floats({3, 19}, {-kInfinity}));
  matrices.push_back(floats({3, 37}, {1, kNan, 2, 0, 2}));
  matrices.push_back(floats({7, 67}, {1, 0, 2, 0, 2}));
  for (const size_t axis : {0, 1}) {
    for (const Tensor& x : matrices) {
      for (const ReduceOperation operation : enumerators(Sum, Min)) {
        reduce(operation, x, AxisSet().set(axis));
      }
      find_extremes(x, axis);
    }
  }

  for (const Shape& shape :
       {Shape{2, 3, 4, 8}, Shape{3, 7, 7, 100}, Shape{1, 57, 61, 4}}) {  // Whole quads of channels.
    for (const AxisSet axes : {0b0001, 0b0110, 0b0111}) {
      reduce(Mean, list.random(shape), axes);
      reduce(Sum, list.random(shape, 0, 1), axes);
    }
  }

  for (const ReduceOperation operation : enumerators(Sum, Min)) {
    for (unsigned axes = 0; axes < 16; ++axes) {
      reduce(operation, list.random({2, 3, 4, 19}, 0.7, 1.3), axes);
    }
    reduce(operation, list.random({}), 0);
    for (const DataType type : {DataType::Float32, DataType::Int32}) {
      reduce(operation, Tensor(type, {3, 0}), 0b10);
      reduce(operation, Tensor(type, {0, 3}), 0b01);
    }
    for (const DataType type : enumerators(DataType::Float64, operation >= Max ? DataType::Bool : DataType::UInt64)) {
      for (const AxisSet axes : {0b010, 0b101}) {
        reduce(operation, list.random({3, 5, 7}, -100, 100, type), axes).required = type != DataType::Float64;
        const Tensor long_rows = list.random({2, 3, 71}, type == DataType::Float64 ? 0.5 : -100,
                                             type == DataType::Float64 ? 1.5 : 100, type);
        reduce(operation, long_rows, axes).required = type != DataType::Float64;
      }
    }
  }

  for (const float special : {kNan, -kInfinity}) {
    const Tensor doubles = with_diagonal(list, 19, special).cast(DataType::Float64);
    for (const ReduceOperation operation : enumerators(Sum, Min)) {
      reduce(operation, doubles, 0b01).required = false;
      reduce(operation, doubles, 0b10).required = false;
      reduce(operation, Tensor(DataType::Float64, {3, 0}), 0b10).required = false;
      reduce(operation, floats({37, 3}, {1, 2, special, 3, 0.5, -1, 0.25}), 0b10);
    }
  }

  // Large enough for many tasks, and long enough for a plain float32 sum to drift.
  const Tensor features = list.random({2, 37, 29, 67}, 0, 1);
  for (const AxisSet axes : {0b0110, 0b1000, 0b0001, 0b1110, 0b1111}) {
    reduce(Mean, features, axes);
    reduce(Max, features, axes);
  }
  // Totals of totals of chunks, and channels that are cut into pieces.
  reduce(Mean, list.random({16519, 3}, 0, 1), 0b01);
  reduce(Mean, list.random({2, 131, 263}, 0, 1), 0b010);
  find_extremes(features, 1);
  find_extremes(features, 3);
  find_extremes(floats({35, 21}, {-0.0, 0, 0, -0.0}), 1);
  for (const DataType type :
       {DataType::Int8, DataType::UInt8, DataType::Int16, DataType::UInt16, DataType::Int32, DataType::Int64}) {
    for (const Shape& shape : {Shape{3, 19, 5}, Shape{2, 5, 37}, Shape{37, 3, 1}, Shape{3, 37, 1}}) {
      find_extremes(list.random(shape, -9, 9, DataType::Int32).cast(type), 1);
    }
  }

  const Tensor ties = list.random({3, 19, 5}, -9, 9, DataType::Int8).cast(DataType::Float32);
  for (const bool variant : {false, true}) {
    for (const int64_t k : {1, 7, 9, 19}) {
      const TopKDescriptor top{.axis = 1, .k = k, .largest = variant};
      for (const DataType type : {DataType::Float32, DataType::Int8, DataType::Int64}) {
        list.add(text("k {}", k), top, {ties.cast(type)});
      }
      list.add(text("k {}", k), top, {floats({2, 19}, {0, kNan, -0.0, -kInfinity, 2, -kNan, kInfinity, -3})});
      list.add(text("k {}", k), top, {int64s({1, 19}, {INT64_MIN, INT64_MAX, INT64_MIN})});
    }
    list.add("many tasks", TopKDescriptor{.axis = 1, .k = 30, .largest = variant}, {list.random({20, 1000})});
    for (const Tensor& x :
         {list.random({300, 1}, -9, 9, DataType::Int64), list.random({1, 1}), Tensor(DataType::Int8, {0, 1}),
          floats({19, 1}, {0, kNan, -0.0, -kInfinity, 2, -kNan, kInfinity, -3})}) {
      list.add(variant ? "sorted" : "in order", UniqueDescriptor{.sorted = variant}, {x});
    }
  }
}

void add_scan_cases(CaseList& list) {
  // One line, interleaved lines with a remainder, narrow and wide strips, and more than one strip.
  const std::vector<Shape> shapes{{1, 1500, 1}, {7, 33, 1}, {3, 20, 3}, {2, 9, 8}, {2, 5, 29}, {1, 3, 600}, {4, 1, 5}};
  for (const Shape& shape : shapes) {
    for (const int form : {0, 1, 2, 3}) {
      CumulativeDescriptor scan{.axis = 1, .exclusive = (form & 1) != 0, .reverse = (form & 2) != 0};
      const std::string label = text("form {}", form);
      list.add(label, scan, {list.random(shape)}, {.absolute = 1e-5, .relative = 1e-6});
      list.add(label, scan, {list.random(shape, -2e9, 2e9, form < 2 ? DataType::Int32 : DataType::Int64)});
      scan.product = true;
      list.add(label + ", product", scan, {list.random(shape, 0.9, 1.1)}, {.absolute = 0, .relative = 1e-4});
      list.add(label + ", product", scan, {list.random(shape, 1, 9, form < 2 ? DataType::UInt64 : DataType::Int32)});
    }
  }
  list.add("", CumulativeDescriptor{}, {list.random({9, 11}, -1, 1, DataType::Float64)}).required = false;
  list.add("product", CumulativeDescriptor{.product = true}, {list.random({9, 3}, -9, 9, DataType::Int16)}).required =
      false;
}

void add_normalization_cases(CaseList& list) {
  for (const bool has_zero_point : {false, true}) {
    for (const Tensor& x : {list.random({3, 2, 33}, -1, 3), list.random({1500}, 1, 2), list.random({5, 1}, 0, 0)}) {
      list.add(has_zero_point ? "asymmetric" : "symmetric", RoundRowsDescriptor{.has_zero_point = has_zero_point}, {x})
          .required = false;
    }
  }
  const auto softmax = [&](const Tensor& x, size_t axis) {
    // A logit's rounding error of 2^-24 * |x - max| becomes the result's relative error.
    list.add(text("axis {}", axis), SoftmaxDescriptor{{}, axis, false}, {x}, {.absolute = 2e-38, .relative = 1e-5});
    list.add(text("axis {}, log", axis), SoftmaxDescriptor{{}, axis, true}, {x}, {.absolute = 2e-6, .relative = 1e-5});
  };
  const auto normalize = [&](const Tensor& x, AxisSet axes, double absolute = 1e-5) {
    for (const bool subtract_mean : {false, true}) {
      list.add(text("{}, subtract mean {}", describe(axes), subtract_mean),
               NormalizeDescriptor{.axes = axes, .epsilon = 1e-3F, .subtract_mean = subtract_mean}, {x},
               {.absolute = absolute, .relative = 1e-5});
    }
  };

  std::vector<Tensor> matrices = matrices_of_each_length(list, 8);
  matrices.push_back(with_diagonal(list, 19, -kInfinity));
  matrices.push_back(floats({3, 19}, {5}));
  matrices.push_back(list.random({37, 2}, -8, 8));
  matrices.push_back(floats({3, 4}, {1, 2, 3, 4, 5, kNan, 7}));
  for (const size_t axis : {0, 1}) {
    for (const Tensor& x : matrices) {
      softmax(x, axis);
      normalize(x, AxisSet().set(axis));
    }
    softmax(list.random({5, 19}, 9990, 10000), axis);
    softmax(list.random({5, 19}, -10000, -9990), axis);
    softmax(with_diagonal(list, 19, 1e30F), axis);
    softmax(with_diagonal(list, 19, kInfinity), axis);
    softmax(floats({3, 19}, {-kInfinity}), axis);
    for (const int64_t size : {3, 19, 131}) {
      list.add(text("axis {}, log, confident", axis), SoftmaxDescriptor{{}, axis, true},
               {with_diagonal(list, size, 24)}, {.absolute = 0, .relative = 1e-5});
    }
    // float32 holds a mean of 40000 to 0.002; a variance from the sum of squares would be wrong altogether.
    normalize(list.random({37, 37}, 40000, 40004), AxisSet().set(axis), 1e-2);
  }
  for (unsigned axes = 0; axes < 16; ++axes) {
    normalize(list.random({2, 3, 4, 19}), axes);
  }
  normalize(list.random({2, 15, 4, 6}), 0b1010);
  for (const int64_t length : kRowLengths) {
    const NormalizeDescriptor rows{.axes = 0b100, .epsilon = 1e-3F, .subtract_mean = length % 2 == 0};
    const Tensor x = list.random({2, 3, length});
    const Tensor factors = list.random({length});
    list.add("scale", rows, {x, factors}, {.absolute = 1e-5});
    list.add("shift", rows, {x, std::nullopt, factors}, {.absolute = 1e-5});
    list.add("scale and shift", rows, {x, factors, list.random({length})}, {.absolute = 1e-5});
  }
  for (const int64_t length : {4, 96, 100, 768, 1028, 2052, 8196}) {  // Whole quads, from one work item's to too many.
    normalize(list.random({3, length}, 1, 3), 0b10);
    list.add("scale and shift", NormalizeDescriptor{.axes = 0b10},
             {list.random({37, length}), list.random({length}), list.random({length})}, {.absolute = 1e-5});
  }
  softmax(list.random({2, 3, 5, 7}), 1);

  const Tensor features = list.random({2, 31, 29, 67}, -4, 4);
  softmax(features, 1);
  softmax(features, 3);
  softmax(list.random({1, 30011}, -4, 4), 1);
  for (const AxisSet axes : {0b0110, 0b1000, 0b1110}) {
    normalize(features, axes);
  }
}

}  // namespace tercel::operator_tests
