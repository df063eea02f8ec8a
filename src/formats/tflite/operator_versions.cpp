#include <algorithm>
#include <cstdint>
#include <utility>

#include "formats/tflite/operators.h"

namespace tercel::tflite {
namespace {

using VersionEntry = std::pair<Code, int32_t>;

// Those of LiteRT 2.4, where they are above 1. Before raising one, see that the importer does what the version adds.
constexpr VersionEntry kNewestVersions[] = {
    {Code::ABS, 5},
    {Code::ADD, 6},
    {Code::ARG_MAX, 3},
    {Code::ARG_MIN, 3},
    {Code::AVERAGE_POOL_2D, 3},
    {Code::BATCH_MATMUL, 5},
    {Code::BATCH_TO_SPACE_ND, 4},
    {Code::BIDIRECTIONAL_SEQUENCE_LSTM, 3},
    {Code::BIDIRECTIONAL_SEQUENCE_RNN, 3},
    {Code::BROADCAST_TO, 5},
    {Code::CAST, 10},
    {Code::CONCATENATION, 7},
    {Code::CONV_2D, 8},
    {Code::COS, 2},
    {Code::DEPTHWISE_CONV_2D, 7},
    {Code::DEPTH_TO_SPACE, 2},
    {Code::DEQUANTIZE, 10},
    {Code::DIV, 2},
    {Code::DYNAMIC_UPDATE_SLICE, 6},
    {Code::EMBEDDING_LOOKUP, 6},
    {Code::EQUAL, 5},
    {Code::EXP, 2},
    {Code::FAKE_QUANT, 2},
    {Code::FILL, 5},
    {Code::FLOOR_DIV, 3},
    {Code::FLOOR_MOD, 2},
    {Code::FULLY_CONNECTED, 17},
    {Code::GATHER, 8},
    {Code::GATHER_ND, 6},
    {Code::GELU, 3},
    {Code::GREATER, 3},
    {Code::GREATER_EQUAL, 3},
    {Code::L2_NORMALIZATION, 2},
    {Code::LEAKY_RELU, 2},
    {Code::LESS, 3},
    {Code::LESS_EQUAL, 2},
    {Code::LOG, 2},
    {Code::LOGISTIC, 3},
    {Code::LOG_SOFTMAX, 2},
    {Code::LSTM, 4},
    {Code::MAXIMUM, 4},
    {Code::MAX_POOL_2D, 3},
    {Code::MEAN, 3},
    {Code::MINIMUM, 4},
    {Code::MIRROR_PAD, 3},
    {Code::MUL, 8},
    {Code::NOT_EQUAL, 4},
    {Code::PACK, 5},
    {Code::PAD, 6},
    {Code::PADV2, 6},
    {Code::QUANTIZE, 6},
    {Code::RANGE, 2},
    {Code::REDUCE_MAX, 3},
    {Code::REDUCE_MIN, 3},
    {Code::REDUCE_PROD, 2},
    {Code::RELU, 3},
    {Code::RELU6, 3},
    {Code::RESIZE_BILINEAR, 4},
    {Code::RESIZE_NEAREST_NEIGHBOR, 4},
    {Code::REVERSE_V2, 4},
    {Code::RNN, 3},
    {Code::RSQRT, 3},
    {Code::SELECT, 4},
    {Code::SELECT_V2, 2},
    {Code::SIGN, 2},
    {Code::SIN, 2},
    {Code::SLICE, 8},
    {Code::SOFTMAX, 4},
    {Code::SPACE_TO_BATCH_ND, 4},
    {Code::SPACE_TO_DEPTH, 2},
    {Code::SPARSE_TO_DENSE, 3},
    {Code::SPLIT, 5},
    {Code::SPLIT_V, 3},
    {Code::SQRT, 2},
    {Code::SQUARED_DIFFERENCE, 2},
    {Code::SQUEEZE, 2},
    {Code::STRIDED_SLICE, 8},
    {Code::SUB, 5},
    {Code::SUM, 2},
    {Code::SVDF, 4},
    {Code::TANH, 3},
    {Code::TILE, 3},
    {Code::TOPK_V2, 3},
    {Code::TRANSPOSE, 9},
    {Code::TRANSPOSE_CONV, 5},
    {Code::UNIDIRECTIONAL_SEQUENCE_LSTM, 4},
    {Code::UNIDIRECTIONAL_SEQUENCE_RNN, 3},
    {Code::UNPACK, 6},
    {Code::WHERE, 2},
};

}  // namespace

int32_t newest_version(Code code) {
  const auto* found = std::ranges::find(kNewestVersions, code, &VersionEntry::first);
  return found == std::end(kNewestVersions) ? 1 : found->second;
}

}  // namespace tercel::tflite
