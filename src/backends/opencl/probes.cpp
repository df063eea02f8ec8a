// The extents are odd where they can be, so that a kernel meets its partial vectors, tiles and work groups.

#include "backends/opencl/probes.h"

#include "backends/opencl/decoder_probes.h"
#include "graph/definitions/requantize.h"

namespace tercel::opencl {
namespace {

using ProbeList = std::vector<Probe>;

/// Floats are exact in float16. Integers are small enough for the sums of their products to fit the type once scaled.
ProbeInput drawn(DataType type, const Shape& shape) {
  return is_float(type) ? ProbeInput{{type, shape}, -1, 1, 0.125F} : ProbeInput{{type, shape}, -60, 60};
}

ProbeInput positive(DataType type, const Shape& shape) {
  return {{type, shape}, 1, 5};
}

std::optional<IntegerArithmetic> arithmetic_for(DataType type, std::vector<double> multipliers) {
  if (is_float(type)) {
    return std::nullopt;
  }
  return IntegerArithmetic{.input_zero_points = {3, -2},
                           .multipliers = std::move(multipliers),
                           .output_type = type,
                           .output_zero_point = -5,
                           .output_min = static_cast<int32_t>(range_of(type).min),
                           .output_max = static_cast<int32_t>(range_of(type).max)};
}

/// What the layers of one program have in common. A rare activation selects the program that has all the functions.
struct LayerKind {
  DataType type;
  UnaryOperation activation = UnaryOperation::Identity;

  std::optional<IntegerArithmetic> arithmetic() const {
    std::optional<IntegerArithmetic> made = arithmetic_for(type, {0.0013});
    if (made) {
      made->weight_zero_points = {1};
    }
    return made;
  }

  ConvolutionDescriptor convolution(int64_t size, int64_t stride, int64_t groups) const {
    const WindowAxis axis{.kernel = size, .stride = stride, .pad_before = size / 2, .pad_after = size / 2};
    return {.window = Window(2, axis),
            .groups = groups,
            .epilogue = {.activation = {.operation = activation}},
            .quantized = arithmetic()};
  }

