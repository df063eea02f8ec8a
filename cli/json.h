#pragma once

#include <cstdio>

#include <nlohmann/json.hpp>

#include "tercel/shape.h"

namespace tercel::cli {

using Json = nlohmann::ordered_json;

template <typename Range, typename Convert>
Json json_array(const Range& items, Convert convert) {
  Json array = Json::array();
  for (const auto& item : items) {
    array.push_back(convert(item));
  }
  return array;
}

/// With null for each free axis.
inline Json json_shape(const Shape& shape) {
  return json_array(shape, [](int64_t extent) { return extent < 0 ? Json() : Json(extent); });
}

/// Prints ASCII, which is safe on any terminal. Bytes that are not UTF-8 become U+FFFD, so the JSON is always valid.
inline void print_json(const Json& document) {
  std::puts(document.dump(2, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace).c_str());
}

}  // namespace tercel::cli
