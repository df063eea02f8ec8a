// LiteRT has a struct of parsed options for each operator. Each function here declares one's layout, as far as the last
// field that can change a result, and writes the schema's table, whose fields may be in another order.

#include "drop_ins/delegate/builtin_options.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "core/errors.h"

namespace tercel::litert {
namespace {

using File = flatbuffers::FlatBufferBuilder;
using Code = schema::BuiltinOperator;

/// A C enum, which converts to the schema's. Some start with a value for "unknown", which the schema lacks.
template <typename Enum, int First = 0>
struct ParsedEnum {
  int number;

  operator Enum() const { return static_cast<Enum>(number - First); }
};

using Activation = ParsedEnum<schema::ActivationFunctionType>;
using Padding = ParsedEnum<schema::Padding, 1>;

struct Window {
  Padding padding;
  int stride_w, stride_h;
};

/// Up to eight integers, held in the struct itself.
struct ShortList {
  int32_t items[8];
  int count;

  flatbuffers::Offset<flatbuffers::Vector<int32_t>> write(File& file) const {
    return file.CreateVector(items, std::clamp<size_t>(count, 0, std::size(items)));
  }
};

template <typename First, typename Second>
struct Two {
  First first;
  Second second;
};

class OptionsWriter {
 public:
  OptionsWriter(File& file, const void* parsed) : file_(file), parsed_(parsed) {}

  WrittenOptions write(Code code, int version) {
    using namespace schema;
    switch (code) {
      case Code::CONV_2D:
        return convolution();
      case Code::DEPTHWISE_CONV_2D:
        return depthwise_convolution();
      case Code::CONV_3D:
      case Code::CONV_3D_TRANSPOSE:
        return convolution_3d();
      case Code::TRANSPOSE_CONV:
        return transposed_convolution();
      case Code::AVERAGE_POOL_2D:
      case Code::MAX_POOL_2D:
      case Code::L2_POOL_2D:
        return pooling();
      case Code::FULLY_CONNECTED:
        return fully_connected(version);
      case Code::BATCH_MATMUL:
        return two<bool, bool>(CreateBatchMatMulOptions);
      case Code::ADD:
        return one<Activation>(CreateAddOptions);
      case Code::SUB:
        return one<Activation>(CreateSubOptions);
      case Code::MUL:
        return one<Activation>(CreateMulOptions);
      case Code::DIV:
        return one<Activation>(CreateDivOptions);
      case Code::L2_NORMALIZATION:
        return one<Activation>(CreateL2NormOptions);
      case Code::LEAKY_RELU:
        return one<float>(CreateLeakyReluOptions);
      case Code::GELU:
        return one<bool>(CreateGeluOptions);
      case Code::SOFTMAX:
        return one<float>(CreateSoftmaxOptions);
      case Code::FAKE_QUANT:
        return fake_quantization();
      case Code::BUCKETIZE:
        return buckets();
      case Code::LOCAL_RESPONSE_NORMALIZATION:
        return local_response_normalization();
      case Code::MEAN:
      case Code::SUM:
      case Code::REDUCE_PROD:
      case Code::REDUCE_MAX:
      case Code::REDUCE_MIN:
      case Code::REDUCE_ANY:
      case Code::REDUCE_ALL:
        return one<bool>(CreateReducerOptions);
      case Code::CUMSUM:
        return two<bool, bool>(CreateCumsumOptions);
      case Code::RESIZE_BILINEAR:
        return two<bool, bool>(CreateResizeBilinearOptions);
      case Code::RESIZE_NEAREST_NEIGHBOR:
        return two<bool, bool>(CreateResizeNearestNeighborOptions);
      case Code::RESHAPE:
        return written(CreateReshapeOptions(file_, read<ShortList>().write(file_)));
      case Code::SQUEEZE:
        return written(CreateSqueezeOptions(file_, read<ShortList>().write(file_)));
      case Code::SPACE_TO_DEPTH:
        return one<int>(CreateSpaceToDepthOptions);
      case Code::DEPTH_TO_SPACE:
        return one<int>(CreateDepthToSpaceOptions);
      case Code::CONCATENATION:
        return two<int, Activation>(CreateConcatenationOptions);
      case Code::PACK:  // The count of tensors, and then the axis.
        return written(CreatePackOptions(file_, read<Two<int, int>>().second));
      case Code::UNPACK:
        return written(CreateUnpackOptions(file_, read<Two<int, int>>().second));
      case Code::STRIDED_SLICE:
        return strided_slice();
      case Code::MIRROR_PAD:
        return one<ParsedEnum<MirrorPadMode, 1>>(CreateMirrorPadOptions);
      case Code::GATHER:
        return two<int, int>(CreateGatherOptions);
      case Code::ONE_HOT:
        return one<int>(CreateOneHotOptions);
      case Code::REVERSE_SEQUENCE:
        return two<int, int>(CreateReverseSequenceOptions);
      case Code::EMBEDDING_LOOKUP_SPARSE:
        return one<ParsedEnum<CombinerType>>(CreateEmbeddingLookupSparseOptions);
      case Code::SVDF:
        return two<int, Activation>(CreateSVDFOptions);
      case Code::RNN:
        return one<Activation>(CreateRNNOptions);
      case Code::UNIDIRECTIONAL_SEQUENCE_RNN:
        return two<bool, Activation>(CreateSequenceRNNOptions);
      case Code::BIDIRECTIONAL_SEQUENCE_RNN:
        return bidirectional_rnn();
      case Code::LSTM:
        return lstm<ParsedEnum<LSTMKernelType>>(CreateLSTMOptions);
      case Code::UNIDIRECTIONAL_SEQUENCE_LSTM:
        return lstm<bool>(CreateUnidirectionalSequenceLSTMOptions);
      case Code::BIDIRECTIONAL_SEQUENCE_LSTM:
        return bidirectional_lstm();
      // These options only repeat the types or the count of the operands.
      case Code::ARG_MAX:
      case Code::ARG_MIN:
      case Code::CAST:
      case Code::SHAPE:
      case Code::SPARSE_TO_DENSE:
      case Code::SPLIT:
      case Code::SPLIT_V:
      case Code::UNIQUE:
        return {};
      case Code::IF:
      case Code::WHILE:
      case Code::CALL_ONCE:
      case Code::STABLEHLO_CASE:
      case Code::STABLEHLO_COMPOSITE:
        unsupported("LiteRT calls its subgraphs, which are delegated on their own");
      case Code::RANDOM_UNIFORM:
      case Code::RANDOM_STANDARD_NORMAL:
      case Code::MULTINOMIAL:
        unsupported("LiteRT keeps its generator's state");
      default:
        unsupported("the delegate does not read its options");
    }
  }

