#include "formats/tflite/operands.h"

#include <limits>

#include "core/errors.h"

namespace tercel::tflite {

ElementwiseUnaryDescriptor fused_activation(schema::ActivationFunctionType function) {
  using Function = schema::ActivationFunctionType;
  switch (function) {
    case Function::NONE:
      return {};
    case Function::RELU:
      return {.operation = UnaryOperation::Clamp, .alpha = 0, .beta = std::numeric_limits<float>::infinity()};
    case Function::RELU_N1_TO_1:
      return {.operation = UnaryOperation::Clamp, .alpha = -1, .beta = 1};
    case Function::RELU6:
      return {.operation = UnaryOperation::Clamp, .alpha = 0, .beta = 6};
    case Function::TANH:
      return {.operation = UnaryOperation::Tanh};
    default:
      unsupported("fused activation {} is not supported; NONE, RELU, RELU_N1_TO_1, RELU6 and TANH (0 to 4) are",
                  static_cast<int>(function));
  }
}

Value activate(Builder& b, const Value& x, schema::ActivationFunctionType function) {
  return function == schema::ActivationFunctionType::NONE ? x : b.apply(fused_activation(function), {x});
}

std::vector<int64_t> resolve_exactly(Builder& b, const Value& x, size_t count) {
  if (x.elements() != static_cast<int64_t>(count)) {
    invalid("an operand is {}, but must have {} elements", to_string(x.info()), count);
  }
  return b.resolve_integers(x);
}

Shape resolve_shape(Builder& b, const Value& x) {
  const Shape shape(b.resolve_integers(x));
  element_count(shape);
  return shape;
}

Value as_indices(Builder& b, const Value& x) {
  if (!is_integer(x.type())) {
    invalid("the indices are {}, but must be integers", to_string(x.info()));
  }
  return b.cast(x, DataType::Int64);
}

}  // namespace tercel::tflite
