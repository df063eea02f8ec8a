#include "formats/tflite/operators.h"

#include <algorithm>
#include <limits>

#include "core/errors.h"

namespace tercel::tflite {

const OperatorImporter* find_importer(Code code, std::string_view custom_code) {
  for (const Family family :
       {convolution_operators(), elementwise_operators(), shape_operators(), movement_operators(), slicing_operators(),
        reduction_operators(), indexing_operators(), resize_operators(), detection_operators(),
        control_flow_operators(), recurrent_operators(), resource_operators(), spectrum_operators(), random_operators(),
        random_bit_operators(), stablehlo_operators()}) {
    for (const OperatorImporter& importer : family) {
      if (importer.code == code && (code != Code::CUSTOM || importer.custom_code == custom_code)) {
        return &importer;
      }
    }
  }
  return nullptr;
}

bool takes_opaque_type(Code code, schema::TensorType type) {
  switch (code) {
    case Code::IF:
    case Code::WHILE:
    case Code::STABLEHLO_CASE:
    case Code::STABLEHLO_COMPOSITE:
    case Code::VAR_HANDLE:
    case Code::READ_VARIABLE:
    case Code::ASSIGN_VARIABLE:
      return true;
    case Code::RFFT2D:
    case Code::REAL:
    case Code::IMAG:
    case Code::COMPLEX_ABS:
    case Code::SHAPE:
    case Code::RESHAPE:
    case Code::SQUEEZE:
    case Code::EXPAND_DIMS:
    case Code::TRANSPOSE:
    case Code::SLICE:
    case Code::STRIDED_SLICE:
    case Code::GATHER:
    case Code::CONCATENATION:
    case Code::PACK:
    case Code::UNPACK:
    case Code::SPLIT:
      return type == schema::TensorType::COMPLEX64;
    default:
      return false;
  }
}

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

Value along_axis(Builder& b, const Value& values, size_t axis, size_t rank) {
  Shape shape(rank, 1);
  shape[axis] = values.elements();
  return b.reshape(values, shape);
}

}  // namespace tercel::tflite
