// Parses onnx.proto's messages straight from the protobuf wire format. The numbers are that schema's field numbers.

#include "formats/onnx/messages.h"

#include <algorithm>
#include <array>
#include <bit>

#include "core/errors.h"
#include "formats/model_limits.h"
#include "formats/onnx/element_codes.h"
#include "formats/onnx/onnx_model.h"
#include "formats/onnx/wire.h"

namespace tercel::onnx {
namespace {

Reader reader_of(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

std::string_view read_domain(Reader& reader) {
  const std::string_view domain = read_bytes(reader);
  return domain == "ai.onnx" ? std::string_view() : domain;
}

void read_opset(Reader reader, Opsets& opsets) {
  std::string_view domain;
  int64_t version = 0;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case bytes_field(1):
        domain = read_domain(reader);
        break;
      case varint_field(2):
        version = reader.get_int64();
        break;
      default:
        reader.skip();
    }
  }
  opsets[domain] = std::max(opsets[domain], version);
}

void read_dimension(Reader reader, TensorSpec& spec) {
  int64_t extent = kFreeAxis;
  std::string_view name;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case varint_field(1):
        extent = std::max(reader.get_int64(), kFreeAxis);
        break;
      case bytes_field(2):
        name = read_bytes(reader);
        break;
      default:
        reader.skip();
    }
  }
  spec.shape->push_back(extent);
  spec.axis_names.emplace_back(name);
}

void read_tensor_type(Reader reader, ValueInfoProto& info) {
  int64_t code = 0;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case varint_field(1):
        code = reader.get_int64();
        break;
      case bytes_field(2):
        info.spec.shape = Shape();
        info.spec.axis_names.clear();
        for (Reader shape = reader.get_message(); shape.next(1, WireType::length_delimited);) {
          read_dimension(shape.get_message(), info.spec);
        }
        break;
      default:
        reader.skip();
    }
  }
  info.has_type = code != 0;
  if (const std::optional<DataType> type = find_data_type(code)) {
    info.spec.type = *type;
  } else if (info.has_type) {
    info.foreign_type = type_name(code);
  }
}

void read_type(Reader reader, ValueInfoProto& info);

/// Reads the type of what a container holds, if Tercel has such a container there.
void read_contents(Reader container, uint32_t field, bool is_known, std::string_view name, ValueInfoProto& info) {
  info.has_type = true;
  if (!is_known) {
    info.foreign_type = text("nested {}", name);
  } else if (container.next(field, WireType::length_delimited)) {
    read_type(container.get_message(), info);
  }
}

void read_map_type(Reader map, ValueInfoProto& info) {
  TensorSpec& spec = info.spec;
  const bool is_known =
      !spec.is_optional && (spec.container == Container::None || spec.container == Container::Sequence);
  spec.container = spec.container == Container::None ? Container::Map : Container::SequenceOfMaps;
  read_contents(map, 2, is_known, "map", info);
  const int64_t code = map.next(1, WireType::varint) ? map.get_int64() : 0;
  spec.key_type = find_data_type(code).value_or(DataType::Bool);
  if (spec.key_type != DataType::Int64 && spec.key_type != DataType::String) {
    info.foreign_type = text("map from {}", type_name(code));
  }
}

void read_type(Reader reader, ValueInfoProto& info) {
  TensorSpec& spec = info.spec;
  while (reader.next()) {
    const bool is_outermost = spec.container == Container::None;
    switch (reader.tag_and_type()) {
      case bytes_field(1):
        read_tensor_type(reader.get_message(), info);
        break;
      case bytes_field(4):
        spec.container = is_outermost ? Container::Sequence : spec.container;
        read_contents(reader.get_message(), 1, is_outermost, "sequence", info);
        break;
      case bytes_field(5):
        read_map_type(reader.get_message(), info);
        break;
      case bytes_field(9):
        read_contents(reader.get_message(), 1, is_outermost && !std::exchange(spec.is_optional, true), "optional",
                      info);
        break;
      case bytes_field(7):
      case bytes_field(8):
        info.has_type = true;
        info.foreign_type = reader.tag() == 7 ? "opaque" : "sparse";
        [[fallthrough]];
      default:
        reader.skip();
    }
  }
}

ValueInfoProto read_value_info(Reader reader) {
  ValueInfoProto info;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case bytes_field(1):
        info.name = read_bytes(reader);
        info.spec.name = info.name;
        break;
      case bytes_field(2):
        read_type(reader.get_message(), info);
        break;
      default:
        reader.skip();
    }
  }
  return info;
}

