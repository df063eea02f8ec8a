#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

namespace tercel::cli {

using Colour = std::array<uint8_t, 3>;

/// Red, green and blue, line by line.
struct Image {
  Colour& at(int x, int y) { return pixels[static_cast<size_t>(y) * width + x]; }
  const Colour& at(int x, int y) const { return pixels[static_cast<size_t>(y) * width + x]; }

  int width;
  int height;
  std::vector<Colour> pixels = std::vector<Colour>(static_cast<size_t>(width) * height);
};

/// A small file can declare any size, so this comes before any pixels are made. A negative side is one not yet known.
void check_image_size(const std::string& what, int64_t width, int64_t height);

/// For a decoder to fill. Throws unless the size that its file declares is positive, and within the limits.
Image blank_photo(int64_t width, int64_t height);

/// With a filter as wide as the reduction, so that fine detail does not alias.
Image resized(const Image& image, int width, int height);

}  // namespace tercel::cli
