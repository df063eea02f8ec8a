// Quantize, Dequantize, Lookup, and the arithmetic of two quantized operands.

#include <cmath>

#include "backends/cpu/workloads/elementwise/elementwise.h"
#include "backends/cpu/workloads/integer_kernels.h"
#include "backends/cpu/workloads/loop_workload.h"
#include "core/element_types.h"
#include "core/errors.h"
#include "graph/definitions/requantize.h"

namespace tercel::cpu {
namespace {

/// Quantize or Dequantize. The scales and the zero points are two more operands of the loop, broadcast along every
/// axis but the quantized one.
template <typename QD>
class Conversion final : public BaseWorkload<QD> {
 public:
  Conversion(QD queue, BlockFunction function)
      : BaseWorkload<QD>(std::move(queue)), loop_(loop_of(this->data_)), function_(std::move(function)) {}

  void execute(IScheduler& scheduler) override {
    const QD& queue = this->data_;
    const Quantization& quantization = queue.parameters.quantization;
    loop_.run(scheduler,
              {queue.outputs.front()->map_for_writing(), queue.inputs.front()->map(), quantization.scales.data(),
               quantization.zero_points.data()},
              function_);
  }

 private:
  static StridedLoop loop_of(const QD& queue) {
    const ITensorHandle& input = *queue.inputs.front();
    const Strides parameter_strides = quantization_strides(queue.parameters.quantization, input.shape().size());
    return {input.shape(),
            std::array{queue.outputs.front()->strides(), input.strides(), parameter_strides, parameter_strides}};
  }

