// The loops here are plain C++, which the compiler vectorises: the layers' vectors have only 32-bit lanes.

#include "backends/cpu/kernels/elementwise/typed_kernels.h"

#include "backends/cpu/kernels/entry_points.h"
#include "backends/cpu/kernels/integer_math.h"

#ifdef __clang__
#define TERCEL_INDEPENDENT_ITERATIONS _Pragma("clang loop vectorize(assume_safety)")
#else
#define TERCEL_INDEPENDENT_ITERATIONS _Pragma("GCC ivdep")
#endif

namespace tercel::cpu::TERCEL_SET {
namespace {

template <typename T>
constexpr bool kIsSigned = T(-1) < T(0);

/// An output may lie over an operand of another type.
template <typename T>
struct [[gnu::may_alias]] Aliased {
  T value;
};

template <auto Function, typename Result, typename A, typename B = void, typename C = void>
[[gnu::flatten]] void strip(int64_t count, void* output, const void* a, const void* b, const void* c) {
  TERCEL_INDEPENDENT_ITERATIONS
  for (int64_t at = 0; at < count; ++at) {
    const auto read = [at]<typename T>(const void* operand) {
      return static_cast<const Aliased<T>*>(operand)[at].value;
    };
    Result& result = static_cast<Aliased<Result>*>(output)[at].value;
    const A first = read.template operator()<A>(a);
    if constexpr (__is_same(B, void)) {
      result = static_cast<Result>(Function(first));
    } else if constexpr (__is_same(C, void)) {
      result = static_cast<Result>(Function(first, read.template operator()<B>(b)));
    } else {
      result = static_cast<Result>(Function(first, read.template operator()<B>(b), read.template operator()<C>(c)));
    }
  }
}

// These take vectors too.
constexpr auto kSame = [](auto x) { return x; };
constexpr auto kNeg = [](auto x) { return 0U - x; };
constexpr auto kAdd = [](auto a, auto b) { return a + b; };
constexpr auto kSub = [](auto a, auto b) { return a - b; };
constexpr auto kMul = [](auto a, auto b) { return a * 1U * b; };  // Or uint16 would become int, and overflow.
constexpr auto kAnd = [](auto a, auto b) { return a & b; };
constexpr auto kOr = [](auto a, auto b) { return a | b; };
constexpr auto kXor = [](auto a, auto b) { return a ^ b; };

// NOLINTBEGIN(misc-redundant-expression): only NaN differs from itself.
constexpr auto kMax = [](auto a, auto b) { return ((a != a) | (a > b)) ? a : b; };
constexpr auto kMin = [](auto a, auto b) { return ((a != a) | (a < b)) ? a : b; };

/// Truncates, saturating. NaN gives 0.
template <typename T>
T truncated(float x) {
  constexpr int kValueBits = 8 * sizeof(T) - (kIsSigned<T> ? 1 : 0);
  constexpr auto kHighest = static_cast<T>(~uint64_t{0} >> (64 - kValueBits));
  constexpr float kEnd = 2.0F * static_cast<float>(uint64_t{1} << (kValueBits - 1));
  constexpr float kLowest = kIsSigned<T> ? -kEnd : 0;
  constexpr float kLast = kEnd * (1 - 0x1p-24F);
  const float number = x == x ? x : 0;
  const float raised = number > kLowest ? number : kLowest;
  const auto inside = static_cast<T>(raised < kLast ? raised : kLast);
  return x >= kEnd ? kHighest : inside;
}

/// The same, for a type whose values fit int32. The compiler would make a mask of each of those choices.
template <typename T>
[[gnu::flatten]] void truncate_in_lanes(int64_t count, void* output, const void* a, const void*, const void*) {
  constexpr float kEnd = 2.0F * static_cast<float>(uint64_t{1} << (8 * sizeof(T) - (kIsSigned<T> ? 2 : 1)));
  for_each_vector(count, [&](int64_t at, auto lanes) {
    const Vec x = load(static_cast<const float*>(a) + at, lanes);
    const Vec inside = min(max(x == x ? x : Vec{}, splat(kIsSigned<T> ? -kEnd : 0)), splat(kEnd * (1 - 0x1p-24F)));
    Ints integers = __builtin_convertvector(inside, Ints);
    if constexpr (sizeof(T) == sizeof(float)) {
      integers = x >= kEnd ? Ints{} + INT32_MAX : integers;
    }
    store_ints(static_cast<T*>(output) + at, integers, lanes);
  });
}
// NOLINTEND(misc-redundant-expression)

constexpr auto kClamp = [](auto x, auto low, auto high) {
  const auto raised = x < low ? low : x;
  return high < raised ? high : raised;
};
constexpr auto kSelect = [](uint8_t condition, auto a, auto b) { return condition != 0 ? a : b; };
constexpr auto kEqual = [](auto a, auto b) { return a == b; };
constexpr auto kNotEqual = [](auto a, auto b) { return a != b; };
constexpr auto kLess = [](auto a, auto b) { return a < b; };
constexpr auto kLessOrEqual = [](auto a, auto b) { return a <= b; };

template <typename T>
T sign_of(T x) {
  return x > 0 ? T(1) : kIsSigned<T> && x < T(0) ? T(-1) : x;
}

template <typename T, typename U>
U size_of(T x) {
  return static_cast<U>(x < 0 ? 0U - static_cast<U>(x) : static_cast<U>(x));
}

/// exp(x) = (1 + fraction) * 2^power, for |x| < 2^50.
struct Exponential {
  explicit Exponential(double x) {
    constexpr double kRounder = 0x1.8p52;  // Adding it leaves the nearest integer in the low bits.
    const double biased = x * 0x1.71547652b82fep0 + kRounder;
    const double turns = biased - kRounder;
    power = __builtin_bit_cast(uint64_t, biased) - __builtin_bit_cast(uint64_t, kRounder);
    const double rest = (x - turns * 0x1.62e42feep-1) - turns * 0x1.a39ef35793c76p-33;  // ln 2, in two pieces.
    double series = 1;  // Taylor's, whose next term is below 2^-57.
    TERCEL_UNROLL
    for (int term = 13; term > 1; --term) {
      series = 1 + series * (rest * (1.0 / term));
    }
    fraction = rest * series;
  }

