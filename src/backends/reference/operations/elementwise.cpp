#include <algorithm>
#include <cmath>
#include <concepts>
#include <numbers>

#include "backends/reference/integer_arithmetic.h"
#include "backends/reference/operations.h"
#include "backends/reference/scalar_math.h"
#include "backends/reference/walk.h"
#include "backends/reference/working_type.h"
#include "core/errors.h"

namespace tercel::reference {
namespace {

[[noreturn]] void throw_wrong_type() {
  fail(ErrorKind::Internal, "an elementwise operation was given a type that it does not take");
}

template <typename T>
T clamp(T x, T low, T high) {
  return std::min(std::max(x, low), high);  // Both return their first argument if it is NaN.
}

double sigmoid(double x) {
  return 1 / (1 + std::exp(-x));
}

double softplus(double x) {
  return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x)));
}

double float_unary(UnaryOperation operation, double x, double alpha, double beta) {
  using enum UnaryOperation;
  switch (operation) {
    case Identity:
      return x;
    case Abs:
      return std::abs(x);
    case Neg:
      return -x;
    case Sign:
      return x == 0 || std::isnan(x) ? x : std::copysign(1.0, x);
    case Clamp:
      return clamp(x, alpha, beta);
    case Ceil:
      return std::ceil(x);
    case Floor:
      return std::floor(x);
    case Round:
      return std::nearbyint(x);
    case Reciprocal:
      return 1 / x;
    case Sqrt:
      return std::sqrt(x);
    case Rsqrt:
      return 1 / std::sqrt(x);
    case Exp:
      return std::exp(x);
    case Log:
      return std::log(x);
    case Erf:
      return std::erf(x);
    case Sin:
      return std::sin(x);
    case Cos:
      return std::cos(x);
    case Tan:
      return std::tan(x);
    case Asin:
      return std::asin(x);
    case Acos:
      return std::acos(x);
    case Atan:
      return std::atan(x);
    case Sinh:
      return std::sinh(x);
    case Cosh:
      return std::cosh(x);
    case Tanh:
      return std::tanh(x);
    case Asinh:
      return std::asinh(x);
    case Acosh:
      return std::acosh(x);
    case Atanh:
      return std::atanh(x);
    case LeakyRelu:
      return x < 0 ? alpha * x : x;
    case Elu:
      return x < 0 ? alpha * std::expm1(x) : x;
    case Sigmoid:
      return sigmoid(x);
    case HardSigmoid:
      return clamp(alpha * x + beta, 0.0, 1.0);
    case Silu:
      return x * sigmoid(x);
    case HardSwish:
      return x * clamp(x / 6 + 0.5, 0.0, 1.0);
    case Gelu:
      return x * std::erfc(-x / std::numbers::sqrt2) / 2;
    case GeluTanh:
      return x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))) / 2;
    case Softplus:
      return softplus(x);
    case Mish:
      return x * std::tanh(softplus(x));
    case LogicalNot:
      break;
  }
  throw_wrong_type();
}

template <std::integral T>
T negate(T x) {
  return static_cast<T>(0 - widen(x));
}

template <std::integral T>
T integer_unary(UnaryOperation operation, T x, T alpha, T beta) {
  using enum UnaryOperation;
  switch (operation) {
    case Identity:
      return x;
    case Abs:
      return is_negative(x) ? negate(x) : x;
    case Neg:
      return negate(x);
    case Sign:
      return static_cast<T>((x > 0) - is_negative(x));
    case Clamp:
      return clamp(x, alpha, beta);
    case LogicalNot:
      return x == 0;
    default:
      throw_wrong_type();
  }
}

void unary(const ElementwiseUnaryDescriptor& parameters, const ITensorHandle& input, ITensorHandle& output) {
  const int64_t count = input.info().elements();
  visit_working_type(input.info().type, [&]<typename T>(T) {
    const Input<T> x(input);
    Output<T> y(output);
    if constexpr (std::is_floating_point_v<T>) {
      for (int64_t i = 0; i < count; ++i) {
        y[i] = static_cast<T>(float_unary(parameters.operation, x[i], parameters.alpha, parameters.beta));
      }
    } else {
      const auto [lowest, highest] = finite_range<T>(input.info().type);
      const T alpha = clamp(convert<T>(parameters.alpha), lowest, highest);
      const T beta = clamp(convert<T>(parameters.beta), lowest, highest);
      for (int64_t i = 0; i < count; ++i) {
        y[i] = integer_unary(parameters.operation, x[i], alpha, beta);
      }
    }
  });
}

