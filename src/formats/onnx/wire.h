#pragma once

// Helpers for reading the protobuf wire format, over protozero.

#include <cstdint>
#include <string_view>
#include <vector>

#include <protozero/pbf_reader.hpp>

namespace tercel::onnx {

using Reader = protozero::pbf_reader;
using WireType = protozero::pbf_wire_type;

// Case labels for `Reader::tag_and_type`. Matching the wire type too keeps a damaged field from being misread.

constexpr uint32_t varint_field(uint32_t number) {
  return protozero::tag_and_type(number, WireType::varint);
}

constexpr uint32_t float_field(uint32_t number) {
  return protozero::tag_and_type(number, WireType::fixed32);
}

/// A string, a message or a packed list.
constexpr uint32_t bytes_field(uint32_t number) {
  return protozero::tag_and_type(number, WireType::length_delimited);
}

inline std::string_view read_bytes(Reader& reader) {
  const protozero::data_view view = reader.get_view();
  return {view.data(), view.size()};
}

/// Calls `use` with the bits of each number in the current field, which a writer may or may not have packed.
template <typename Use>
void read_numbers(Reader& reader, WireType element, Use use) {
  const auto use_all = [&](auto numbers) {
    for (const uint64_t bits : numbers) {
      use(bits);
    }
  };
  const bool packed = reader.wire_type() == WireType::length_delimited;
  if (!packed && reader.wire_type() != element) {
    throw protozero::unknown_pbf_wire_type_exception();
  }
  if (element == WireType::varint) {
    packed ? use_all(reader.get_packed_uint64()) : use(reader.get_uint64());
  } else if (element == WireType::fixed32) {
    packed ? use_all(reader.get_packed_fixed32()) : use(reader.get_fixed32());
  } else {
    packed ? use_all(reader.get_packed_fixed64()) : use(reader.get_fixed64());
  }
}

inline void read_integers(Reader& reader, std::vector<int64_t>& values) {
  read_numbers(reader, WireType::varint, [&](uint64_t bits) { values.push_back(static_cast<int64_t>(bits)); });
}

/// A StringStringEntryProto.
struct KeyValue {
  std::string_view key;
  std::string_view value;
};

inline KeyValue read_key_value(Reader reader) {
  KeyValue entry;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case bytes_field(1):
        entry.key = read_bytes(reader);
        break;
      case bytes_field(2):
        entry.value = read_bytes(reader);
        break;
      default:
        reader.skip();
    }
  }
  return entry;
}

}  // namespace tercel::onnx
