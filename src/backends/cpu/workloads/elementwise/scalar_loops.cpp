#include "backends/cpu/workloads/elementwise/scalar_loops.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <type_traits>
#include <utility>

#include "core/element_types.h"
#include "core/errors.h"

namespace tercel::cpu {
namespace {

/// Makes a kernel from a function of two elements, which must be stateless.
template <typename T, typename B = T, typename Function>
StripKernel loop(Function) {
  return [](int64_t count, void* output, const void* a, const void* b, const void* /*c*/) {
    const auto* first = static_cast<const T*>(a);
    std::transform(first, first + count, static_cast<const B*>(b), static_cast<T*>(output),
                   [](T x, B y) { return static_cast<T>(Function{}(x, y)); });
  };
}

/// Integer operations wrap on overflow, and in C++ only unsigned arithmetic does.
template <typename T>
uint64_t wrapping(T value) {
  return static_cast<uint64_t>(value);
}

template <typename T>
struct Division {
  T quotient;
  T remainder;

  /// Converts C's truncating division to floor division, as in Python.
  Division floored(T divisor) const {
    const bool rounded_up = remainder != 0 && (remainder < T{0}) != (divisor < T{0});
    return rounded_up ? Division{static_cast<T>(quotient - 1), static_cast<T>(remainder + divisor)} : *this;
  }
};

template <typename T>
Division<T> divide(T a, T b) {
  if (b == 0) {
    invalid("an integer is divided by zero");
  }
  // The lowest value over -1 would trap.
  if (std::cmp_equal(b, -1)) {
    return {static_cast<T>(-wrapping(a)), 0};
  }
  return {static_cast<T>(a / b), static_cast<T>(a % b)};
}

/// Doubles divide int32 exactly, and in vectors. Only positive divisors take that way, since they cannot overflow.
void divide_in_doubles(int64_t count, void* output, const void* a, const void* b, const void* /*c*/) {
  using T = int32_t;
  constexpr int64_t kCount = 4;
  using Lanes = T __attribute__((vector_size(kCount * sizeof(T))));
  using Doubles = double __attribute__((vector_size(kCount * sizeof(double))));
  const auto* dividends = static_cast<const T*>(a);
  const auto* divisors = static_cast<const T*>(b);
  auto* quotients = static_cast<T*>(output);
  for (int64_t at = 0; at < count; at += kCount) {
    const int64_t end = std::min(at + kCount, count);
    if (end < at + kCount ||
        std::min(std::min(divisors[at], divisors[at + 1]), std::min(divisors[at + 2], divisors[at + 3])) <= 0) {
      std::transform(dividends + at, dividends + end, divisors + at, quotients + at,
                     [](T x, T y) { return divide(x, y).quotient; });
      continue;
    }
    Lanes x;
    Lanes y;
    std::memcpy(&x, dividends + at, sizeof(x));
    std::memcpy(&y, divisors + at, sizeof(y));
    x = __builtin_convertvector(__builtin_convertvector(x, Doubles) / __builtin_convertvector(y, Doubles), Lanes);
    std::memcpy(quotients + at, &x, sizeof(x));
  }
}

/// Exponentiation by squaring, modulo 2^64.
template <typename T>
uint64_t power(T base, T exponent) {
  const bool inverts = std::cmp_less(exponent, 0);
  uint64_t factor = wrapping(inverts ? divide(T{1}, base).quotient : base);
  uint64_t product = 1;
  for (uint64_t rest = inverts ? -wrapping(exponent) : wrapping(exponent); rest > 0; rest /= 2) {
    product *= rest % 2 == 1 ? factor : 1;
    factor *= factor;
  }
  return product;
}

template <typename T>
StripKernel integer_binary(BinaryOperation operation) {
  // Where the sign makes no difference, two types share a loop.
  using U = std::make_unsigned_t<T>;
  constexpr U kBits = 8 * sizeof(T);
  switch (operation) {
    case BinaryOperation::Div:
      if constexpr (std::is_same_v<T, int32_t>) {
        return divide_in_doubles;
      }
      return loop<T>([](T a, T b) { return divide(a, b).quotient; });
    case BinaryOperation::FloorDiv:
      return loop<T>([](T a, T b) { return divide(a, b).floored(b).quotient; });
    case BinaryOperation::Mod:
      return loop<T>([](T a, T b) { return divide(a, b).remainder; });
    case BinaryOperation::FloorMod:
      return loop<T>([](T a, T b) { return divide(a, b).floored(b).remainder; });
    case BinaryOperation::Pow:
      return loop<T>([](T a, T b) { return power(a, b); });
    case BinaryOperation::PRelu:
      return loop<T>([](T a, T b) { return wrapping(a) * (std::cmp_less(a, 0) ? wrapping(b) : 1); });
    case BinaryOperation::ShiftLeft:
      return loop<U>([](U a, U b) { return b < kBits ? wrapping(a) << b : 0; });
    case BinaryOperation::ShiftRight:
      return loop<T, U>([](T a, U b) { return b < kBits ? a >> b : a >> (kBits - 1) >> 1; });
    default:
      return nullptr;
  }
}

/// fmod, which the C library works out bit by bit. With a small quotient, each step here is exact in a double.
float remainder_of(float a, float b) {
  const double quotient = double{a} / b;
  if (!(std::abs(quotient) < 0x1p26) || std::isinf(b)) {
    return std::fmod(a, b);
  }
  return std::copysign(static_cast<float>(a - static_cast<int32_t>(quotient) * double{b}), a);
}

StripKernel float_binary(BinaryOperation operation) {
  switch (operation) {
    case BinaryOperation::Pow:
      return loop<float>([](float a, float b) { return std::pow(a, b); });
    case BinaryOperation::Atan2:
      return loop<float>([](float a, float b) { return std::atan2(a, b); });
    case BinaryOperation::FloorDiv:
      return loop<float>([](float a, float b) { return std::floor(double{a} / b); });
    case BinaryOperation::Mod:
      return loop<float>([](float a, float b) { return remainder_of(a, b); });
    case BinaryOperation::FloorMod:
      return loop<float>([](float a, float b) { return Division<float>{0, remainder_of(a, b)}.floored(b).remainder; });
    default:
      return nullptr;
  }
}

}  // namespace

StripKernel scalar_loop(BinaryOperation operation, DataType type) {
  return visit_type(type, [&]<typename T>(T) -> StripKernel {
    if constexpr (std::is_same_v<T, float>) {
      return float_binary(operation);
    } else if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
      return integer_binary<T>(operation);
    } else {
      return nullptr;
    }
  });
}

}  // namespace tercel::cpu
