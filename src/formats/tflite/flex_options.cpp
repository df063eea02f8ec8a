#include "formats/tflite/flex_options.h"

#include <algorithm>
#include <limits>

// Otherwise the header's conversions of strings need FlatBuffers' compiled library.
#define FLATBUFFERS_LOCALE_INDEPENDENT 0
#include <flatbuffers/flexbuffers.h>

#include "core/errors.h"

namespace tercel::tflite {

// The copy is aligned, and ends in zeros because the verifier of FlatBuffers 2.0 does not check that a key ends.
FlexOptions::FlexOptions(std::span<const std::byte> bytes)
    : bytes_(bytes.size() + sizeof(uint64_t)), size_(bytes.size()) {
  std::ranges::copy(bytes, reinterpret_cast<std::byte*>(bytes_.data()));
  std::vector<uint8_t> visited;
  if (size_ >= FLATBUFFERS_MAX_BUFFER_SIZE || !flexbuffers::VerifyBuffer(bytes_.data(), size_, &visited) ||
      !flexbuffers::GetRoot(bytes_.data(), size_).IsMap()) {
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
  const double value = number(key, fallback);
  if (!(value >= 1 && value <= std::numeric_limits<int32_t>::max())) {
    invalid("option '{}' is {}, but must be a positive count", key, value);
  }
  return static_cast<int64_t>(value);
}

}  // namespace tercel::tflite
