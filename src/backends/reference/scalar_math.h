#pragma once

#include <cmath>
#include <cstdint>
#include <type_traits>

namespace tercel::reference {

/// Holds sums and products of a working type: floats gain precision, and integers wrap instead of overflowing.
template <typename T>
using Accumulator = std::conditional_t<std::is_floating_point_v<T>, double, uint64_t>;

template <typename T>
Accumulator<T> widen(T value) {
  return static_cast<Accumulator<T>>(value);
}

template <typename T>
bool is_negative(T value) {
  return value < T{0};
}

/// `a > b` in an order that puts NaN above every number.
template <typename T>
bool is_above(T a, T b) {
  return a > b || (std::isnan(a) && !std::isnan(b));
}

/// `a < b` in an order that puts NaN below every number.
template <typename T>
bool is_below(T a, T b) {
  return a < b || (std::isnan(a) && !std::isnan(b));
}

/// `maximum` and `minimum` give NaN if either operand is NaN.
template <typename T>
T maximum(T a, T b) {
  return is_above(b, a) ? b : a;
}

template <typename T>
T minimum(T a, T b) {
  return is_below(b, a) ? b : a;
}

}  // namespace tercel::reference
