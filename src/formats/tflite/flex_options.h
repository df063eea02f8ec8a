#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tercel/custom_operator.h"

namespace tercel::tflite {

/// A custom operator's options, stored as a FlexBuffer map.
class FlexOptions {
 public:
  /// Throws unless the bytes are such a map.
  explicit FlexOptions(std::span<const std::byte> bytes);

  /// Throws if the option is not a number or a bool, or is missing and has no fallback.
  double number(const char* key, std::optional<double> fallback = {}) const;

  /// Also throws unless the option is a positive int32.
  int64_t count(const char* key, std::optional<double> fallback = {}) const;

  /// Throws unless the option is a list of `size` such counts.
  std::vector<int64_t> counts(const char* key, size_t size) const;

  /// Empty unless the option is a string.
  std::string string_or_empty(const char* key) const;

 private:
  std::vector<uint8_t> bytes_;
  size_t size_;
};

/// The keys of a FlexBuffer map. None, if the bytes are not one.
std::vector<std::string> read_keys(std::span<const std::byte> bytes);

/// The numbers, strings and lists of a FlexBuffer map. Nothing, if the bytes are not one.
std::map<std::string, CustomNode::Attribute> read_attributes(std::span<const std::byte> bytes);

}  // namespace tercel::tflite
