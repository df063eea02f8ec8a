#include "formats/onnx/weight_ranges.h"

#include <algorithm>
#include <cstdint>

#include "core/limits.h"
#include "formats/onnx/wire.h"

namespace tercel::onnx {
namespace {

/// The messages of onnx.proto that lead to a tensor's values.
enum class MessageKind : uint8_t { Model, Function, Graph, Node, Attribute, SparseTensor, Tensor, Values };

/// Field `number` of the message `holder` is a `held`.
struct NestedField {
  MessageKind holder;
  uint32_t number;
  MessageKind held;
};

constexpr NestedField kNestedFields[] = {
    {MessageKind::Model, 7, MessageKind::Graph},         {MessageKind::Model, 25, MessageKind::Function},
    {MessageKind::Function, 7, MessageKind::Node},       {MessageKind::Graph, 1, MessageKind::Node},
    {MessageKind::Graph, 5, MessageKind::Tensor},        {MessageKind::Graph, 15, MessageKind::SparseTensor},
    {MessageKind::Node, 5, MessageKind::Attribute},      {MessageKind::Attribute, 5, MessageKind::Tensor},
    {MessageKind::Attribute, 6, MessageKind::Graph},     {MessageKind::SparseTensor, 1, MessageKind::Tensor},
    {MessageKind::SparseTensor, 2, MessageKind::Tensor}, {MessageKind::Tensor, 4, MessageKind::Values},  // float_data
    {MessageKind::Tensor, 5, MessageKind::Values},                                                       // int32_data
    {MessageKind::Tensor, 7, MessageKind::Values},                                                       // int64_data
    {MessageKind::Tensor, 9, MessageKind::Values},                                                       // raw_data
    {MessageKind::Tensor, 10, MessageKind::Values},                                                      // double_data
    {MessageKind::Tensor, 11, MessageKind::Values},                                                      // uint64_data
};

// A tag, and a length or a number.
constexpr size_t kLongestFieldHead = 20;

// A shorter field spans no whole 4 KiB page, and only whole pages are left on disk.
constexpr size_t kLeastSearchedField = 4096;

// Each level of nested graphs is three messages deep: graph, node, attribute.
constexpr size_t kDeepestMessage = 3 * (kMaxNesting + 1);

void find_weights_in(ModelFile& file, MessageKind holder, FileRange message, size_t depth,
                     std::vector<FileRange>& weights) {
  for (size_t offset = message.offset, end = message.offset + message.size; offset < end;) {
    const std::span<const std::byte> head = file.peek({offset, std::min(kLongestFieldHead, end - offset)});
    const char* first = reinterpret_cast<const char*>(head.data());
    Reader reader(first, head.size());
    reader.next();
    if (reader.wire_type() != WireType::length_delimited) {
      reader.skip();
      offset += head.size() - reader.length();
      continue;
    }
    const char* next = first + head.size() - reader.length();
    const uint64_t length = protozero::decode_varint(&next, first + head.size());
    offset += static_cast<size_t>(next - first);
    const FileRange field{offset, std::min<size_t>(length, end - offset)};
    offset += field.size;
    const auto* nested = std::ranges::find_if(kNestedFields, [&](const NestedField& known) {
      return known.holder == holder && known.number == reader.tag();
    });
    if (nested == std::end(kNestedFields) || field.size < kLeastSearchedField || depth == kDeepestMessage) {
      continue;
    }
    nested->held == MessageKind::Values ? weights.push_back(field)
                                        : find_weights_in(file, nested->held, field, depth + 1, weights);
  }
}

}  // namespace

std::vector<FileRange> find_weights(ModelFile& file) {
  std::vector<FileRange> weights;
  try {
    find_weights_in(file, MessageKind::Model, {0, file.size()}, 0, weights);
  } catch (const protozero::exception&) {
    return weights;
  }
  return weights;
}

}  // namespace tercel::onnx
