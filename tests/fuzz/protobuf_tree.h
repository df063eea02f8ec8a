#pragma once

// An ONNX file as a tree of fields, which can be changed freely and written back with the right lengths.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <protozero/types.hpp>

namespace tercel::fuzz {

/// The messages that are opened. Those that hold no others are all `Leaf`.
enum class Message : uint8_t {
  None,
  Model,
  Function,
  Graph,
  Node,
  Attribute,
  Tensor,
  SparseTensor,
  ValueInfo,
  Type,
  TensorType,
  Shape,
  Leaf,
};

struct Field {
  uint32_t number = 0;
  protozero::pbf_wire_type wire = protozero::pbf_wire_type::length_delimited;
  Message message = Message::None;
  int64_t integer = 0;
  std::string bytes = {};
  std::vector<Field> fields = {};
};

/// Of a message that is damaged, the fields before the damage are kept.
Field parse_model(std::string_view bytes);

std::string serialize(const Field& message);

}  // namespace tercel::fuzz
