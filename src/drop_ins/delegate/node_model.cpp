// A delegate sees parsed nodes, and not the file. This writes their few kilobytes of tables as a TFLite file again, in
// memory, for the one importer to read. So the delegate runs what `Session` does, and refuses what that refuses.

#include "drop_ins/delegate/node_model.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <set>
#include <string_view>
#include <utility>

#include "core/errors.h"
#include "drop_ins/delegate/builtin_options.h"
#include "drop_ins/litert/tensors.h"
#include "tercel/tflite.h"

namespace tercel::litert {
namespace {

using flatbuffers::Offset;

/// The two enums differ in their order, but not in their names.
schema::TensorType stored_type(TfLiteType type) {
  const std::string_view name = name_of(type);
  if (type == TfLiteType::Resource || type == TfLiteType::Variant) {
    unsupported("LiteRT keeps its variables, tables and lists");
  }
  const auto* found = std::ranges::find(schema::EnumValuesTensorType(), name, schema::EnumNameTensorType);
  if (found == std::end(schema::EnumValuesTensorType()) || name.starts_with("COMPLEX") || name == "STRING") {
    unsupported("the delegate takes no tensor of {}", name);
  }
  return *found;
}

class NodeWriter {
 public:
  explicit NodeWriter(TfLiteContext& context) : context_(context) { buffers_.push_back(schema::CreateBuffer(file_)); }

  void add(const ParsedNode& parsed) {
    const TfLiteNode& node = *parsed.node;
    const auto code = static_cast<schema::BuiltinOperator>(parsed.kernel->builtin_code);
    if (code == schema::BuiltinOperator::DELEGATE) {
      unsupported("another delegate has taken it");
    }
    const auto inputs = positions_of(items_of(node.inputs));
    const auto outputs = positions_of(items_of(node.outputs));
    const auto intermediates = positions_of(items_of(node.intermediates));
    const bool is_custom = code == schema::BuiltinOperator::CUSTOM;
    const WrittenOptions options =
        write_builtin_options(file_, *parsed.kernel, is_custom ? nullptr : node.builtin_data);
    const auto custom_options =
        file_.CreateVector(static_cast<const uint8_t*>(node.custom_options), is_custom ? node.custom_options_size : 0);
    operators_.push_back(schema::CreateOperator(file_, codes_.size(), inputs, outputs, options.type, options.table,
                                                custom_options, intermediates));
    codes_.push_back(schema::CreateOperatorCodeDirect(file_, 0, is_custom ? parsed.kernel->custom_name : nullptr,
                                                      parsed.kernel->version, code));
    for (const int index : items_of(node.inputs)) {
      if (index != kAbsentTensor && !is_constant(context_.tensors[index]) && has_value_.insert(index).second) {
        inputs_.push_back(index);
      }
    }
    has_value_.insert(items_of(node.outputs).begin(), items_of(node.outputs).end());
  }

  NodeModel finish(std::vector<int> outputs) {
    std::ranges::copy_if(inputs_, std::back_inserter(outputs),
                         [&](int index) { return context_.tensors[index].is_variable; });
    const auto input_list = positions_of(inputs_);
    const auto output_list = positions_of(outputs);
    const auto subgraph = schema::CreateSubGraph(file_, file_.CreateVector(tensors_), input_list, output_list,
                                                 file_.CreateVector(operators_));
    const std::vector subgraphs{subgraph};
    constexpr uint32_t kSchemaVersion = 3;
    schema::FinishModelBuffer(
        file_, schema::CreateModelDirect(file_, kSchemaVersion, &codes_, &subgraphs, nullptr, &buffers_));
    const std::span tables(reinterpret_cast<const std::byte*>(file_.GetBufferPointer()), file_.GetSize());
    return {with_resizable_inputs(tflite_with_borrowed_buffers(tables, borrowed_)), inputs_, std::move(outputs)};
  }

 private:
  template <typename T>
  Offset<flatbuffers::Vector<T>> list(const TfLiteArray<T>* array) {
    return file_.CreateVector(items_of(array).data(), items_of(array).size());
  }

  Offset<flatbuffers::Vector<int32_t>> positions_of(std::span<const int> indices) {
    std::vector<int32_t> positions;
    std::ranges::transform(indices, std::back_inserter(positions), [&](int index) { return position_of(index); });
    return file_.CreateVector(positions);
  }

  /// Where one of LiteRT's tensors is among those written.
  int32_t position_of(int index) {
    if (index == kAbsentTensor) {
      return index;
    }
    if (index < 0 || std::cmp_greater_equal(index, context_.tensor_count)) {
      unsupported("it refers to tensor {}, but there are {}", index, context_.tensor_count);
    }
    const auto [entry, is_new] = positions_.try_emplace(index, tensors_.size());
    if (is_new) {
      tensors_.emplace_back();  // Writing it may add the tensors of its scales.
      tensors_[entry->second] = write_tensor(context_.tensors[index]);
    }
    return entry->second;
  }

  Offset<schema::Tensor> write_tensor(const TfLiteTensor& tensor) {
    const auto quantization = write_quantization(tensor);
    const auto sparsity = tensor.sparsity != nullptr ? write_sparsity(*tensor.sparsity) : 0;
    return schema::CreateTensor(file_, list(tensor.dims), stored_type(tensor.type), write_buffer(tensor),
                                file_.CreateString(tensor.name == nullptr ? "" : tensor.name), quantization,
                                tensor.is_variable, sparsity);
  }

