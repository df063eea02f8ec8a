#include "graph/axes.h"
#include "graph/shape_rules/operands.h"

namespace tercel {
namespace {

Shape broadcast_operands(const Operands& in, size_t count) {
  Shape shape = in[0].shape;
  for (size_t index = 1; index < count; ++index) {
    expect_rank(in[index], shape.size(), "operands");
    shape = broadcast_shapes(shape, in[index].shape);
  }
  return shape;
}

}  // namespace

template <>
Outputs infer(const ElementwiseUnaryDescriptor& unary, const Operands& in) {
  if (unary.operation == UnaryOperation::LogicalNot) {
    return in.of_type(0, DataType::Bool);
  }
  return in.of_type(0, unary.operation <= UnaryOperation::Clamp ? kNumbers : kFloats);
}

template <>
Outputs infer(const ElementwiseBinaryDescriptor& binary, const Operands& in) {
  using enum BinaryOperation;
  const TypeSet types{.floats = binary.operation <= Atan2,
                      .integers = binary.operation != Atan2,
                      .booleans = binary.operation >= And && binary.operation <= Xor};
  return TensorInfo{in.of_type(1, in.of_type(0, types).type).type, broadcast_operands(in, 2)};
}

template <>
Outputs infer(const ComparisonDescriptor& /*compare*/, const Operands& in) {
  in.of_type(1, in.of_type(0, kNumbersAndBool).type);
  return TensorInfo{DataType::Bool, broadcast_operands(in, 2)};
}

template <>
Outputs infer(const SelectDescriptor& /*select*/, const Operands& in) {
  in.of_type(0, DataType::Bool);
  return TensorInfo{in.of_type(2, in[1].type).type, broadcast_operands(in, 3)};
}

template <>
Outputs infer(const CastDescriptor& cast, const Operands& in) {
  return TensorInfo{cast.type, in[0].shape};
}

}  // namespace tercel