template <std::floating_point T>
T quotient(T a, T b) {
  return a / b;
}

template <std::floating_point T>
T remainder_of(T a, T b) {
  return std::fmod(a, b);
}

template <std::integral T>
T quotient(T a, T b) {
  if (b == 0) {
    invalid("the integer {} is divided by zero", a);
  }
  // The lowest integer over -1 would trap.
  return std::is_signed_v<T> && b == static_cast<T>(-1) ? negate(a) : a / b;
}

template <std::integral T>
T remainder_of(T a, T b) {
  return static_cast<T>(widen(a) - widen(quotient(a, b)) * widen(b));
}

/// Whether a division that rounds towards zero, and leaves this remainder, has rounded up.
template <typename T>
bool rounded_up(T remainder, T divisor) {
  return remainder != 0 && is_negative(remainder) != is_negative(divisor);
}

template <std::integral T>
T power(T base, T exponent) {
  if (is_negative(exponent)) {
    base = quotient(T{1}, base);
    exponent = negate(exponent);
  }
  uint64_t result = 1;
  uint64_t square = widen(base);
  for (uint64_t bits = widen(exponent); bits != 0; bits >>= 1, square *= square) {
    result *= (bits & 1) != 0 ? square : 1;
  }
  return static_cast<T>(result);
}

/// The operations that are defined differently for floats and for integers.
template <std::floating_point T>
T type_specific_binary(BinaryOperation operation, T a, T b) {
  using enum BinaryOperation;
  switch (operation) {
    case FloorDiv:
      return static_cast<T>(std::floor(widen(a) / widen(b)));
    case Pow:
      return static_cast<T>(std::pow(widen(a), widen(b)));
    case Atan2:
      return static_cast<T>(std::atan2(widen(a), widen(b)));
    default:
      throw_wrong_type();
  }
}

template <std::integral T>
T type_specific_binary(BinaryOperation operation, T a, T b) {
  using enum BinaryOperation;
  constexpr uint64_t kBits = 64;  // Narrower types lose their bits when they are stored.
  switch (operation) {
    case FloorDiv:
      return quotient(a, b) - rounded_up(remainder_of(a, b), b);
    case Pow:
      return power(a, b);
    case And:
      return a & b;
    case Or:
      return a | b;
    case Xor:
      return a ^ b;
    case ShiftLeft:
      return widen(b) < kBits ? static_cast<T>(widen(a) << b) : 0;
    case ShiftRight:
      return widen(b) < kBits ? a >> b : negate<T>(is_negative(a));
    default:
      throw_wrong_type();
  }
}

/// Inlined, because scales are folded into millions of weights while a model loads.
template <typename T>
[[gnu::always_inline]] inline T binary_value(BinaryOperation operation, T a, T b) {
  using enum BinaryOperation;
  switch (operation) {
    case Add:
      return static_cast<T>(widen(a) + widen(b));
    case Sub:
      return static_cast<T>(widen(a) - widen(b));
    case Mul:
      return static_cast<T>(widen(a) * widen(b));
    case Div:
      return quotient(a, b);
    case Mod:
      return remainder_of(a, b);
    case FloorMod: {
      const T remainder = remainder_of(a, b);
      return rounded_up(remainder, b) ? remainder + b : remainder;
    }
    case Max:
      return maximum(a, b);
    case Min:
      return minimum(a, b);
    case PRelu:
      return is_negative(a) ? static_cast<T>(widen(a) * widen(b)) : a;
    default:
      return type_specific_binary(operation, a, b);
  }
}

void binary(BinaryOperation operation, const ITensorHandle& left, const ITensorHandle& right, ITensorHandle& output) {
  const auto walk = broadcast_walk(output.shape(), left.shape(), right.shape());
  visit_working_type(left.info().type, [&]<typename T>(T) {
    const Input<T> a(left);
    const Input<T> b(right);
    Output<T> y(output);
    walk.for_each([&](int64_t i, const auto& at) { y[i] = binary_value(operation, a[at[0]], b[at[1]]); });
  });
}

