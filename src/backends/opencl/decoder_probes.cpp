#include "backends/opencl/decoder_probes.h"

namespace tercel::opencl {
namespace {

ProbeInput eighths(const Shape& shape, DataType type = DataType::Float32) {
  return {{type, shape}, -1, 1, 0.125F};
}

ProbeInput int64_between(const Shape& shape, float low, float high) {
  return {{DataType::Int64, shape}, low, high};
}

/// With a depth that is a multiple of 8 the weights are read by octets, and otherwise one by one.
void add_compressed_probes(std::vector<Probe>& list, int bits, int64_t depth) {
  constexpr int64_t kColumns = 67;
  const bool is_float16 = bits == 16;
  const WeightCompression format{.depth = depth, .block = 16, .stored_bits = bits, .zero_point = 1};
  const ProbeInput weights = is_float16 ? eighths({kColumns, depth}, DataType::Float16)
                                        : ProbeInput{{DataType::UInt8, {kColumns, (depth * bits + 7) / 8}}, 0, 255};
  const auto with_scales = [&](std::vector<ProbeInput> inputs) {
    if (!is_float16) {
      inputs.push_back({{DataType::Float32, {kColumns, format.blocks()}}, -1.0F / 128, 1.0F / 128, 1.0F / 1024});
    }
    return inputs;
  };
  list.push_back({CompressedGatherDescriptor{.compression = format},
                  with_scales({weights, int64_between({5}, -kColumns, kColumns - 1)})});

  const auto add_product = [&](int64_t rows, InputRounding rounding, UnaryOperation activation, Method method) {
    const CompressedMatMulDescriptor product{
        .compression = format, .rounding = rounding, .epilogue = {.activation = {.operation = activation}}};
    list.push_back({product,
                    with_scales({eighths({rows, depth}), weights, eighths({kColumns}), eighths({rows, kColumns})}),
                    method});
  };
  // As these values are drawn, none lies within 0.003 steps of a tie, so no driver's normalisation tips its rounding.
  const auto add_fusion = [&](UnaryOperation activation) {
    const auto fine = [](const Shape& shape) { return ProbeInput{{DataType::Float32, shape}, -1, 1, 1.0F / 1024}; };
    std::vector<ProbeInput> inputs{fine({1, depth}), fine({depth})};
    RegionDescriptor region;
    region.nodes = {
        {NormalizeDescriptor{.axes = 0b10, .subtract_mean = false}, std::vector(2, RegionDescriptor::kOutside)}};
    const auto add_node = [&](const CompressedMatMulDescriptor& product, const std::vector<ProbeInput>& own) {
      region.nodes.push_back({product, std::vector(1 + own.size(), RegionDescriptor::kOutside)});
      region.nodes.back().sources[0] = 0;
      inputs.insert(inputs.end(), own.begin(), own.end());
    };
    CompressedMatMulDescriptor product{.compression = format, .rounding = InputRounding::SymmetricBlocks};
    // A gate's product has no residual, and a probe can leave out only its last inputs. So that needs no scales.
    if (is_float16) {
      add_node(product, {weights});
    }
    product.epilogue.activation.operation = activation;
    product.is_gated = true;
    if (is_float16) {
      add_node(product, {weights, eighths({kColumns})});
      region.nodes.back().sources.push_back(1);
    } else {
      add_node(product, with_scales({weights, eighths({kColumns}), eighths({1, kColumns})}));
    }
    region.results = {region.nodes.size() - 1};
    list.push_back({region, inputs});
  };
  // A rare activation selects the program that has all the functions.
  for (const UnaryOperation activation : {UnaryOperation::Silu, UnaryOperation::Tanh}) {
    add_fusion(activation);
    for (const Method method : {Method::Tiles, Method::Blocks}) {
      add_product(1, InputRounding::SymmetricBlocks, activation, method);
      add_product(35, depth % 8 == 0 ? InputRounding::None : InputRounding::AsymmetricRows, activation, method);
    }
    add_product(6, depth % 8 == 0 ? InputRounding::None : InputRounding::AsymmetricRows, activation, Method::Tiles);
  }
}

void add_few_queries_probe(std::vector<Probe>& list, DataType type, int64_t keys, int64_t size) {
  const HeadLayout rows{.row_stride = size};
  const AttentionDescriptor attention{
      .queries = 2, .keys = keys, .key_size = size, .value_size = size, .layouts = {rows, rows, rows}, .scale = 2};
  list.push_back({attention,
                  {eighths({2, size}, type), eighths({keys, size}, type), {{type, {keys, size}}, 1, 5}},
                  Method::Tiles});
}

}  // namespace

void add_decoder_probes(std::vector<Probe>& list) {
  for (const int bits : {2, 4, 8, 16}) {
    add_compressed_probes(list, bits, 264);
    add_compressed_probes(list, bits, 37);
  }
  for (const DataType type : {DataType::Float32, DataType::Float16}) {
    list.push_back(
        {RotaryEmbeddingDescriptor{},
         {eighths({2, 3, 5, 7}, type), eighths({9, 3}, type), eighths({9, 3}, type), int64_between({2, 5}, -9, 8)}});
    add_few_queries_probe(list, type, 37, 7);
    add_few_queries_probe(list, type, 701, 32);  // Enough to be split.
  }
  list.push_back({CacheUpdateDescriptor{.axis = 1, .extent = 11, .fill = 3},
                  {eighths({3, 7, 5}), eighths({3, 2, 5}), int64_between({3}, 0, 9)}});
}

}  // namespace tercel::opencl