  std::vector<ProbeInput> inputs(const Shape& x, const Shape& weights, int64_t outputs) const {
    const DataType bias = is_float(type) ? type : type == DataType::Int8 ? DataType::Int32 : DataType::Int64;
    return {drawn(type, x), drawn(is_float(type) ? type : DataType::Int8, weights), drawn(bias, {outputs})};
  }
};

void add_layer_probes(ProbeList& list, const LayerKind& kind) {
  using enum Method;
  const Shape image{1, 6, 7, 8};
  for (const Method method : {Tiles, WarpgroupTiles, Blocks, DotBlocks, HalfBlocks, Winograd4}) {
    list.push_back({kind.convolution(3, 1, 1), kind.inputs(image, {11, 3, 3, 8}, 11), method});
    if (method != Winograd4) {
      const MatMulDescriptor product{.transpose_b = true,
                                     .epilogue = {.activation = {.operation = kind.activation}},
                                     .quantized = kind.arithmetic()};
      list.push_back({product, kind.inputs({9, 300}, {13, 300}, 13), method});
    }
  }
  for (const int64_t size : {3, 5, 7}) {
    for (const int64_t stride : {1, 2}) {
      list.push_back({kind.convolution(size, stride, 8), kind.inputs(image, {8, size, size, 1}, 8), Depthwise});
    }
  }
}

void add_separable_probe(ProbeList& list, DataType type) {
  constexpr size_t kOutside = RegionDescriptor::kOutside;
  const LayerKind kind{type, UnaryOperation::HardSwish};
  RegionDescriptor region;
  region.nodes = {{kind.convolution(3, 1, 8), {kOutside, kOutside, kOutside}},
                  {kind.convolution(1, 1, 1), {0, kOutside}}};
  region.results = {1};
  std::vector<ProbeInput> inputs = kind.inputs({1, 6, 7, 8}, {8, 3, 3, 1}, 8);
  inputs.push_back(drawn(type, {11, 1, 1, 8}));
  list.push_back({region, inputs});
}

void add_gate_probes(ProbeList& list, const LayerKind& kind) {
  constexpr size_t kOutside = RegionDescriptor::kOutside;
  RegionDescriptor region;
  region.nodes = {{ReduceDescriptor{.operation = ReduceOperation::Mean, .axes = 0b0110}, {kOutside}},
                  {kind.convolution(1, 1, 1), {0, kOutside, kOutside}},
                  {kind.convolution(1, 1, 1), {1, kOutside, kOutside}},
                  {ElementwiseBinaryDescriptor{.operation = BinaryOperation::Mul}, {2, kOutside}}};
  region.results = {3};
  for (const auto& [image, hidden] : {std::pair{Shape{1, 23, 25, 40}, 12}, std::pair{Shape{2, 3, 5, 37}, 7}}) {
    const int64_t channels = image.back();
    std::vector<ProbeInput> inputs = kind.inputs(image, {hidden, 1, 1, channels}, hidden);
    inputs[0].low = -0.5F;  // Or every mean would be nearly 0.
    for (const Shape& shape : {Shape{channels, 1, 1, hidden}, Shape{channels}, image}) {
      inputs.push_back(drawn(kind.type, shape));
    }
    list.push_back({region, inputs});
  }
}

void add_attention_probe(ProbeList& list, DataType type, int64_t keys) {
  constexpr int64_t kQueries = 5;
  constexpr int64_t kSize = 8;
  const HeadLayout rows{.row_stride = kSize};
  const AttentionDescriptor attention{.queries = kQueries,
                                      .keys = keys,
                                      .key_size = kSize,
                                      .value_size = kSize,
                                      .layouts = {rows, rows, rows},
                                      .scale = 4};
  for (const Method method : {Method::Tiles, Method::Blocks}) {
    list.push_back({attention,
                    {drawn(type, {kQueries, kSize}), drawn(type, {keys, kSize}), positive(type, {keys, kSize})},
                    method});
  }
}

// Rows long enough that work items share them on any device.
const Shape kLongRows{3, 1031};
const Shape kMatrix{5, 37};
constexpr AxisSet kLastOfTwo = 0b10;

void add_float_probes(ProbeList& list, DataType type) {
  add_layer_probes(list, {type, UnaryOperation::Gelu});
  add_layer_probes(list, {type, UnaryOperation::Tanh});
  add_separable_probe(list, type);
  add_gate_probes(list, {type, UnaryOperation::Sigmoid});
  add_gate_probes(list, {type, UnaryOperation::Tanh});
  for (const int64_t keys : {453, 101}) {  // Enough for tiles to split them, and too few.
    add_attention_probe(list, type, keys);
  }
  using enum UnaryOperation;
  for (const UnaryOperation operation : {Sigmoid, Sqrt, Log, Erf}) {
    list.push_back({ElementwiseUnaryDescriptor{.operation = operation}, {positive(type, kMatrix)}});
  }
  for (const BinaryOperation operation : {BinaryOperation::Div, BinaryOperation::FloorDiv}) {
    list.push_back(
        {ElementwiseBinaryDescriptor{.operation = operation}, {drawn(type, kMatrix), positive(type, {1, 37})}});
  }
  list.push_back({ReduceDescriptor{.axes = kLastOfTwo}, {drawn(type, kLongRows)}});
  // A few elements share most of a row. Spread evenly, each result would be within the tolerance of zero.
  list.push_back({SoftmaxDescriptor{.axis = 1}, {{{type, kLongRows}, -200, 200, 0.125F}}});
  list.push_back({SoftmaxDescriptor{.axis = 1, .logarithm = true}, {drawn(type, kLongRows)}});
  list.push_back({NormalizeDescriptor{.axes = kLastOfTwo}, {positive(type, kLongRows)}});
  for (const int64_t length : {28, 100, 1100}) {
    list.push_back({NormalizeDescriptor{.axes = kLastOfTwo},
                    {positive(type, {3, length}), drawn(type, {length}), drawn(type, {length})}});
  }
  list.push_back({ReduceDescriptor{.axes = 0b01}, {drawn(type, {1031, 12})}});
}

/// The programs that are built for each of the float and quantized types.
void add_typed_probes(ProbeList& list, DataType type) {
  const ProbeInput image = drawn(type, {5, 6, 7, 5});
  list.push_back({ElementwiseBinaryDescriptor{.quantized = arithmetic_for(type, {0.7, 0.3})},
                  {drawn(type, kMatrix), drawn(type, {5, 1})}});
  list.push_back({PoolingDescriptor{.operation = PoolingOperation::Average,
                                    .window = Window(2, {.kernel = 3, .stride = 2, .pad_before = 1}),
                                    .quantized = arithmetic_for(type, {1.1})},
                  {image}});
  list.push_back({RoiPoolingDescriptor{.height = 2, .width = 3, .quantized = arithmetic_for(type, {1.1})},
                  {image, {{is_float(type) ? type : DataType::Float32, {9, 5}}, 0, 4}}});
  list.push_back({ResizeDescriptor{.axes = {{5, 1}, {12, 2}, {14, 2}, {5, 1}},
                                   .interpolation = Interpolation::Linear,
                                   .quantized = arithmetic_for(type, {1.1})},
                  {image}});
}

/// The programs that take their types as arguments.
void add_untyped_probes(ProbeList& list) {
  using enum DataType;
  const ProbeInput reals = drawn(Float32, kMatrix);
  const ProbeInput bytes = drawn(Int8, kMatrix);
  const Quantization quantization{{0.013F}, {3}};
  for (const ProbeInput& x : {reals, drawn(Int64, kMatrix)}) {
    list.push_back({CopyDescriptor{}, {x}});
    list.push_back({TransposeDescriptor{.dim_mappings = {1, 0}}, {x}});
    list.push_back({PadDescriptor{.before = {1, 2}, .after = {0, 3}}, {x, positive(x.info.type, {})}});
    list.push_back({GatherDescriptor{.axis = 1}, {x, positive(Int64, {7})}});
    list.push_back({CastDescriptor{.type = Float16}, {x}});
    list.push_back({ComparisonDescriptor{.operation = ComparisonOperation::Less}, {x, x}});
    list.push_back({SelectDescriptor{}, {{{Bool, kMatrix}, 0, 1}, x, x}});
    list.push_back({CumulativeDescriptor{.axis = 1}, {x}});
    list.push_back({ArgReduceDescriptor{.axis = 1}, {drawn(x.info.type, kLongRows)}});
  }
  list.push_back({ElementwiseUnaryDescriptor{.operation = UnaryOperation::Abs}, {drawn(Int32, kMatrix)}});
  list.push_back({ElementwiseBinaryDescriptor{.operation = BinaryOperation::FloorMod},
                  {drawn(Int64, kMatrix), positive(Int64, kMatrix)}});
  list.push_back({ReduceDescriptor{.axes = kLastOfTwo}, {drawn(Int32, kLongRows)}});
  list.push_back(
      {SoftmaxDescriptor{.axis = 1, .quantized = arithmetic_for(Int8, {0.05, 9000})}, {drawn(Int8, kLongRows)}});
  list.push_back({RoundRowsDescriptor{}, {positive(Float32, kLongRows)}});
  list.push_back({QuantizeDescriptor{.quantization = quantization}, {reals}});
  list.push_back({DequantizeDescriptor{.quantization = quantization}, {bytes}});
  list.push_back({LookupDescriptor{}, {bytes, drawn(Int8, {256})}});
}

}  // namespace

const std::vector<Probe>& probes() {
  static const ProbeList all = [] {
    ProbeList list;
    add_untyped_probes(list);
    for (const DataType type : {DataType::Float32, DataType::Float16, DataType::Int8, DataType::Int16}) {
      is_float(type) ? add_float_probes(list, type) : add_layer_probes(list, {type});
      add_typed_probes(list, type);
    }
    add_decoder_probes(list);
    return list;
  }();
  return all;
}

}  // namespace tercel::opencl