/// proto3 writers leave out zeros and empty lists, so such an attribute has only its AttributeProto.type.
void set_zero_value(AttributeProto& attribute, int64_t type) {
  switch (type) {
    case 1:
      attribute.value = 0.0F;
      break;
    case 2:
      attribute.value = int64_t{0};
      break;
    case 3:
      attribute.value = std::string_view();
      break;
    case 6:
      attribute.value = std::vector<float>();
      break;
    case 7:
      attribute.value = std::vector<int64_t>();
      break;
    case 8:
      attribute.value = std::vector<std::string_view>();
      break;
    default:
      break;
  }
}

template <typename T>
std::vector<T>& list_in(AttributeProto& attribute) {
  auto* list = std::get_if<std::vector<T>>(&attribute.value);
  return list != nullptr ? *list : attribute.value.emplace<std::vector<T>>();
}

/// Reads the messages that can hold tensors or graphs.
class ModelReader {
 public:
  explicit ModelReader(const std::shared_ptr<const ModelFile>& file) : tensors_(file, *strings_) {}

  ModelProto model(Reader reader);

 private:
  FunctionProto function(Reader reader);
  GraphProto graph(Reader reader);
  NodeProto node(Reader reader);
  AttributeProto attribute(Reader reader);

  /// Moves to the next field of a function, graph or node, and counts it towards the limit on a model's size: a field
  /// of two bytes can take hundreds once it is parsed.
  bool next_counted(Reader& reader) {
    check_model_size(model_size_++);
    return reader.next();
  }

  std::shared_ptr<StringTable> strings_ = std::make_shared<StringTable>();
  TensorReader tensors_;
  size_t depth_ = 0;
  size_t model_size_ = 0;
};

AttributeProto ModelReader::attribute(Reader reader) {
  AttributeProto result;
  int64_t type = 0;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case bytes_field(1):
        result.name = read_bytes(reader);
        break;
      case float_field(2):
        result.value = reader.get_float();
        break;
      case varint_field(3):
        result.value = reader.get_int64();
        break;
      case bytes_field(4):
        result.value = read_bytes(reader);
        break;
      case bytes_field(5):
        result.value = tensors_.dense(read_bytes(reader));
        break;
      case bytes_field(6):
        result.value = std::make_shared<const GraphProto>(graph(reader.get_message()));
        break;
      case float_field(7):
      case bytes_field(7):
        read_numbers(reader, WireType::fixed32, [&floats = list_in<float>(result)](uint64_t bits) {
          floats.push_back(std::bit_cast<float>(static_cast<uint32_t>(bits)));
        });
        break;
      case varint_field(8):
      case bytes_field(8):
        read_integers(reader, list_in<int64_t>(result));
        break;
      case bytes_field(9):
        list_in<std::string_view>(result).push_back(read_bytes(reader));
        break;
      case varint_field(20):
        type = reader.get_int64();
        break;
      case bytes_field(21):
        result.reference = read_bytes(reader);
        break;
      case bytes_field(22):
        result.value = tensors_.sparse(read_bytes(reader));
        break;
      default:
        reader.skip();
    }
  }
  if (std::holds_alternative<std::monostate>(result.value)) {
    set_zero_value(result, type);
  }
  return result;
}

NodeProto ModelReader::node(Reader reader) {
  NodeProto result;
  while (next_counted(reader)) {
    switch (reader.tag_and_type()) {
      case bytes_field(1):
        result.inputs.push_back(read_bytes(reader));
        break;
      case bytes_field(2):
        result.outputs.push_back(read_bytes(reader));
        break;
      case bytes_field(3):
        result.name = read_bytes(reader);
        break;
      case bytes_field(4):
        result.op_type = read_bytes(reader);
        break;
      case bytes_field(5):
        result.attributes.push_back(attribute(reader.get_message()));
        break;
      case bytes_field(7):
        result.domain = read_domain(reader);
        break;
      case bytes_field(8):
        result.overload = read_bytes(reader);
        break;
      default:
        reader.skip();
    }
  }
  if (result.op_type.empty()) {
    invalid("the file is damaged: node {} has no operator", quote(result.name));
  }
  return result;
}

