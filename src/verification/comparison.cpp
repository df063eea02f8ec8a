#include "verification/comparison.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "core/errors.h"

namespace tercel {

double largest_magnitude(const Tensor& tensor) {
  const Tensor doubles = tensor.cast(DataType::Float64);
  double largest = 0;
  for (const double value : doubles.values<double>()) {
    largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
  }
  return largest;
}

Comparison compare(const Tensor& actual, const Tensor& expected, double tolerance, double least_scale) {
  constexpr double kUnlike = std::numeric_limits<double>::infinity();
  if (actual.type() != expected.type() || actual.shape() != expected.shape()) {
    return {kUnlike, text("it is {} {}, but should be {} {}", to_string(actual.type()), to_string(actual.shape()),
                          to_string(expected.type()), to_string(expected.shape()))};
  }
  if (actual.type() == DataType::String) {
    const auto [found, wanted] = std::ranges::mismatch(actual.strings(), expected.strings());
    return found == actual.strings().end()
               ? Comparison()
               : Comparison{kUnlike, text("{} should be {}", quote(*found), quote(*wanted))};
  }
  if (actual.type() == DataType::Map) {
    const Comparison keys = compare(actual.keys(), expected.keys(), 0);
    return keys.difference.empty() ? compare(actual.mapped(), expected.mapped(), tolerance, least_scale) : keys;
  }
  if (actual.type() == DataType::Sequence) {
    Comparison last;
    for (size_t item = 0; item < actual.items().size() && last.difference.empty(); ++item) {
      last = compare(actual.items()[item], expected.items()[item], tolerance, least_scale);
    }
    return last;
  }
  if (actual.byte_size() == 0 || std::memcmp(actual.data(), expected.data(), actual.byte_size()) == 0) {
    return {};
  }
  const Tensor actual_doubles = actual.cast(DataType::Float64);
  const Tensor expected_doubles = expected.cast(DataType::Float64);
  const std::span<const double> found = actual_doubles.values<double>();
  const std::span<const double> wanted = expected_doubles.values<double>();
  const double scale = std::max({largest_magnitude(expected), least_scale, double{std::numeric_limits<float>::min()}});
  Comparison result;
  size_t worst = 0;
  for (size_t index = 0; index < found.size(); ++index) {
    const bool is_same = found[index] == wanted[index] || (std::isnan(found[index]) && std::isnan(wanted[index]));
    const double error = is_same ? 0 : std::abs(found[index] - wanted[index]) / scale;
    if (!(error <= result.error)) {
      result.error = std::isnan(error) ? kUnlike : error;
      worst = index;
    }
  }
  if (!is_float(actual.type()) || result.error > tolerance) {
    result.difference = text("element {} of {} is {:.9g}, but should be {:.9g}", worst, to_string(actual.shape()),
                             found[worst], wanted[worst]);
  }
  return result;
}

Moments::Moments(const Tensor& tensor) : is_exact(!is_float(tensor.type())) {
  const Tensor doubles = tensor.cast(DataType::Float64);
  for (const double value : doubles.values<double>()) {
    if (std::isfinite(value)) {
      ++count;
      sum += value;
      magnitudes += std::abs(value);
      squares += value * value;
    }
  }
}

bool Moments::matches(const Moments& other, double tolerance) const {
  const double allowed = is_exact ? 0 : tolerance;
  return count == other.count && std::abs(sum - other.sum) <= allowed * magnitudes &&
         std::abs(magnitudes - other.magnitudes) <= allowed * magnitudes &&
         std::abs(squares - other.squares) <= allowed * squares;
}

}  // namespace tercel
