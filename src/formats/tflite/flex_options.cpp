#include "formats/tflite/flex_options.h"

#include <algorithm>
#include <limits>

// Otherwise the header's conversions of strings need FlatBuffers' compiled library.
#define FLATBUFFERS_LOCALE_INDEPENDENT 0
#include <flatbuffers/flexbuffers.h>

#include "core/errors.h"

namespace tercel::tflite {
namespace {

int64_t checked_count(const char* key, double value) {
  if (!(value >= 1 && value <= std::numeric_limits<int32_t>::max())) {
    invalid("option '{}' is {}, but must be a positive count", key, value);
  }
  return static_cast<int64_t>(value);
}

/// Empty unless the bytes are a map. The copy is aligned, and ends in zeros because the verifier of FlatBuffers 2.0
/// does not check that a key ends.
std::vector<uint8_t> verified_map(std::span<const std::byte> bytes) {
  std::vector<uint8_t> copy(bytes.size() + sizeof(uint64_t));
  std::ranges::copy(bytes, reinterpret_cast<std::byte*>(copy.data()));
  std::vector<uint8_t> visited;
  const bool is_map = bytes.size() < FLATBUFFERS_MAX_BUFFER_SIZE &&
                      flexbuffers::VerifyBuffer(copy.data(), bytes.size(), &visited) &&
                      flexbuffers::GetRoot(copy.data(), bytes.size()).IsMap();
  return is_map ? copy : std::vector<uint8_t>();
}

bool is_whole_number(const flexbuffers::Reference& value) {
  return value.IsIntOrUint() || value.IsBool();
}

/// Reads values, which may share their lists and strings, within a budget in proportion to the options' size.
class AttributeReader {
 public:
  explicit AttributeReader(size_t size) : left_(64 * size) {}

  std::optional<CustomNode::Attribute> read(const flexbuffers::Reference& value) {
    if (is_whole_number(value)) {
      return value.AsInt64();
    }
    if (value.IsFloat()) {
      return value.AsDouble();
    }
    if (value.IsString()) {
      return string(value);
    }
    if (value.IsTypedVector()) {
      return list(value.AsTypedVector());
    }
    if (value.IsFixedTypedVector()) {
      return list(value.AsFixedTypedVector());
    }
    return value.IsUntypedVector() ? list(value.AsVector()) : std::nullopt;
  }

  std::string string(const flexbuffers::Reference& value) {
    std::string copy = value.IsKey() ? value.AsKey() : value.AsString().str();
    spend(copy.size());
    return copy;
  }

 private:
  void spend(size_t elements) {
    if (elements > left_) {
      invalid("the options are damaged: they refer to far more data than they hold");
    }
    left_ -= elements;
  }

  std::optional<CustomNode::Attribute> list(const auto& items) {
    spend(items.size());
    std::vector<int64_t> integers;
    std::vector<double> reals;
    std::vector<std::string> strings;
    for (size_t index = 0; index < items.size(); ++index) {
      const flexbuffers::Reference item = items[index];
      if (is_whole_number(item)) {
        integers.push_back(item.AsInt64());
      }
      if (is_whole_number(item) || item.IsFloat()) {
        reals.push_back(item.AsDouble());
      } else if (item.IsString() || item.IsKey()) {
        strings.push_back(string(item));
      }
    }
    if (integers.size() == items.size()) {
      return integers;
    }
    if (reals.size() == items.size()) {
      return reals;
    }
    return strings.size() == items.size() ? std::optional(strings) : std::nullopt;
  }

  size_t left_;
};

}  // namespace

std::vector<std::string> read_keys(std::span<const std::byte> bytes) {
  std::vector<std::string> names;
  if (const std::vector<uint8_t> copy = verified_map(bytes); !copy.empty()) {
    const flexbuffers::TypedVector keys = flexbuffers::GetRoot(copy.data(), bytes.size()).AsMap().Keys();
    AttributeReader reader(bytes.size());
    for (size_t index = 0; index < keys.size(); ++index) {
      names.push_back(reader.string(keys[index]));
    }
  }
  return names;
}

std::map<std::string, CustomNode::Attribute> read_attributes(std::span<const std::byte> bytes) {
  std::map<std::string, CustomNode::Attribute> attributes;
  if (const std::vector<uint8_t> copy = verified_map(bytes); !copy.empty()) {
    const flexbuffers::Map map = flexbuffers::GetRoot(copy.data(), bytes.size()).AsMap();
    AttributeReader reader(bytes.size());
    for (size_t index = 0; index < map.Keys().size(); ++index) {
      if (auto value = reader.read(map.Values()[index])) {
        attributes.emplace(reader.string(map.Keys()[index]), *std::move(value));
      }
    }
  }
  return attributes;
}

FlexOptions::FlexOptions(std::span<const std::byte> bytes) : bytes_(verified_map(bytes)), size_(bytes.size()) {
  if (bytes_.empty()) {
    invalid("the options ({} bytes) are not a FlexBuffer map", size_);
  }
}

double FlexOptions::number(const char* key, std::optional<double> fallback) const {
  const flexbuffers::Reference value = flexbuffers::GetRoot(bytes_.data(), size_).AsMap()[key];
  if (value.IsNull() && fallback) {
    return *fallback;
  }
  if (!value.IsNumeric() && !value.IsBool()) {
    invalid("the options have no number named '{}'", key);
  }
  return value.AsDouble();
}

int64_t FlexOptions::count(const char* key, std::optional<double> fallback) const {
  return checked_count(key, number(key, fallback));
}

std::vector<int64_t> FlexOptions::counts(const char* key, size_t size) const {
  const flexbuffers::Reference list = flexbuffers::GetRoot(bytes_.data(), size_).AsMap()[key];
  std::vector<int64_t> values;
  for (size_t index = 0; index < size; ++index) {
    // A list gives null for what lies beyond its end.
    const flexbuffers::Reference value = list.IsTypedVector() ? list.AsTypedVector()[index] : list.AsVector()[index];
    if (!value.IsNumeric()) {
      invalid("the options have no list of {} numbers named '{}'", size, key);
    }
    values.push_back(checked_count(key, value.AsDouble()));
  }
  return values;
}

std::string FlexOptions::string_or_empty(const char* key) const {
  return flexbuffers::GetRoot(bytes_.data(), size_).AsMap()[key].AsString().str();
}

}  // namespace tercel::tflite
