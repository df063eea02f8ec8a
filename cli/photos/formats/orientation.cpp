// A camera stores pixels as its sensor lay, and records in an orientation tag how to turn them: 1 is upright, and 2 to
// 8 are the other turns and mirror images.

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include <libexif/exif-data.h>

#include "photos/formats/decoders.h"

namespace tercel::cli {
namespace {

std::optional<int> exif_orientation(std::string_view exif) {
  // libexif needs this header once. PNG and WebP should leave it out, but writers differ.
  constexpr std::string_view kHeader("Exif\0\0", 6);
  while (exif.starts_with(kHeader)) {
    exif.remove_prefix(kHeader.size());
  }
  const std::string block = std::string(kHeader).append(exif);
  const std::unique_ptr<ExifData, void (*)(ExifData*)> data(
      exif_data_new_from_data(reinterpret_cast<const uint8_t*>(block.data()), block.size()), exif_data_unref);
  const ExifEntry* entry = data ? exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
  if (entry == nullptr || entry->size < 2) {
    return std::nullopt;
  }
  return exif_get_short(entry->data, exif_data_get_byte_order(data.get()));
}

/// It is an XML attribute or an element.
std::optional<int> xmp_orientation(std::string_view xmp) {
  for (const std::string_view opening : {"tiff:Orientation=\"", "tiff:Orientation='", "<tiff:Orientation>"}) {
    if (const size_t at = xmp.find(opening); at != std::string_view::npos && at + opening.size() < xmp.size()) {
      return xmp[at + opening.size()] - '0';
    }
  }
  return std::nullopt;
}

}  // namespace

Image upright(StoredPhoto photo) {
  const int orientation = exif_orientation(photo.exif).value_or(xmp_orientation(photo.xmp).value_or(1));
  if (orientation < 2 || orientation > 8) {
    return std::move(photo.image);
  }
  const Image& stored = photo.image;
  const bool swaps = orientation >= 5;
  const bool mirrors_x = orientation == 2 || orientation == 3 || orientation >= 7;
  const bool mirrors_y = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  Image image{swaps ? stored.height : stored.width, swaps ? stored.width : stored.height};
  for (int y = 0; y < image.height; ++y) {
    for (int x = 0; x < image.width; ++x) {
      const int column = swaps ? y : x;
      const int line = swaps ? x : y;
      image.at(x, y) =
          stored.at(mirrors_x ? stored.width - 1 - column : column, mirrors_y ? stored.height - 1 - line : line);
    }
  }
  return image;
}

}  // namespace tercel::cli
