#include "protobuf_tree.h"

#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

namespace tercel::fuzz {
namespace {

using enum Message;
using Wire = protozero::pbf_wire_type;

struct Nesting {
  Message outer;
  uint32_t number;
  Message inner;
};

constexpr Nesting kNestings[] = {
    {Model, 7, Graph},         {Model, 8, Leaf},          {Model, 14, Leaf},         {Model, 25, Function},
    {Function, 7, Node},       {Function, 9, Leaf},       {Function, 11, Attribute}, {Graph, 1, Node},
    {Graph, 5, Tensor},        {Graph, 11, ValueInfo},    {Graph, 12, ValueInfo},    {Graph, 15, SparseTensor},
    {Node, 5, Attribute},      {Attribute, 5, Tensor},    {Attribute, 6, Graph},     {Attribute, 22, SparseTensor},
    {SparseTensor, 1, Tensor}, {SparseTensor, 2, Tensor}, {Tensor, 13, Leaf},        {ValueInfo, 2, Type},
    {Type, 1, TensorType},     {TensorType, 2, Shape},    {Shape, 1, Leaf},
};

Message message_in(Message outer, uint32_t number) {
  for (const Nesting& nesting : kNestings) {
    if (nesting.outer == outer && nesting.number == number) {
      return nesting.inner;
    }
  }
  return None;
}

void read_fields(protozero::pbf_reader reader, Field& outer) {
  try {
    while (reader.next()) {
      Field field{.number = reader.tag(), .wire = reader.wire_type()};
      if (field.wire == Wire::varint) {
        field.integer = reader.get_int64();
      } else if (field.wire == Wire::fixed32) {
        field.integer = reader.get_sfixed32();
      } else if (field.wire == Wire::fixed64) {
        field.integer = reader.get_sfixed64();
      } else if (field.message = message_in(outer.message, field.number); field.message == None) {
        field.bytes = reader.get_bytes();
      } else {
        read_fields(reader.get_message(), field);
      }
      outer.fields.push_back(std::move(field));
    }
  } catch (const protozero::exception&) {
    return;
  }
}

}  // namespace

Field parse_model(std::string_view bytes) {
  Field model{.message = Model};
  read_fields({bytes.data(), bytes.size()}, model);
  return model;
}

std::string serialize(const Field& message) {
  std::string bytes;
  protozero::pbf_writer writer(bytes);
  for (const Field& field : message.fields) {
    if (field.wire == Wire::varint) {
      writer.add_int64(field.number, field.integer);
    } else if (field.wire == Wire::fixed32) {
      writer.add_sfixed32(field.number, static_cast<int32_t>(field.integer));
    } else if (field.wire == Wire::fixed64) {
      writer.add_sfixed64(field.number, field.integer);
    } else {
      writer.add_bytes(field.number, field.message == None ? field.bytes : serialize(field));
    }
  }
  return bytes;
}

}  // namespace tercel::fuzz
