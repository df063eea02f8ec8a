#include "photos/image.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <memory>

#include <fmt/format.h>
#include <libexif/exif-data.h>
#include <stb/stb_image.h>
#include <stb/stb_image_resize.h>
#include <stb/stb_image_write.h>

#include "input_files.h"
#include "output_file.h"
#include "text.h"

namespace tercel::cli {
namespace {

constexpr int kColours = 3;
constexpr int64_t kLongestImageSide = 32768;
constexpr int64_t kMostImagePixels = int64_t{1} << 28;

/// From 1, which is upright, to 8.
int orientation_of(const uint8_t* bytes, int size) {
  const std::unique_ptr<ExifData, void (*)(ExifData*)> exif(exif_data_new_from_data(bytes, size), exif_data_unref);
  const ExifEntry* entry = exif ? exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
  const int code =
      entry != nullptr && entry->size >= 2 ? exif_get_short(entry->data, exif_data_get_byte_order(exif.get())) : 1;
  return code >= 1 && code <= 8 ? code : 1;
}

Image upright(const Image& stored, int orientation) {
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

}  // namespace

void check_image_size(const std::string& what, int64_t width, int64_t height) {
  if (std::max(width, height) > kLongestImageSide || width * height > kMostImagePixels) {
    refuse(fmt::format("{}: {}x{} passes the limit on images of {} pixels, and {} to a side", what, width, height,
                       kMostImagePixels, kLongestImageSide));
  }
}

bool is_image(const std::string& path) {
  std::error_code missing;
  // Looking into a pipe would use up its start.
  return std::filesystem::is_regular_file(path, missing) && stbi_info(path.c_str(), nullptr, nullptr, nullptr) != 0;
}

Image read_image(const std::string& path) {
  const std::string file = read_whole(path, "the image");
  const auto* bytes = reinterpret_cast<const uint8_t*>(file.data());
  const auto size = static_cast<int>(std::min<size_t>(file.size(), INT32_MAX));
  int width = 0;
  int height = 0;
  if (stbi_info_from_memory(bytes, size, &width, &height, nullptr) != 0) {
    check_image_size(path, width, std::abs(int64_t{height}));  // A BMP that starts at the top has it negative.
  }
  const std::unique_ptr<uint8_t, void (*)(void*)> pixels(
      stbi_load_from_memory(bytes, size, &width, &height, nullptr, kColours), stbi_image_free);
  if (!pixels || width == 0 || height == 0) {
    refuse(path + ": cannot read the image: " + (pixels ? "it is empty" : stbi_failure_reason()) +
           "; give a whole JPEG, PNG, BMP, GIF or PNM file");
  }
  Image stored{width, height};
  std::memcpy(stored.pixels.data(), pixels.get(), stored.pixels.size() * kColours);
  return upright(stored, orientation_of(bytes, size));
}

Image resized(const Image& image, int width, int height) {
  Image result{width, height};
  if (stbir_resize_uint8_generic(image.pixels[0].data(), image.width, image.height, 0, result.pixels[0].data(), width,
                                 height, 0, kColours, STBIR_ALPHA_CHANNEL_NONE, 0, STBIR_EDGE_CLAMP,
                                 STBIR_FILTER_TRIANGLE, STBIR_COLORSPACE_LINEAR, nullptr) == 0) {
    throw std::bad_alloc();
  }
  return result;
}

void write_png(const std::string& path, const Image& image) {
  std::string bytes;
  const auto append = [](void* target, void* part, int size) {
    static_cast<std::string*>(target)->append(static_cast<char*>(part), size);
  };
  if (stbi_write_png_to_func(append, &bytes, image.width, image.height, kColours, image.pixels.data(), 0) == 0) {
    throw std::bad_alloc();
  }
  write_file(path, bytes);
}

}  // namespace tercel::cli