GraphProto ModelReader::graph(Reader reader) {
  check_nesting(++depth_);
  GraphProto result;
  while (next_counted(reader)) {
    switch (reader.tag_and_type()) {
      case bytes_field(1):
        result.nodes.push_back(node(reader.get_message()));
        break;
      case bytes_field(2):
        result.name = read_bytes(reader);
        break;
      case bytes_field(5):
        result.initializers.push_back(tensors_.dense(read_bytes(reader)));
        break;
      case bytes_field(10):
        result.doc_string = read_bytes(reader);
        break;
      case bytes_field(11):
        result.inputs.push_back(read_value_info(reader.get_message()));
        break;
      case bytes_field(12):
        result.outputs.push_back(read_value_info(reader.get_message()));
        break;
      case bytes_field(15):
        result.initializers.push_back(tensors_.sparse(read_bytes(reader)));
        break;
      default:
        reader.skip();
    }
  }
  --depth_;
  return result;
}

FunctionProto ModelReader::function(Reader reader) {
  FunctionProto result;
  while (next_counted(reader)) {
    switch (reader.tag_and_type()) {
      case bytes_field(1):
        result.body.name = read_bytes(reader);
        break;
      case bytes_field(4):
        result.body.inputs.emplace_back().name = read_bytes(reader);
        break;
      case bytes_field(5):
        result.body.outputs.emplace_back().name = read_bytes(reader);
        break;
      case bytes_field(6):
        result.attribute_names.insert(read_bytes(reader));
        break;
      case bytes_field(7):
        result.body.nodes.push_back(node(reader.get_message()));
        break;
      case bytes_field(9):
        read_opset(reader.get_message(), result.opsets);
        break;
      case bytes_field(10):
        result.domain = read_domain(reader);
        break;
      case bytes_field(11):
        result.attribute_names.insert(result.defaults.emplace_back(attribute(reader.get_message())).name);
        break;
      case bytes_field(13):
        result.overload = read_bytes(reader);
        break;
      default:
        reader.skip();
    }
  }
  return result;
}

ModelProto ModelReader::model(Reader reader) {
  ModelProto result;
  result.strings = strings_;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case varint_field(1):
        result.ir_version = reader.get_int64();
        break;
      case bytes_field(2):
        result.producer_name = read_bytes(reader);
        break;
      case bytes_field(3):
        result.producer_version = read_bytes(reader);
        break;
      case bytes_field(4):
        result.domain = read_bytes(reader);
        break;
      case varint_field(5):
        result.model_version = reader.get_int64();
        break;
      case bytes_field(6):
        result.doc_string = read_bytes(reader);
        break;
      case bytes_field(7):
        result.graph = graph(reader.get_message());
        break;
      case bytes_field(8):
        read_opset(reader.get_message(), result.opsets);
        break;
      case bytes_field(14): {
        const KeyValue entry = read_key_value(reader.get_message());
        result.metadata[std::string(entry.key)] = entry.value;
        break;
      }
      case bytes_field(25):
        result.functions.push_back(function(reader.get_message()));
        break;
      default:
        reader.skip();
    }
  }
  return result;
}

}  // namespace

bool looks_like_model(std::span<const std::byte> bytes) {
  constexpr std::array kModelFields = {varint_field(1), bytes_field(2), bytes_field(3), bytes_field(4), varint_field(5),
                                       bytes_field(6),  bytes_field(7), bytes_field(8), bytes_field(14)};
  // Text may start like one of the fields, but hardly like several, unless the first runs past its end.
  constexpr int kFieldsToCheck = 3;
  int fields = 0;
  try {
    for (Reader reader = reader_of(bytes); fields < kFieldsToCheck && reader.next(); ++fields) {
      if (std::find(kModelFields.begin(), kModelFields.end(), reader.tag_and_type()) == kModelFields.end()) {
        return false;
      }
      reader.skip();
    }
  } catch (const protozero::end_of_buffer_exception&) {
    return fields > 0;
  } catch (const protozero::exception&) {
    return false;
  }
  return fields > 0;
}

ModelProto read_model(const std::shared_ptr<const ModelFile>& file) {
  try {
    return ModelReader(file).model(reader_of(file->outline()));
  } catch (const protozero::end_of_buffer_exception&) {
    invalid("the ONNX file is truncated or damaged: a field runs past the end of its {} bytes; copy or export it again",
            file->size());
  } catch (const protozero::exception&) {
    invalid("the ONNX file is damaged: it is not valid protobuf; copy or export it again");
  }
}

}  // namespace tercel::onnx
