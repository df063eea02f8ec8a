#include "backends/cpu/workloads/elementwise/scalar_loops.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <type_traits>
#include <utility>

#include "core/element_types.h"
#include "core/errors.h"

namespace tercel::cpu {
namespace {

template <typename Result, typename... Arguments, typename Function, size_t... Input>
void run_block(const Block& block, Function function, std::index_sequence<Input...>) {
  const Rows<Result> output = block.output<Result>();
  const int64_t columns = block.columns.extent;
  const int64_t output_step = block.columns.strides[0];
  const int64_t steps[] = {block.step(Input)...};
  const auto run_rows = [&](Rows<const Arguments>... inputs) {
    for (int64_t row = 0; row < block.rows.extent; ++row) {
      for (int64_t column = 0; column < columns; ++column) {
        output.data[row * output.stride + column * output_step] =
            static_cast<Result>(function(inputs.data[row * inputs.stride + column * steps[Input]]...));
      }
    }
  };
  run_rows(block.input<Arguments>(Input)...);
}

using Loop = void (*)(const Block&);

/// Makes a block's loop from a function of elements, which must be stateless: `loop<bool, T, T>(std::less<T>{})`.
template <typename Result, typename... Arguments, typename Function>
Loop loop(Function) {
  return [](const Block& block) {
    run_block<Result, Arguments...>(block, Function{}, std::index_sequence_for<Arguments...>{});
  };
}

template <float Function(float)>
void map_rows(const UnaryArgs& args) {
  for (int64_t row = 0; row < args.rows; ++row) {
    const float* input = args.input.data + row * args.input.stride;
    std::transform(input, input + args.columns, args.output.data + row * args.output.stride, Function);
  }
}

/// Integer operations wrap on overflow, and in C++ only unsigned arithmetic does.
template <typename T>
uint64_t wrapping(T value) {
  return static_cast<uint64_t>(value);
}

template <typename T>
BlockFunction integer_unary(const ElementwiseUnaryDescriptor& unary) {
  switch (unary.operation) {
    case UnaryOperation::Identity:
      return loop<T, T>(std::identity{});
    case UnaryOperation::Abs:
      return loop<T, T>([](T x) { return std::cmp_less(x, 0) ? -wrapping(x) : wrapping(x); });
    case UnaryOperation::Neg:
      return loop<T, T>([](T x) { return -wrapping(x); });
    case UnaryOperation::Sign:
      return loop<T, T>([](T x) { return int{x > 0} - int{std::cmp_less(x, 0)}; });
    case UnaryOperation::Clamp:
      return [low = convert<T>(unary.alpha), high = convert<T>(unary.beta)](const Block& block) {
        run_block<T, T>(
            block, [=](T x) { return std::min(std::max(x, low), high); }, std::index_sequence<0>{});
      };
    default:
      return nullptr;
  }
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
Loop integer_binary(BinaryOperation operation) {
  // Where the sign makes no difference, two types share a loop.
  using U = std::make_unsigned_t<T>;
  constexpr U kBits = 8 * sizeof(T);
  switch (operation) {
    case BinaryOperation::Add:
      return loop<U, U, U>(std::plus<uint64_t>{});
    case BinaryOperation::Sub:
      return loop<U, U, U>(std::minus<uint64_t>{});
    case BinaryOperation::Mul:
      return loop<U, U, U>(std::multiplies<uint64_t>{});
    case BinaryOperation::And:
      return loop<U, U, U>(std::bit_and<U>{});
    case BinaryOperation::Or:
      return loop<U, U, U>(std::bit_or<U>{});
    case BinaryOperation::Xor:
      return loop<U, U, U>(std::bit_xor<U>{});
    case BinaryOperation::Div:
      return loop<T, T, T>([](T a, T b) { return divide(a, b).quotient; });
    case BinaryOperation::FloorDiv:
      return loop<T, T, T>([](T a, T b) { return divide(a, b).floored(b).quotient; });
    case BinaryOperation::Mod:
      return loop<T, T, T>([](T a, T b) { return divide(a, b).remainder; });
    case BinaryOperation::FloorMod:
      return loop<T, T, T>([](T a, T b) { return divide(a, b).floored(b).remainder; });
    case BinaryOperation::Max:
      return loop<T, T, T>([](T a, T b) { return std::max(a, b); });
    case BinaryOperation::Min:
      return loop<T, T, T>([](T a, T b) { return std::min(a, b); });
    case BinaryOperation::Pow:
      return loop<T, T, T>([](T a, T b) { return power(a, b); });
    case BinaryOperation::PRelu:
      return loop<T, T, T>([](T a, T b) { return wrapping(a) * (std::cmp_less(a, 0) ? wrapping(b) : 1); });
    case BinaryOperation::ShiftLeft:
      return loop<U, U, U>([](U a, U b) { return b < kBits ? wrapping(a) << b : 0; });
    case BinaryOperation::ShiftRight:
      return loop<T, T, U>([](T a, U b) { return b < kBits ? a >> b : a >> (kBits - 1) >> 1; });
    default:
      return nullptr;
  }
}

Loop float_binary(BinaryOperation operation) {
  switch (operation) {
    case BinaryOperation::Pow:
      return loop<float, float, float>([](float a, float b) { return std::pow(a, b); });
    case BinaryOperation::Atan2:
      return loop<float, float, float>([](float a, float b) { return std::atan2(a, b); });
    case BinaryOperation::FloorDiv:
      return loop<float, float, float>([](float a, float b) { return std::floor(double{a} / b); });
    case BinaryOperation::Mod:
      return loop<float, float, float>([](float a, float b) { return std::fmod(a, b); });
    case BinaryOperation::FloorMod:
      return loop<float, float, float>([](float a, float b) {
        return Division<float>{0, std::fmod(a, b)}.floored(b).remainder;
      });
    default:
      return nullptr;
  }
}

template <typename T>
Loop comparison(ComparisonOperation operation) {
  switch (operation) {
    case ComparisonOperation::Equal:
      return loop<bool, T, T>(std::equal_to<T>{});
    case ComparisonOperation::NotEqual:
      return loop<bool, T, T>(std::not_equal_to<T>{});
    case ComparisonOperation::Less:
      return loop<bool, T, T>(std::less<T>{});
    case ComparisonOperation::LessOrEqual:
      return loop<bool, T, T>(std::less_equal<T>{});
    case ComparisonOperation::Greater:
      return loop<bool, T, T>(std::greater<T>{});
    case ComparisonOperation::GreaterOrEqual:
      break;
  }
  return loop<bool, T, T>(std::greater_equal<T>{});
}

template <typename T>
IntegerReductionKind integer_reduction_of(ReduceOperation operation, T lowest, T highest) {
  using Wide = std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>;
  const auto finish = [](const void* totals, int64_t count, int64_t divisor, void* output) {
    std::transform(static_cast<const Wide*>(totals), static_cast<const Wide*>(totals) + count, static_cast<T*>(output),
                   [=](Wide total) { return static_cast<T>(total / static_cast<Wide>(divisor)); });
  };
  switch (operation) {
    case ReduceOperation::Product:
      return {1, loop<Wide, Wide, T>(std::multiplies<uint64_t>{}), finish};
    case ReduceOperation::Max:
      return {wrapping(lowest), loop<Wide, Wide, T>([](Wide a, Wide b) { return std::max(a, b); }), finish};
    case ReduceOperation::Min:
      return {wrapping(highest), loop<Wide, Wide, T>([](Wide a, Wide b) { return std::min(a, b); }), finish};
    case ReduceOperation::Sum:
    case ReduceOperation::Mean:
      break;
  }
  return {0, loop<Wide, Wide, T>(std::plus<uint64_t>{}), finish};
}

/// Calls `function(T{})` for an integer type, taking bool as a byte. Other types give an empty result.
template <typename Result = BlockFunction, typename Function>
Result visit_integer(DataType type, Function function) {
  return visit_type(type == DataType::Bool ? DataType::UInt8 : type, [&]<typename T>(T value) -> Result {
    if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
      return function(value);
    } else {
      return {};
    }
  });
}

/// Stands for any element of this size.
template <size_t Size>
struct __attribute__((may_alias)) Element {
  std::byte bytes[Size];
};

template <size_t Size>
Loop select() {
  using T = Element<Size>;
  return loop<T, uint8_t, T, T>([](uint8_t condition, const T& a, const T& b) { return condition != 0 ? a : b; });
}

}  // namespace

UnaryKernel scalar_kernel(UnaryOperation operation) {
  using enum UnaryOperation;
  static constexpr std::pair<UnaryOperation, UnaryKernel> kKernels[] = {
      {Tan, map_rows<tanf>},   {Asin, map_rows<asinf>},   {Acos, map_rows<acosf>},   {Sinh, map_rows<sinhf>},
      {Cosh, map_rows<coshf>}, {Asinh, map_rows<asinhf>}, {Acosh, map_rows<acoshf>}, {Atanh, map_rows<atanhf>},
  };
  for (const auto& [known, kernel] : kKernels) {
    if (known == operation) {
      return kernel;
    }
  }
  return nullptr;
}

BlockFunction scalar_loop(const ElementwiseUnaryDescriptor& unary, DataType type) {
  if (unary.operation == UnaryOperation::LogicalNot) {
    return loop<bool, uint8_t>(std::logical_not<uint8_t>{});
  }

  return visit_integer(type, [&]<typename T>(T) { return integer_unary<T>(unary); });
}

BlockFunction scalar_loop(BinaryOperation operation, DataType type) {
  if (type == DataType::Float32) {
    return float_binary(operation);
  }
  return visit_integer(type, [&]<typename T>(T) { return integer_binary<T>(operation); });
}

BlockFunction scalar_loop(ComparisonOperation operation, DataType type) {
  if (type == DataType::Float32) {
    return comparison<float>(operation);
  }
  return visit_integer(type, [&]<typename T>(T) { return comparison<T>(operation); });
}

BlockFunction select_loop(size_t element_size) {
  return element_size == 1   ? select<1>()
         : element_size == 2 ? select<2>()
         : element_size == 4 ? select<4>()
                             : select<8>();
}

IntegerReductionKind integer_reduction_kind(ReduceOperation operation, DataType type) {
  return visit_integer<IntegerReductionKind>(type, [&]<typename T>(T) {
    return integer_reduction_of<T>(operation, std::numeric_limits<T>::min(),
                                   type == DataType::Bool ? 1 : std::numeric_limits<T>::max());
  });
}

void copy_loop(const Block& block, size_t element_size) {
  if (element_size == 1) {
    run_block<Element<1>, Element<1>>(block, std::identity{}, std::index_sequence<0>{});
  } else {
    run_block<Element<4>, Element<4>>(block, std::identity{}, std::index_sequence<0>{});
  }
}

}  // namespace tercel::cpu
