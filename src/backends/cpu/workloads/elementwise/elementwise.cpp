#include "backends/cpu/workloads/elementwise/elementwise.h"

#include "backends/cpu/workloads/elementwise/scalar_loops.h"
#include "backends/cpu/workloads/loop_workload.h"
#include "core/element_types.h"

namespace tercel::cpu {
namespace {

template <typename D>
Answer offer_elementwise(const Request& request, const D& descriptor, const BlockFunction& function,
                         std::string_view method) {
  if (!function) {
    return request.refuse_type();
  }
  Offer offer = with_row_strides(offer_of<LoopWorkload<QueueOf<D>>>(method, descriptor, function));
  offer.in_place_inputs = InputSet::all();
  return offer;
}

constexpr std::string_view kVector = "vector";
constexpr std::string_view kScalar = "scalar";

template <typename T>
BinaryKernel<T> find_binary_kernel(const BinaryKernels<T>& kernels, BinaryOperation operation) {
  switch (operation) {
    case BinaryOperation::Add:
      return kernels.add;
    case BinaryOperation::Sub:
      return kernels.sub;
    case BinaryOperation::Mul:
      return kernels.mul;
    case BinaryOperation::Div:
      return kernels.div;
    case BinaryOperation::Max:
      return kernels.max;
    case BinaryOperation::Min:
      return kernels.min;
    case BinaryOperation::PRelu:
      return kernels.prelu;
    default:
      return nullptr;
  }
}

/// Pow with a scalar exponent, which is read at run time. Squares and cubes are common, and have vector kernels.
BlockFunction power_by_scalar(const UnaryKernels& kernels) {
  return [square = on_blocks(kernels.square), cube = on_blocks(kernels.cube),
          general = scalar_loop(BinaryOperation::Pow, DataType::Float32)](const Block& block) {
    const float exponent = *block.input<float>(1).data;
    (exponent == 2 ? square : exponent == 3 ? cube : general)(block);
  };
}

/// float16 has no unary kernels of its own, so it reuses the activation step of the convolution epilogue, which widens
/// to float32 and narrows again. That step does not write to its input.
BlockFunction on_half_blocks(const RealKernels<Half>& kernels, const Activation& activation) {
  return [&kernels, activation](const Block& block) {
    const Rows<const Half> input = block.input<Half>(0);
    kernels.apply_epilogue(block.rows.extent, block.columns.extent, {const_cast<Half*>(input.data), input.stride},
                           {.output = block.output<Half>(), .activation = activation});
  };
}

CastKernel find_cast_kernel(const CastKernels& kernels, DataType from, DataType to) {
  if (to == DataType::Float32) {
    return from == DataType::UInt8     ? kernels.byte_to_float
           : from == DataType::Int32   ? kernels.int32_to_float
           : from == DataType::Float16 ? kernels.half_to_float
                                       : nullptr;
  }
  return from == DataType::Float32 && to == DataType::Float16 ? kernels.float_to_half : nullptr;
}

}  // namespace

UnaryKernel find_unary_kernel(const Kernels& kernels, UnaryOperation operation) {
  using enum UnaryOperation;
  using K = UnaryKernels;
  static constexpr std::pair<UnaryOperation, UnaryKernel K::*> kMembers[] = {
      {Identity, &K::identity},
      {Clamp, &K::clamp},
      {Abs, &K::abs},
      {Neg, &K::neg},
      {Sign, &K::sign},
      {Ceil, &K::ceil},
      {Floor, &K::floor},
      {Round, &K::round},
      {Reciprocal, &K::reciprocal},
      {Sqrt, &K::sqrt},
      {Rsqrt, &K::rsqrt},
      {Exp, &K::exp},
      {Log, &K::log},
      {Erf, &K::erf},
      {Tanh, &K::tanh},
      {LeakyRelu, &K::leaky_relu},
      {Elu, &K::elu},
      {Sigmoid, &K::sigmoid},
      {HardSigmoid, &K::hard_sigmoid},
      {Silu, &K::silu},
      {HardSwish, &K::hard_swish},
      {Gelu, &K::gelu},
      {GeluTanh, &K::gelu_tanh},
      {Softplus, &K::softplus},
      {Mish, &K::mish},
      {Sin, &K::sin},
      {Cos, &K::cos},
      {Atan, &K::atan},
  };
  for (const auto& [known, member] : kMembers) {
    if (known == operation) {
      return kernels.unary.*member;
    }
  }
  return scalar_kernel(operation);
}

BlockFunction on_blocks(UnaryKernel kernel, float alpha, float beta) {
  return [=](const Block& block) {
    kernel({block.rows.extent, block.columns.extent, block.input<float>(0), block.output<float>(), alpha, beta});
  };
}

template <>
Answer offer(const Request& request, const ElementwiseUnaryDescriptor& unary) {
  const DataType type = request.input().type;
  if (computes_in(request.kernels(), type)) {
    const UnaryKernel kernel = find_unary_kernel(request.kernels(), unary.operation);
    return offer_elementwise(request, unary,
                             type == DataType::Float32
                                 ? on_blocks(kernel, unary.alpha, unary.beta)
                                 : on_half_blocks(*request.kernels().halves, {kernel, unary.alpha, unary.beta}),
                             scalar_kernel(unary.operation) == nullptr ? kVector : kScalar);
  }
  return offer_elementwise(request, unary, scalar_loop(unary, type), kScalar);
}

template <>
Answer offer(const Request& request, const ElementwiseBinaryDescriptor& binary) {
  const DataType type = request.input().type;
  if (computes_in(request.kernels(), type)) {
    const BlockFunction function = visit_real(type, [&]<typename T> {
      const auto kernel = find_binary_kernel(real_kernels<T>(request.kernels()).binary, binary.operation);
      return kernel != nullptr ? on_blocks(kernel) : nullptr;
    });
    if (function) {
      return offer_elementwise(request, binary, function, kVector);
    }
  }
  if (const auto kernel = find_binary_kernel(request.kernels().int32_binary, binary.operation);
      type == DataType::Int32 && kernel != nullptr) {
    return offer_elementwise(request, binary, on_blocks(kernel), kVector);
  }
  if (type == DataType::Float32 && binary.operation == BinaryOperation::Pow && request.input(1).elements() == 1) {
    return offer_elementwise(request, binary, power_by_scalar(request.kernels().unary), kVector);
  }
  return offer_elementwise(request, binary, scalar_loop(binary.operation, type), kScalar);
}

template <>
Answer offer(const Request& request, const ComparisonDescriptor& comparison) {
  return offer_elementwise(request, comparison, scalar_loop(comparison.operation, request.input().type), kScalar);
}

template <>
Answer offer(const Request& request, const SelectDescriptor& select) {
  return offer_elementwise(request, select, select_loop(size_of(request.output().type)), kScalar);
}

template <>
Answer offer(const Request& request, const CastDescriptor& cast) {
  const DataType from = request.input().type;
  const DataType to = cast.type;
  const CastKernel kernel = find_cast_kernel(request.kernels().cast, from, to);
  const auto function = [kernel, from, to](const Block& block) {
    for (int64_t row = 0; row < block.rows.extent; ++row) {
      const std::byte* input = block.row_bytes(1, row, size_of(from));
      auto* output = const_cast<std::byte*>(block.row_bytes(0, row, size_of(to)));
      if (kernel != nullptr) {
        kernel(input, output, block.columns.extent);
      } else {
        convert_elements(from, input, to, output, block.columns.extent);
      }
    }
  };
  return with_row_strides(offer_of<LoopWorkload<QueueOf<CastDescriptor>>>(kernel != nullptr ? kVector : kScalar, cast,
                                                                          BlockFunction(function)));
}

}  // namespace tercel::cpu
