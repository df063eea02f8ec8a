#include "backends/opencl/operations/arguments.h"

#include <bit>

#include "core/arithmetic.h"
#include "core/element_types.h"
#include "core/errors.h"
#include "graph/definitions/requantize.h"

namespace tercel::opencl {

static_assert(kMaxAxes == kMaxRank);

Divisor divisor(int64_t value) {
  if (narrow(value) <= 1) {
    return {static_cast<int>(value), 0, 0};
  }
  // Granlund and Montgomery's method, with the multiplier's 33rd bit left to the kernel's addition.
  const auto shift = static_cast<unsigned>(std::bit_width(static_cast<uint64_t>(value - 1)));
  return {static_cast<int>(value), static_cast<unsigned>((((int64_t{1} << shift) - value) << 32) / value + 1), shift};
}

PerAxis<IndexerAxis> coalesce_axes(const Shape& shape, std::initializer_list<Strides> operands) {
  PerAxis<IndexerAxis> axes;
  for (size_t axis = shape.size(); axis-- > 0;) {
    IndexerAxis next{shape[axis], {}};
    std::ranges::transform(operands, next.strides.begin(), [&](const Strides& strides) { return strides[axis]; });
    const auto follows = [&](int64_t inner, int64_t outer) { return inner * axes.back().extent == outer; };
    if (next.extent == 1) {
      continue;
    }
    if (!axes.empty() && std::ranges::equal(axes.back().strides, next.strides, follows)) {
      axes.back().extent *= next.extent;
    } else {
      axes.push_back(next);
    }
  }
  return axes;
}

Indexer make_indexer(const PerAxis<IndexerAxis>& axes, int lanes) {
  Indexer indexer{
      .rank = std::max(static_cast<int>(axes.size()), 1), .lanes = lanes, .length = 1, .extents = {divisor(1)}};
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    indexer.length = narrow(axes[0].extent);
    indexer.extents[axis] = divisor(ceil_div(axes[axis].extent, axis == 0 ? lanes : 1));
    std::ranges::transform(axes[axis].strides, indexer.strides[axis].of, narrow);
  }
  return indexer;
}

Range items_of(const Indexer& indexer) {
  int64_t items = 1;
  for (int axis = 0; axis < indexer.rank; ++axis) {
    items *= indexer.extents[axis].value;
  }
  return {items};
}

Segments segments_of(int group_size, int64_t count, int64_t length, int64_t wanted_items, bool is_contiguous) {
  const int64_t wanted = std::max(ceil_div(length, kMaxSerialSum), wanted_items);
  const int items = std::min(narrow(std::bit_ceil<uint64_t>(wanted)), group_size);
  return {narrow(count), narrow(length), items, is_contiguous ? 1 : group_size / items};
}

Strides broadcast_strides(const Operand& operand) {
  Strides strides = operand.strides();
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    strides[axis] = operand.shape()[axis] == 1 ? 0 : strides[axis];
  }
  return strides;
}

ProgramName program_for(std::string_view file, DataType type, bool all_functions) {
  if (type != DataType::Float32 && type != DataType::Float16 && !is_quantized_type(type)) {
    unsupported("it has no kernel for this operation on {}", to_string(type));
  }
  const std::string_view numbers = type == DataType::Float32   ? "FLOAT32"
                                   : type == DataType::Float16 ? "FLOAT16"
                                   : size_of(type) == 1        ? "BYTES"
                                                               : "SHORTS";
  return {file, text("-D{}{}", numbers, all_functions ? " -DALL_FUNCTIONS" : "")};
}

ProgramName with_shuffles(const Device& device, ProgramName program) {
  if (device.shuffles != Shuffles::None) {
    program.options += device.shuffles == Shuffles::Intel ? " -DINTEL_SHUFFLES" : " -DKHRONOS_SHUFFLES -cl-std=CL3.0";
    program.is_optional = true;
  }
  return program;
}

bool needs_all_functions(UnaryOperation operation) {
  using enum UnaryOperation;
  constexpr std::array kCommon{Identity,  Abs,     Neg,         Clamp, Reciprocal, Sqrt, Exp,
                               LeakyRelu, Sigmoid, HardSigmoid, Silu,  HardSwish,  Gelu, GeluTanh};
  return std::ranges::count(kCommon, operation) == 0;
}

bool needs_all_functions(BinaryOperation operation) {
  using enum BinaryOperation;
  return (operation >= FloorDiv && operation <= Pow) || operation == Atan2;
}

int64_t integer_bound(float bound, DataType type) {
  const IntegerRange range = range_of(type);
  return type == DataType::UInt64 ? static_cast<int64_t>(convert<uint64_t>(bound))
                                  : std::clamp(convert<int64_t>(bound), range.min, range.max);
}

int outcomes_of(ComparisonOperation operation) {
  constexpr std::array kOutcomes{0b0010, 0b1101, 0b0001, 0b0011, 0b0100, 0b0110};
  return kOutcomes.at(static_cast<size_t>(operation));
}

Function function_of(const ElementwiseUnaryDescriptor& unary) {
  return {static_cast<int>(unary.operation), unary.alpha, unary.beta};
}

Coding coding_of(DataType type, const std::optional<IntegerArithmetic>& arithmetic, size_t input) {
  const int flip = type == DataType::Int8 ? 0x80 : type == DataType::Int16 ? 0x8000 : 0;
  return {flip, flip + (arithmetic ? arithmetic->input_zero_points.at(input) : 0)};
}

OutputRange output_range(const std::optional<IntegerArithmetic>& arithmetic) {
  return arithmetic ? OutputRange{arithmetic->output_zero_point, arithmetic->output_min, arithmetic->output_max}
                    : OutputRange{0, INT16_MIN, UINT16_MAX};
}

Multiplier multiplier_of(double multiplier) {
  const WideMultiplier wide = wide_multiplier(multiplier);
  return {narrow_multiplier(multiplier), static_cast<unsigned>(wide.mantissa), wide.shift};
}

SlidingWindow sliding_window_of(const WindowGeometry& geometry, bool is_transposed) {
  SlidingWindow sliding{.is_transposed = is_transposed ? 1 : 0};
  for (size_t i = 0; i < geometry.axes.size(); ++i) {
    const WindowAxis& axis = geometry.axes[i];
    // Checks that every position, and every difference of two, fits 32 bits.
    narrow(2 * (geometry.input[i] + geometry.output[i] + axis.span() + axis.stride + axis.dilation +
                std::abs(axis.pad_before) + std::abs(axis.pad_after)));
    sliding.axes[i] = {narrow(geometry.input[i]), divisor(geometry.output[i]), divisor(axis.kernel),
                       divisor(axis.stride),      narrow(axis.dilation),       narrow(axis.pad_before),
                       narrow(axis.pad_after)};
  }
  narrow(geometry.taps());
  return sliding;
}

}  // namespace tercel::opencl