  /// Tensors that share their weights get one buffer, and so are packed once.
  uint32_t write_buffer(const TfLiteTensor& tensor) {
    if (!is_constant(tensor) || tensor.bytes == 0) {
      return 0;
    }
    const auto [entry, is_new] = buffer_positions_.try_emplace({tensor.data, tensor.bytes}, buffers_.size());
    if (is_new) {
      buffers_.push_back(schema::CreateBuffer(file_, 0, next_offset_, tensor.bytes));
      borrowed_[next_offset_] = {static_cast<const std::byte*>(tensor.data), tensor.bytes};
      next_offset_ += tensor.bytes;
    }
    return entry->second;
  }

  Offset<schema::QuantizationParameters> write_quantization(const TfLiteTensor& tensor) {
    switch (tensor.quantization_type) {
      case TfLiteQuantizationType::None:
        return 0;
      case TfLiteQuantizationType::Affine:
        return write_affine(*static_cast<const TfLiteAffineQuantization*>(tensor.quantization));
      case TfLiteQuantizationType::Blockwise:
        return write_blocks(*static_cast<const TfLiteBlockwiseQuantization*>(tensor.quantization), nullptr);
      case TfLiteQuantizationType::BlockwiseWithShape: {
        const auto& shaped = *static_cast<const TfLiteBlockwiseQuantizationWithShape*>(tensor.quantization);
        return write_blocks(shaped.blocks, shaped.block_shape);
      }
      default:
        unsupported("the delegate does not read quantization of type {}", static_cast<int>(tensor.quantization_type));
    }
  }

  Offset<schema::QuantizationParameters> write_affine(const TfLiteAffineQuantization& affine) {
    std::vector<int64_t> zero_points(items_of(affine.zero_points).begin(), items_of(affine.zero_points).end());
    if (zero_points.size() == 1) {  // LiteRT may keep one for all the channels.
      zero_points.assign(items_of(affine.scales).size(), int64_t{zero_points.front()});
    }
    return schema::CreateQuantizationParameters(file_, list(affine.scales), file_.CreateVector(zero_points),
                                                schema::QuantizationDetails::NONE, 0, affine.axis);
  }

  Offset<schema::QuantizationParameters> write_blocks(const TfLiteBlockwiseQuantization& blocks,
                                                      const TfLiteIntArray* block_shape) {
    // Writers say "none" with -1, or with 0 where tensor 0 could not be the zero points.
    const TfLiteTensor& first = context_.tensors[0];
    const int32_t scales = position_of(blocks.scales);
    const bool could_be_first =
        is_constant(first) && blocks.scales > 0 && first.quantization == nullptr &&
        (block_shape != nullptr || shape_of(first) == shape_of(context_.tensors[blocks.scales]));
    const bool has_zero_points = blocks.zero_points > 0 || (blocks.zero_points == 0 && could_be_first);
    const auto details = schema::CreateBlockwiseQuantization(
        file_, scales, has_zero_points ? position_of(blocks.zero_points) : -1, blocks.block_size, list(block_shape));
    return schema::CreateQuantizationParameters(file_, 0, 0, schema::QuantizationDetails::BlockwiseQuantization,
                                                details.Union(), blocks.axis);
  }

  Offset<schema::SparsityParameters> write_sparsity(const TfLiteSparsity& sparsity) {
    constexpr auto kInt32s = schema::SparseIndexVector::Int32Vector;
    std::vector<Offset<schema::DimensionMetadata>> dimensions;
    for (const TfLiteDimensionMetadata& axis : std::span(sparsity.dimensions, sparsity.dimension_count)) {
      const auto segments = schema::CreateInt32Vector(file_, list(axis.segments));
      const auto indices = schema::CreateInt32Vector(file_, list(axis.indices));
      dimensions.push_back(schema::CreateDimensionMetadata(file_, static_cast<schema::DimensionType>(axis.format),
                                                           axis.dense_size, kInt32s, segments.Union(), kInt32s,
                                                           indices.Union()));
    }
    return schema::CreateSparsityParameters(file_, list(sparsity.traversal_order), list(sparsity.block_map),
                                            file_.CreateVector(dimensions));
  }

  TfLiteContext& context_;
  flatbuffers::FlatBufferBuilder file_;
  std::vector<Offset<schema::Tensor>> tensors_;
  std::vector<Offset<schema::Buffer>> buffers_;
  std::vector<Offset<schema::OperatorCode>> codes_;
  std::vector<Offset<schema::Operator>> operators_;
  std::map<int, int32_t> positions_;
  std::map<std::pair<const void*, size_t>, uint32_t> buffer_positions_;
  std::map<size_t, std::span<const std::byte>> borrowed_;
  size_t next_offset_ = FLATBUFFERS_MAX_BUFFER_SIZE;  // Past the tables, however many there will be.
  std::set<int> has_value_;
  std::vector<int> inputs_;
};

}  // namespace

ParsedNode::ParsedNode(TfLiteContext& context, int index) {
  if (context.get_node(&context, index, &node, &kernel) != TfLiteStatus::Ok) {
    fail(ErrorKind::Internal, "LiteRT does not give node {}", index);
  }
}

std::string ParsedNode::name() const {
  const std::string builtin =
      schema::EnumNameBuiltinOperator(static_cast<schema::BuiltinOperator>(kernel->builtin_code));
  return kernel->custom_name != nullptr ? printable(kernel->custom_name)
         : builtin.empty()              ? text("builtin operator {}", kernel->builtin_code)
                                        : builtin;
}

NodeModel make_node_model(TfLiteContext& context, const std::vector<int>& nodes, std::vector<int> outputs) {
  NodeWriter writer(context);
  for (const int index : nodes) {
    writer.add(ParsedNode(context, index));
  }
  return writer.finish(std::move(outputs));
}

}  // namespace tercel::litert
