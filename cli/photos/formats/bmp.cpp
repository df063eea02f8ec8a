// Windows and OS/2 bitmaps without compression, for which Debian has no small library. A file has a 14-byte header, a
// second header whose size tells its version, a palette or colour masks, and then lines padded to four bytes.

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <vector>

#include <fmt/format.h>

#include "photos/formats/decoders.h"
#include "text.h"

namespace tercel::cli {
namespace {

constexpr size_t kBmpFileHeaderSize = 14;
constexpr uint32_t kOs2HeaderSize = 12;
constexpr std::array<uint32_t, 7> kBmpHeaderSizes{kOs2HeaderSize, 40, 52, 56, 64, 108, 124};
constexpr std::array<uint32_t, 7> kBmpDepths{1, 2, 4, 8, 16, 24, 32};
constexpr uint32_t kBmpPlain = 0;
constexpr uint32_t kBmpBitFields = 3;

/// Little-endian, as the processor is.
uint32_t bmp_field(std::string_view file, size_t offset, size_t size) {
  if (offset + size > file.size()) {
    refuse(kTruncatedPhoto);
  }
  uint32_t value = 0;
  std::memcpy(&value, &file[offset], size);
  return value;
}

struct BmpHeader {
  uint32_t pixels_offset;
  uint32_t size;
  int64_t width;
  int64_t height;  ///< Negative if the top line comes first.
  uint32_t depth;
  uint32_t compression = kBmpPlain;
};

BmpHeader read_bmp_header(std::string_view file) {
  BmpHeader header{.pixels_offset = bmp_field(file, 10, 4), .size = bmp_field(file, 14, 4)};
  if (std::ranges::count(kBmpHeaderSizes, header.size) == 0 ||
      header.pixels_offset < kBmpFileHeaderSize + header.size) {
    refuse(fmt::format("its header is damaged: it has {} bytes, and puts the pixels at byte {}", header.size,
                       header.pixels_offset));
  }
  if (header.size == kOs2HeaderSize) {
    header.width = bmp_field(file, 18, 2);
    header.height = bmp_field(file, 20, 2);
    header.depth = bmp_field(file, 24, 2);
  } else {
    header.width = static_cast<int32_t>(bmp_field(file, 18, 4));
    header.height = static_cast<int32_t>(bmp_field(file, 22, 4));
    header.depth = bmp_field(file, 28, 2);
    header.compression = bmp_field(file, 30, 4);
  }
  const bool has_masks = header.compression == kBmpBitFields && (header.depth == 16 || header.depth == 32);
  if (header.compression != kBmpPlain && !has_masks) {
    refuse(fmt::format("it is compressed, by method {}; save it without compression, or as a PNG", header.compression));
  }
  if (std::ranges::count(kBmpDepths, header.depth) == 0) {
    refuse(fmt::format("it has {} bits to a pixel, and not one of {}", header.depth, fmt::join(kBmpDepths, ", ")));
  }
  return header;
}

/// It fills the room between the headers and the pixels.
std::vector<Colour> read_bmp_palette(std::string_view file, const BmpHeader& header) {
  const size_t entry_size = header.size == kOs2HeaderSize ? 3 : 4;
  std::vector<Colour> palette;
  for (size_t at = kBmpFileHeaderSize + header.size; at + entry_size <= header.pixels_offset && palette.size() < 256;
       at += entry_size) {
    const uint32_t bgr = bmp_field(file, at, 3);
    palette.push_back({static_cast<uint8_t>(bgr >> 16), static_cast<uint8_t>(bgr >> 8), static_cast<uint8_t>(bgr)});
  }
  return palette;
}

/// The bits of a pixel that hold red, green and blue.
std::array<uint32_t, 3> read_bmp_masks(std::string_view file, const BmpHeader& header) {
  using Masks = std::array<uint32_t, 3>;
  if (header.compression == kBmpPlain) {
    return header.depth == 16 ? Masks{0x7C00, 0x3E0, 0x1F} : Masks{0xFF0000, 0xFF00, 0xFF};
  }
  const Masks masks{bmp_field(file, 54, 4), bmp_field(file, 58, 4), bmp_field(file, 62, 4)};
  if (std::ranges::count(masks, 0U) > 0) {
    refuse("it has an empty colour mask");
  }
  return masks;
}

uint8_t masked_level(uint32_t pixel, uint32_t mask) {
  return (uint64_t{pixel & mask} * 255 + mask / 2) / mask;
}

}  // namespace

StoredPhoto decode_bmp(std::string_view file) {
  const BmpHeader header = read_bmp_header(file);
  const std::vector<Colour> palette = read_bmp_palette(file, header);
  const auto [red, green, blue] = read_bmp_masks(file, header);
  StoredPhoto photo{blank_photo(header.width, std::abs(header.height))};
  Image& image = photo.image;
  const size_t depth = header.depth;
  const size_t line_size = (image.width * depth + 31) / 32 * 4;
  if (header.pixels_offset + line_size * image.height > file.size()) {
    refuse(kTruncatedPhoto);
  }
  for (int y = 0; y < image.height; ++y) {
    const size_t line = header.pixels_offset + line_size * (header.height < 0 ? y : image.height - 1 - y);
    for (int x = 0; x < image.width; ++x) {
      const size_t bit = x * depth;
      const uint32_t bytes = bmp_field(file, line + bit / 8, (depth + 7) / 8);
      if (depth > 8) {
        image.at(x, y) = {masked_level(bytes, red), masked_level(bytes, green), masked_level(bytes, blue)};
        continue;
      }
      const uint32_t index = bytes >> (8 - depth - bit % 8) & ((1U << depth) - 1);
      if (index >= palette.size()) {
        refuse(fmt::format("a pixel has colour {}, but the palette has {}", index, palette.size()));
      }
      image.at(x, y) = palette[index];
    }
  }
  return photo;
}

}  // namespace tercel::cli
