#include "operators/test_tensors.h"

#include <cmath>
#include <cstring>

#include "core/errors.h"
#include "tercel/detail/reference_outputs.h"

namespace tercel::operator_tests {
namespace {

bool is_close(double actual, double expected, Tolerance tolerance) {
  if (!std::isfinite(expected)) {
    return actual == expected || (std::isnan(actual) && std::isnan(expected));
  }
  return std::abs(actual - expected) <= tolerance.absolute + tolerance.relative * std::abs(expected);
}

template <typename T, typename Matches>
std::string first_mismatch(const Tensor& actual, const Tensor& expected, Matches matches) {
  const Tensor wide_actual = actual.cast(kDataTypeOf<T>);
  const Tensor wide_expected = expected.cast(kDataTypeOf<T>);
  const T* a = wide_actual.values<T>().data();
  const T* e = wide_expected.values<T>().data();
  const int64_t count = element_count(expected.shape());
  for (int64_t i = 0; i < count; ++i) {
    if (!matches(a[i], e[i])) {
      return text("element {} of {} is {}, but should be {}", i, to_string(info_of(actual)), a[i], e[i]);
    }
  }
  return {};
}

}  // namespace

TensorInfo info_of(const Tensor& tensor) {
  return {tensor.type(), tensor.shape()};
}

Tensor generate(DataType type, const Shape& shape, const std::function<double(int64_t)>& value) {
  const Tensor wide(DataType::Float64, shape);
  double* values = wide.mutable_values<double>().data();
  const int64_t count = element_count(shape);
  for (int64_t i = 0; i < count; ++i) {
    values[i] = value(i);
  }
  return wide.cast(type);
}

Tensor tensor(DataType type, const Shape& shape, const std::vector<double>& values) {
  return generate(type, shape, [&](int64_t i) { return values[i % values.size()]; });
}

Tensor floats(const Shape& shape, const std::vector<double>& values) {
  return tensor(DataType::Float32, shape, values);
}

Tensor int64s(const Shape& shape, const std::vector<int64_t>& values) {
  Tensor result(DataType::Int64, shape);
  size_t next = 0;
  std::ranges::generate(result.mutable_values<int64_t>(), [&] { return values[next++ % values.size()]; });
  return result;
}

Tensor counting(const Shape& shape, double first) {
  return generate(DataType::Float32, shape, [&](int64_t i) { return first + static_cast<double>(i); });
}

std::vector<double> numbers_in(const Tensor& tensor) {
  const Tensor wide = tensor.cast(DataType::Float64);
  return {wide.values<double>().begin(), wide.values<double>().end()};
}

std::vector<Tensor> reference_outputs(const Descriptor& descriptor, const Inputs& inputs) {
  return detail::reference_outputs(descriptor, inputs);
}

Tensor reference_output(const Descriptor& descriptor, const Inputs& inputs) {
  return reference_outputs(descriptor, inputs).front();
}

std::string reference_error(const Descriptor& descriptor, const Inputs& inputs) {
  try {
    reference_outputs(descriptor, inputs);
  } catch (const Error& error) {
    return error.what();
  }
  return {};
}

bool same_bits(const Tensor& a, const Tensor& b) {
  return info_of(a) == info_of(b) && (a.byte_size() == 0 || std::memcmp(a.data(), b.data(), a.byte_size()) == 0);
}

std::string difference(const Tensor& actual, const Tensor& expected, Tolerance tolerance) {
  if (info_of(actual) != info_of(expected)) {
    return text("found {}, but expected {}", to_string(info_of(actual)), to_string(info_of(expected)));
  }
  if (same_bits(actual, expected)) {
    return {};
  }
  if (is_float(expected.type())) {
    return first_mismatch<double>(actual, expected, [&](double a, double e) { return is_close(a, e, tolerance); });
  }
  const std::string mismatch = first_mismatch<int64_t>(actual, expected, std::equal_to<>());
  return mismatch.empty() ? "a bool is neither 0 nor 1" : mismatch;
}

}  // namespace tercel::operator_tests
