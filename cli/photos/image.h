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

/// Whether the file starts as a JPEG, PNG, BMP, GIF or PNM does.
bool is_image(const std::string& path);

/// Turned upright as its EXIF data says. Transparency is dropped.
Image read_image(const std::string& path);

/// With a filter as wide as the reduction, so that fine detail does not alias.
Image resized(const Image& image, int width, int height);

void write_png(const std::string& path, const Image& image);

}  // namespace tercel::cli