void quantized_binary(BinaryOperation operation, const IntegerArithmetic& arithmetic, const QueueDescriptor& queue) {
  const auto walk = broadcast_walk(queue.outputs[0]->shape(), queue.inputs[0]->shape(), queue.inputs[1]->shape());
  const MeteredVector<int64_t> a = centred_input(queue, arithmetic, 0);
  const MeteredVector<int64_t> b = centred_input(queue, arithmetic, 1);
  Output<int64_t> y(*queue.outputs[0]);
  if (operation == BinaryOperation::Mul) {
    const Requantizer requantize(arithmetic.multipliers[0], queue.inputs[0]->info().type);
    walk.for_each([&](int64_t i, const auto& at) { y[i] = requantize(a[at[0]] * b[at[1]], arithmetic); });
    return;
  }
  const float a_multiplier = narrow_multiplier(arithmetic.multipliers[0]);
  const float b_multiplier =
      narrow_multiplier(arithmetic.multipliers[1]) * (operation == BinaryOperation::Sub ? -1.0F : 1.0F);
  walk.for_each([&](int64_t i, const auto& at) {
    y[i] = quantized_add(static_cast<int32_t>(a[at[0]]), a_multiplier, static_cast<int32_t>(b[at[1]]), b_multiplier,
                         arithmetic);
  });
}

template <typename T>
bool compare(ComparisonOperation operation, T a, T b) {
  using enum ComparisonOperation;
  switch (operation) {
    case Equal:
      return a == b;
    case NotEqual:
      return a != b;
    case Less:
      return a < b;
    case LessOrEqual:
      return a <= b;
    case Greater:
      return a > b;
    case GreaterOrEqual:
      break;
  }
  return a >= b;
}

}  // namespace

double apply_unary(const ElementwiseUnaryDescriptor& function, double x) {
  return float_unary(function.operation, x, function.alpha, function.beta);
}

template <>
void compute(const QueueDescriptorWithParameters<ElementwiseUnaryDescriptor>& queue) {
  unary(queue.parameters, *queue.inputs[0], *queue.outputs[0]);
}

template <>
void compute(const QueueDescriptorWithParameters<ElementwiseBinaryDescriptor>& queue) {
  if (queue.parameters.quantized) {
    quantized_binary(queue.parameters.operation, *queue.parameters.quantized, queue);
  } else {
    binary(queue.parameters.operation, *queue.inputs[0], *queue.inputs[1], *queue.outputs[0]);
  }
}

template <>
void compute(const QueueDescriptorWithParameters<ComparisonDescriptor>& queue) {
  const auto walk = broadcast_walk(queue.outputs[0]->shape(), queue.inputs[0]->shape(), queue.inputs[1]->shape());
  bool* y = queue.outputs[0]->mutable_data<bool>();
  visit_working_type(queue.inputs[0]->info().type, [&]<typename T>(T) {
    const Input<T> a(*queue.inputs[0]);
    const Input<T> b(*queue.inputs[1]);
    walk.for_each([&](int64_t i, const auto& at) { y[i] = compare(queue.parameters.operation, a[at[0]], b[at[1]]); });
  });
}

template <>
void compute(const QueueDescriptorWithParameters<SelectDescriptor>& queue) {
  const ITensorHandle& condition = *queue.inputs[0];
  const ITensorHandle& a = *queue.inputs[1];
  const ITensorHandle& b = *queue.inputs[2];
  const std::byte* holds = bytes_of(condition);
  const std::byte* if_true = bytes_of(a);
  const std::byte* if_false = bytes_of(b);
  std::byte* y = writable_bytes_of(*queue.outputs[0]);
  const int64_t size = element_size(a);
  const auto walk = broadcast_walk(queue.outputs[0]->shape(), condition.shape(), a.shape(), b.shape());
  walk.for_each([&](int64_t i, const auto& at) {
    std::copy_n(holds[at[0]] != std::byte{0} ? if_true + at[1] * size : if_false + at[2] * size, size, y + i * size);
  });
}

template <>
void compute(const QueueDescriptorWithParameters<CastDescriptor>& queue) {
  const ITensorHandle& x = *queue.inputs[0];
  convert_elements(x.info().type, x.map(), queue.parameters.type, queue.outputs[0]->map_for_writing(),
                   x.info().elements());
}

void apply_epilogue(const Epilogue& epilogue, const QueueDescriptor& queue) {
  ITensorHandle& y = *queue.outputs[0];
  const auto add_input = [&](size_t index) {
    if (const ITensorHandle* addend = queue.optional_input(index)) {
      binary(BinaryOperation::Add, y, *addend, y);
    }
  };
  add_input(Epilogue::kBiasInput);
  if (!epilogue.residual_last) {
    add_input(Epilogue::kResidualInput);
  }
  unary(epilogue.activation, y, y);
  if (epilogue.residual_last) {
    add_input(Epilogue::kResidualInput);
  }
}

}  // namespace tercel::reference