 private:
  template <typename Parsed>
  Parsed read() const {
    Parsed parsed;
    std::memcpy(&parsed, parsed_, sizeof parsed);
    return parsed;
  }

  template <typename Table>
  static WrittenOptions written(flatbuffers::Offset<Table> table) {
    return {schema::BuiltinOptionsTraits<Table>::enum_value, table.Union()};
  }

  template <typename Field>
  WrittenOptions one(auto create) {
    return written(create(file_, read<Field>()));
  }

  template <typename First, typename Second>
  WrittenOptions two(auto create) {
    const auto [first, second] = read<Two<First, Second>>();
    return written(create(file_, first, second));
  }

  WrittenOptions convolution() {
    struct Parsed {
      Window window;
      Activation activation;
      int dilation_w, dilation_h;
    };
    const auto [window, activation, dilation_w, dilation_h] = read<Parsed>();
    return written(schema::CreateConv2DOptions(file_, window.padding, window.stride_w, window.stride_h, activation,
                                               dilation_w, dilation_h));
  }

  WrittenOptions depthwise_convolution() {
    struct Parsed {
      Window window;
      int depth_multiplier;
      Activation activation;
      int dilation_w, dilation_h;
    };
    const auto [window, multiplier, activation, dilation_w, dilation_h] = read<Parsed>();
    return written(schema::CreateDepthwiseConv2DOptions(file_, window.padding, window.stride_w, window.stride_h,
                                                        activation, dilation_w, dilation_h));
  }

