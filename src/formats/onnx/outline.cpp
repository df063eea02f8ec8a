#include "formats/onnx/outline.h"

#include <algorithm>
#include <cstdint>

#include "core/limits.h"
#include "formats/onnx/wire.h"

namespace tercel::onnx {
namespace {

/// The messages of onnx.proto that lead to a tensor's values.
enum class Holder : uint8_t { Model, Function, Graph, Node, Attribute, SparseTensor, Tensor, Values };

struct HeldField {
  Holder holder;
  uint32_t number;
  Holder held;
};

constexpr HeldField kHeldFields[] = {
    {Holder::Model, 7, Holder::Graph},         {Holder::Model, 25, Holder::Function},
    {Holder::Function, 7, Holder::Node},       {Holder::Graph, 1, Holder::Node},
    {Holder::Graph, 5, Holder::Tensor},        {Holder::Graph, 15, Holder::SparseTensor},
    {Holder::Node, 5, Holder::Attribute},      {Holder::Attribute, 5, Holder::Tensor},
    {Holder::Attribute, 6, Holder::Graph},     {Holder::SparseTensor, 1, Holder::Tensor},
    {Holder::SparseTensor, 2, Holder::Tensor}, {Holder::Tensor, 4, Holder::Values},  // float_data
    {Holder::Tensor, 5, Holder::Values},                                             // int32_data
    {Holder::Tensor, 7, Holder::Values},                                             // int64_data
    {Holder::Tensor, 9, Holder::Values},                                             // raw_data
    {Holder::Tensor, 10, Holder::Values},                                            // double_data
    {Holder::Tensor, 11, Holder::Values},                                            // uint64_data
};

// A tag, and a length or a number.
constexpr size_t kLongestFieldHead = 20;

// A shorter field spans no whole page, so there is nothing to leave out of it.
constexpr size_t kLeastSearchedField = 4096;

// From one graph to the next are three messages.
constexpr size_t kDeepestMessage = 3 * (kMaxNesting + 1);

void find_weights_in(ModelFile& file, Holder holder, FileRange message, size_t depth, std::vector<FileRange>& weights) {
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
    const auto* way = std::ranges::find_if(
        kHeldFields, [&](const HeldField& known) { return known.holder == holder && known.number == reader.tag(); });
    if (way == std::end(kHeldFields) || field.size < kLeastSearchedField || depth == kDeepestMessage) {
      continue;
    }
    way->held == Holder::Values ? weights.push_back(field)
                                : find_weights_in(file, way->held, field, depth + 1, weights);
  }
}

}  // namespace

std::vector<FileRange> find_weights(ModelFile& file) {
  std::vector<FileRange> weights;
  try {
    find_weights_in(file, Holder::Model, {0, file.size()}, 0, weights);
  } catch (const protozero::exception&) {
    return weights;
  }
  return weights;
}

}  // namespace tercel::onnx
