#pragma once

// NumPy's arrays of text. Each element is a fixed number of characters, padded with zeros: bytes for the type S, and
// UTF-32 for U. A Tensor's strings are UTF-8.

#include <string>
#include <string_view>

#include "tercel/tensor.h"

namespace tercel::cli {

/// `elements` are little-endian, and in row-major order.
Tensor strings_from_npy(std::string_view elements, const Shape& shape, size_t element_size, bool is_unicode);

struct UnicodeElements {
  size_t characters;  ///< Of each element.
  std::u32string text;
};

/// Throws unless the strings are UTF-8.
UnicodeElements strings_for_npy(const Tensor& tensor);

}  // namespace tercel::cli