  WrittenOptions convolution_3d() {
    struct Parsed {
      Window window;
      int stride_d, dilation_w, dilation_h, dilation_d;
      Activation activation;
    };
    const auto [window, stride_d, dilation_w, dilation_h, dilation_d, activation] = read<Parsed>();
    return written(schema::CreateConv3DOptions(file_, window.padding, stride_d, window.stride_w, window.stride_h,
                                               activation, dilation_d, dilation_w, dilation_h));
  }

  WrittenOptions transposed_convolution() {
    const auto [window, activation] = read<Two<Window, Activation>>();
    return written(
        schema::CreateTransposeConvOptions(file_, window.padding, window.stride_w, window.stride_h, activation));
  }

  WrittenOptions pooling() {
    struct Parsed {
      Window window;
      int width, height;
      Activation activation;
    };
    const auto [window, width, height, activation] = read<Parsed>();
    return written(schema::CreatePool2DOptions(file_, window.padding, window.stride_w, window.stride_h, width, height,
                                               activation));
  }

  WrittenOptions fully_connected(int version) {
    struct Parsed {
      Activation activation;
      int weights_format;
      bool keeps_rank;
    };
    struct Extended {
      Parsed parsed;
      TfLiteType bias_type;
      const void* quant_spec;
    };
    // An older LiteRT's struct ends before that field, and it runs no such version.
    constexpr int kFirstWithQuantSpec = 15;
    if (version >= kFirstWithQuantSpec && read<Extended>().quant_spec != nullptr) {
      unsupported("Tercel does not read its quant_spec");
    }
    const auto [activation, format, keeps_rank] = read<Parsed>();
    return written(schema::CreateFullyConnectedOptions(file_, activation, static_cast<int8_t>(format), keeps_rank));
  }

  WrittenOptions fake_quantization() {
    struct Parsed {
      float min, max;
      int bits;
      bool has_narrow_range;
    };
    const auto [min, max, bits, has_narrow_range] = read<Parsed>();
    return written(schema::CreateFakeQuantOptions(file_, min, max, bits, has_narrow_range));
  }

  WrittenOptions buckets() {
    const auto [count, boundaries] = read<Two<int, const float*>>();
    return written(schema::CreateBucketizeOptions(file_, file_.CreateVector(boundaries, count)));
  }

  WrittenOptions local_response_normalization() {
    struct Parsed {
      int radius;
      float bias, alpha, beta;
    };
    const auto [radius, bias, alpha, beta] = read<Parsed>();
    return written(schema::CreateLocalResponseNormalizationOptions(file_, radius, bias, alpha, beta));
  }

  WrittenOptions strided_slice() {
    struct Parsed {
      int begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask;
      bool end_is_offset;
    };
    const auto [begin, end, ellipsis, new_axis, shrink_axis, end_is_offset] = read<Parsed>();
    return written(
        schema::CreateStridedSliceOptions(file_, begin, end, ellipsis, new_axis, shrink_axis, end_is_offset));
  }

  WrittenOptions bidirectional_rnn() {
    struct Parsed {
      bool is_time_major;
      Activation activation;
      bool merges_outputs;
    };
    const auto [is_time_major, activation, merges_outputs] = read<Parsed>();
    return written(schema::CreateBidirectionalSequenceRNNOptions(file_, is_time_major, activation, merges_outputs));
  }

  struct Cell {
    Activation activation;
    float cell_clip, projection_clip;
  };

  template <typename Last>
  WrittenOptions lstm(auto create) {
    const auto [cell, last] = read<Two<Cell, Last>>();
    return written(create(file_, cell.activation, cell.cell_clip, cell.projection_clip, last));
  }

  WrittenOptions bidirectional_lstm() {
    struct Parsed {
      Cell cell;
      bool merges_outputs, is_time_major;
    };
    const auto [cell, merges_outputs, is_time_major] = read<Parsed>();
    return written(schema::CreateBidirectionalSequenceLSTMOptions(file_, cell.activation, cell.cell_clip,
                                                                  cell.projection_clip, merges_outputs, is_time_major));
  }

  File& file_;
  const void* parsed_;
};

}  // namespace

WrittenOptions write_builtin_options(File& file, const TfLiteRegistration& kernel, const void* parsed) {
  return parsed == nullptr ? WrittenOptions()
                           : OptionsWriter(file, parsed).write(static_cast<Code>(kernel.builtin_code), kernel.version);
}

}  // namespace tercel::litert