  double fraction;
  uint64_t power;  ///< In two's complement. It is unsigned so that what a NaN makes of it may wrap.
};

/// For a power from -1022 to 1023.
double two_to(uint64_t power) {
  return __builtin_bit_cast(double, (power + 1023) << 52);
}

double exp(double x) {
  const Exponential parts(kClamp(x, -746.0, 710.0));
  const uint64_t half = (parts.power + 2048) / 2 - 1024;  // Two factors can reach denormals and infinity.
  return (1 + parts.fraction) * two_to(half) * two_to(parts.power - half);
}

double tanh(double x) {
  const Exponential parts(kClamp(2 * __builtin_fabs(x), 0.0, 40.0));
  const double less_one = two_to(parts.power) * parts.fraction + (two_to(parts.power) - 1);
  return __builtin_copysign(less_one / (less_one + 2), x);
}

double sigmoid(double x) {
  const double small = exp(-__builtin_fabs(x));
  return (x < 0 ? small : 1) / (1 + small);
}

template <auto Combine, typename T, int Count>
T fold_lanes(VectorOf<T, Count> lanes) {
  if constexpr (Count == 2) {
    return static_cast<T>(Combine(lanes[0], lanes[1]));
  } else {
    VectorOf<T, Count / 2> halves[2];
    __builtin_memcpy(halves, &lanes, sizeof(lanes));
    return fold_lanes<Combine, T, Count / 2>(Combine(halves[0], halves[1]));
  }
}

/// The vectors are short, since rows often are. A `Combine` that `Picks` one of its operands may meet a value twice.
template <auto Combine, bool Picks, typename Total, typename T>
Total fold_row(Total total, const T* values, int64_t count) {
  constexpr int kCount = (sizeof(Total) <= 2 || sizeof(Vec) == 16 ? 16 : 32) / sizeof(Total);
  using Totals = VectorOf<Total, kCount>;
  const auto read = [&](int64_t at) {
    VectorOf<T, kCount> lanes;
    __builtin_memcpy(&lanes, values + at, sizeof(lanes));
    return __builtin_convertvector(lanes, Totals);
  };
  int64_t at = 0;
  if (count >= kCount) {
    Totals lanes = read(0);
    for (at = kCount; at + 2 * kCount <= count; at += 2 * kCount) {
      lanes = Combine(lanes, Combine(read(at), read(at + kCount)));
    }
    for (; at + kCount <= count || (Picks && at < count); at += kCount) {
      lanes = Combine(lanes, read(smaller(at, count - kCount)));
    }
    total = static_cast<Total>(Combine(total, fold_lanes<Combine, Total, kCount>(lanes)));
  }
  for (; at < count; ++at) {
    hide(at);  // Vectorising so short a loop would only add code.
    total = static_cast<Total>(Combine(total, static_cast<Total>(values[at])));
  }
  return total;
}

template <auto Combine, bool Picks, typename Total, typename T>
[[gnu::flatten]] void fold(const FoldArgs& args) {
  constexpr auto kCombineValue = [](Total total, T value) { return Combine(total, static_cast<Total>(value)); };
  const auto [rows, columns, values, totals, along_rows] = args;
  for (int64_t row = 0; row < rows; ++row) {
    const T* from = static_cast<const T*>(values.data) + row * values.stride;
    Total* to = static_cast<Total*>(totals.data) + row * totals.stride;
    if (along_rows) {
      *to = fold_row<Combine, Picks>(*to, from, columns);
    } else {
      strip<kCombineValue, Total, Total, T>(columns, to, to, from, nullptr);
    }
  }
}

/// Products of other types than float32 are too rare to be worth vectors.
template <typename Total, typename T>
void multiply_totals(const FoldArgs& args) {
  for (int64_t row = 0; row < args.rows; ++row) {
    const T* from = static_cast<const T*>(args.values.data) + row * args.values.stride;
    Total* to = static_cast<Total*>(args.totals.data) + row * args.totals.stride;
    for (int64_t column = 0; column < args.columns; ++column) {
      hide(column);
      to[args.along_rows ? 0 : column] *= static_cast<Total>(from[column]);
    }
  }
}

/// Rounds half to even, as Requantizer does. The product is raised by 2^62, since few sets can shift a signed int64.
template <typename Sum>
bool requantize(const WideRequantizeArgs& args) {
  constexpr int kCount = kLanes / 2;
  using Longs = VectorOf<int64_t, kCount>;
  using Words = VectorOf<uint64_t, kCount>;
  const auto [rows, count, sums, offsets, mantissas, shifts, range, output] = args;
  if (count < kCount) {
    return false;
  }
  const Words raise = Words{} + (uint64_t{1} << kLongestVectorShift);
  Words overflows{};
  for (int64_t next = 0; next < count; next += kCount) {
    const int64_t at = smaller(next, count - kCount);  // The last vector may overlap.
    const auto read = [at]<typename T>(const T* values) {
      VectorOf<T, kCount> lanes;
      __builtin_memcpy(&lanes, values + at, sizeof(lanes));
      return __builtin_convertvector(lanes, Words);
    };
    const Words offset = read(offsets);
    const Words mantissa = read(mantissas);
    const Words shift = read(shifts);
    const Words raised_half = raise + (~Words{} >> (65 - shift));
    const Words lowering = static_cast<uint64_t>(range.zero_point) - (raise >> shift);
    for (int64_t row = 0; row < rows; ++row) {
      const Words sum = offset + read(static_cast<const Sum*>(sums.data) + row * sums.stride);
      const Words product = sum * mantissa;
      const auto moved =
          __builtin_bit_cast(Longs, ((product + raised_half + (product >> shift & 1)) >> shift) + lowering);
      const Longs clamped = kClamp(moved, Longs{} + range.min, Longs{} + range.max);
      const auto narrow = __builtin_convertvector(__builtin_convertvector(clamped, VectorOf<uint32_t, kCount>),
                                                  VectorOf<uint16_t, kCount>);
      __builtin_memcpy(output.data + row * output.stride + at, &narrow, sizeof(narrow));
      overflows |= sum + (uint64_t{1} << 31);
    }
  }
  return fold_lanes<kOr, uint64_t, kCount>(overflows) >> 32 == 0;
}

/// Where the sign makes no difference, `T` shares the loops of `U`, its unsigned type, in which overflow wraps.
template <typename T, typename U>
constexpr TypedKernels integer_kernels() {
  TypedKernels kernels{
      .identity = strip<kSame, U, U>,
      .abs = strip<kSame, U, U>,
      .neg = strip<kNeg, U, U>,
      .sign = strip<sign_of<T>, T, T>,
      .clamp = strip<kClamp, T, T, T, T>,
      .add = strip<kAdd, U, U, U>,
      .sub = strip<kSub, U, U, U>,
      .mul = strip<kMul, U, U, U>,
      .max = strip<kMax, T, T, T>,
      .min = strip<kMin, T, T, T>,
      .bit_and = strip<kAnd, U, U, U>,
      .bit_or = strip<kOr, U, U, U>,
      .bit_xor = strip<kXor, U, U, U>,
      .equal = strip<kEqual, uint8_t, U, U>,
      .not_equal = strip<kNotEqual, uint8_t, U, U>,
      .less = strip<kLess, uint8_t, T, T>,
      .less_or_equal = strip<kLessOrEqual, uint8_t, T, T>,
      .select = strip<kSelect, U, uint8_t, U, U>,
      .to_float = strip<kSame, float, T>,
      .to_int32 = strip<kSame, uint32_t, T>,
      .to_int64 = strip<kSame, uint64_t, T>,
      .sum = fold<kAdd, false, uint64_t, T>,
      .product = multiply_totals<uint64_t, T>,
      .largest = fold<kMax, true, T, T>,
      .least = fold<kMin, true, T, T>,
  };
  if constexpr (sizeof(T) < sizeof(int32_t) || __is_same(T, int32_t)) {
    kernels.from_float = truncate_in_lanes<T>;
  } else {
    kernels.from_float = strip<truncated<T>, T, float>;
  }
  if constexpr (kIsSigned<T>) {
    kernels.abs = strip<size_of<T, U>, U, T>;
  }
  if constexpr (kIsSigned<T> && sizeof(T) >= sizeof(int32_t)) {
    kernels.requantize = requantize<T>;
  }
  return kernels;
}

template <typename T>
constexpr TypedKernels float_comparisons(TypedKernels kernels) {
  kernels.equal = strip<kEqual, uint8_t, T, T>;
  kernels.not_equal = strip<kNotEqual, uint8_t, T, T>;
  kernels.less = strip<kLess, uint8_t, T, T>;
  kernels.less_or_equal = strip<kLessOrEqual, uint8_t, T, T>;
  return kernels;
}

constexpr auto kAbs = [](double x) { return __builtin_fabs(x); };
constexpr auto kMinus = [](double x) { return -x; };
constexpr auto kFloor = [](double x) { return __builtin_floor(x); };
constexpr auto kCeil = [](double x) { return __builtin_ceil(x); };
constexpr auto kReciprocal = [](double x) { return 1 / x; };
constexpr auto kSqrt = [](double x) { return __builtin_sqrt(x); };
constexpr auto kDiv = [](double a, double b) { return a / b; };

template <auto Function>
constexpr StripKernel kOfDouble = strip<Function, double, double>;

template <auto Function>
constexpr StripKernel kOfDoubles = strip<Function, double, double, double>;

}  // namespace

constinit const TypedKernelTable kTypedKernels{
    .int8 = integer_kernels<int8_t, uint8_t>(),
    .uint8 = integer_kernels<uint8_t, uint8_t>(),
    .int16 = integer_kernels<int16_t, uint16_t>(),
    .uint16 = integer_kernels<uint16_t, uint16_t>(),
    .int32 = integer_kernels<int32_t, uint32_t>(),
    .uint32 = integer_kernels<uint32_t, uint32_t>(),
    .int64 = integer_kernels<int64_t, uint64_t>(),
    .uint64 = integer_kernels<uint64_t, uint64_t>(),
    .float32 = float_comparisons<float>({
        .add = strip<kAdd, float, float, float>,
        .mul = strip<kMul, float, float, float>,
        .max = strip<kMax, float, float, float>,
        .min = strip<kMin, float, float, float>,
        .product = fold<kMul, false, double, float>,
    }),
    .float64 = float_comparisons<double>({
        .identity = strip<kSame, uint64_t, uint64_t>,
        .abs = kOfDouble<kAbs>,
        .neg = kOfDouble<kMinus>,
        .sign = kOfDouble<sign_of<double>>,
        .clamp = strip<kClamp, double, double, double, double>,
        .floor = kOfDouble<kFloor>,
        .ceil = kOfDouble<kCeil>,
        .reciprocal = kOfDouble<kReciprocal>,
        .sqrt = kOfDouble<kSqrt>,
        .exp = kOfDouble<exp>,
        .tanh = kOfDouble<tanh>,
        .sigmoid = kOfDouble<sigmoid>,
        .add = kOfDoubles<kAdd>,
        .sub = kOfDoubles<kSub>,
        .mul = kOfDoubles<kMul>,
        .div = kOfDoubles<kDiv>,
        .max = kOfDoubles<kMax>,
        .min = kOfDoubles<kMin>,
        .from_float = strip<kSame, double, float>,
        .to_float = strip<kSame, float, double>,
        .sum = fold<kAdd, false, double, double>,
        .product = multiply_totals<double, double>,
        .largest = fold<kMax, true, double, double>,
        .least = fold<kMin, true, double, double>,
    }),
};

}  // namespace tercel::cpu::TERCEL_SET