  StridedLoop loop_;
  BlockFunction function_;
};

/// The scalar loop for int32 data, whose values a float cannot hold exactly.
template <typename From, typename To, To Convert(From, float, int32_t)>
void convert_each(const ConversionArgs& args) {
  for (int64_t row = 0; row < args.rows; ++row) {
    const From* input = static_cast<const From*>(args.input.data) + row * args.input.stride;
    To* output = static_cast<To*>(args.output.data) + row * args.output.stride;
    for (int64_t column = 0; column < args.columns; ++column) {
      const int64_t entry = row * args.scales.stride + (args.per_column ? column : 0);
      output[column] = Convert(input[column], args.scales.data[entry], args.zero_points.data[entry]);
    }
  }
}

int32_t quantize_int32(float x, float scale, int32_t zero_point) {
  return std::isnan(x) ? zero_point : convert<int32_t>(double{std::nearbyint(x / scale)} + zero_point);
}

float dequantize_int32(int32_t x, float scale, int32_t zero_point) {
  return static_cast<float>(int64_t{x} - zero_point) * scale;
}

ElementwiseKernel conversion_of(const Request& request, DataType integers,
                                ConversionKernel QuantizedKernels::*vector_kernel, ConversionKernel for_int32) {
  const bool is_small = is_quantized_type(integers);
  if (!is_small && integers != DataType::Int32) {
    return {};
  }
  const auto function = [kernel = is_small ? integer_kernels(request.kernels(), integers).*vector_kernel : for_int32,
                         from = size_of(request.input().type),
                         to = size_of(request.output().type)](const Block& block) {
    kernel({block.rows.extent, block.columns.extent, block.untyped_input(0, from), block.untyped_output(to),
            block.input<float>(1), block.input<int32_t>(2), block.step(1) != 0});
  };
  return {function, is_small ? "vector" : "scalar"};
}

template <typename D>
Answer offer_conversion(const Request& request, const D& descriptor, DataType integers) {
  const auto [function, method] = quantized_kernel(request);
  if (!function) {
    return Refusal{text("it has no {} kernel for {}", D::kName, to_string(integers))};
  }
  Offer offer = with_row_strides(offer_of<Conversion<QueueOf<D>>>(method, descriptor, function));
  offer.region_role = RegionRole::Elementwise;
  return offer;
}

template <typename Index, typename Entry>
void look_up(const Block& block) {
  const auto* table = static_cast<const Entry*>(block.origins[2]);
  const int64_t columns = block.columns.extent;
  for (int64_t row = 0; row < block.rows.extent; ++row) {
    const Index* input = rows_from(block.input<Index>(0), row).data;
    Entry* output = rows_from(block.output<Entry>(), row).data;
    for (int64_t column = 0; column < columns; ++column) {
      output[column] = table[input[column]];
    }
  }
}

BlockFunction lookup_of(const Kernels& kernels, DataType indices, DataType entries) {
  if (size_of(indices) > 1) {
    return size_of(entries) == 1 ? look_up<uint16_t, uint8_t> : look_up<uint16_t, uint16_t>;
  }
  if (size_of(entries) > 1) {
    return look_up<uint8_t, uint16_t>;
  }
  return [kernel = kernels.quantized.look_up_bytes](const Block& block) {
    for (int64_t row = 0; row < block.rows.extent; ++row) {
      kernel(block.columns.extent, rows_from(block.input<uint8_t>(0), row).data,
             static_cast<const uint8_t*>(block.origins[2]), rows_from(block.output<uint8_t>(), row).data);
    }
  };
}

BlockFunction arithmetic_of(const Request& request, const ElementwiseBinaryDescriptor& binary) {
  const IntegerArithmetic& arithmetic = *request.node.descriptor.integer_arithmetic();
  const QuantizedKernels kernels = integer_kernels(request.kernels(), request.input().type);
  const IntegerBinaryKernel kernel = binary.operation == BinaryOperation::Mul ? kernels.multiply : kernels.add;
  const float sign = binary.operation == BinaryOperation::Sub ? -1 : 1;
  const std::array multipliers{narrow_multiplier(arithmetic.multipliers.front()),
                               sign * narrow_multiplier(arithmetic.multipliers.back())};

  const BlockFunction function = [kernel, multipliers, zero_points = arithmetic.input_zero_points,
                                  rescale = rescale_of(arithmetic),
                                  size = size_of(request.input().type)](const Block& block) {
    const auto operand = [&](size_t index) {
      return IntegerOperand{block.untyped_input(index, size), zero_points[index], multipliers[index]};
    };
    // The kernels can broadcast only b. Both commute (Sub has its sign in the multiplier), so the operands may swap.
    const size_t second = block.step(0) == 0 ? 0 : 1;
    kernel({block.rows.extent, block.columns.extent, operand(1 - second), operand(second), block.step(second) == 0,
            block.untyped_output(size), rescale});
  };
  return joining_short_rows(function, size_of(request.input().type));
}

}  // namespace

Strides quantization_strides(const Quantization& quantization, size_t rank) {
  Strides strides(rank, 0);
  if (!quantization.is_per_tensor()) {
    strides[quantization.axis] = 1;
  }
  return strides;
}

ElementwiseKernel quantized_kernel(const Request& request) {
  const DataType from = request.input().type;
  const DataType to = request.output().type;
  if (const auto* binary = request.node.as<ElementwiseBinaryDescriptor>()) {
    return {arithmetic_of(request, *binary)};
  }
  if (request.node.descriptor.is<LookupDescriptor>()) {
    return {lookup_of(request.kernels(), from, to), "table"};
  }
  return request.node.descriptor.is<QuantizeDescriptor>()
             ? conversion_of(request, to, &QuantizedKernels::quantize, convert_each<float, int32_t, quantize_int32>)
             : conversion_of(request, from, &QuantizedKernels::dequantize,
                             convert_each<int32_t, float, dequantize_int32>);
}

template <>
Answer offer(const Request& request, const QuantizeDescriptor& quantize) {
  return offer_conversion(request, quantize, quantize.type);
}

template <>
Answer offer(const Request& request, const DequantizeDescriptor& dequantize) {
  return offer_conversion(request, dequantize, request.input().type);
}

template <>
Answer offer(const Request& request, const LookupDescriptor& lookup) {
  const auto [function, method] = quantized_kernel(request);
  Offer offer = with_row_strides(offer_of<LoopWorkload<QueueOf<LookupDescriptor>>>(method, lookup, function), {0});
  // A region could not make the table, since each strip needs the whole of it.
  offer.region_role = request.graph.constant(request.node.inputs[1]) ? RegionRole::Elementwise : RegionRole::None;
  offer.in_place_inputs = {0};
  return offer;
}

template <>
Answer offer_quantized(const Request& request, const ElementwiseBinaryDescriptor& binary) {
  Offer offer = with_row_strides(
      offer_of<LoopWorkload<QueueOf<ElementwiseBinaryDescriptor>>>("vector", binary, arithmetic_of(request, binary)));
  offer.region_role = RegionRole::Elementwise;
  offer.in_place_inputs = InputSet::all();
  return offer;
}

}  // namespace tercel::cpu
