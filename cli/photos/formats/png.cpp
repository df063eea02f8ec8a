// PNG, through libpng.

#include <charconv>
#include <cstdint>
#include <new>
#include <span>
#include <sstream>
#include <string>
#include <vector>

#include <png.h>

#include "photos/formats/decoders.h"
#include "photos/formats/photo_file.h"
#include "text.h"

namespace tercel::cli {
namespace {

/// libpng lets each grow to 8 MB from a few kilobytes. Those past this count are skipped.
constexpr int kMostTextChunks = 128;

struct PngReader {
  PngReader() = default;
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;
  ~PngReader() { png_destroy_read_struct(&png, &info, nullptr); }

  // Its warnings are about chunks that hold no pixels, such as colour profiles.
  png_structp png = png_create_read_struct(
      PNG_LIBPNG_VER_STRING, nullptr, [](png_structp, const char* message) { refuse(message); },
      [](png_structp, const char*) {});
  png_infop info = png_create_info_struct(png);
};

void read_png_bytes(png_structp png, png_bytep buffer, size_t count) {
  auto& unread = *static_cast<std::string_view*>(png_get_io_ptr(png));
  if (count > unread.size()) {
    refuse(kTruncatedPhoto);
  }
  unread.remove_prefix(unread.copy(reinterpret_cast<char*>(buffer), count));
}

/// ImageMagick and ExifTool keep EXIF data in a text chunk, as a name, a length, and lines of hexadecimal digits.
std::string raw_profile_bytes(const char* text) {
  std::istringstream words(text);
  std::string word;
  words >> word >> word;
  std::string digits;
  while (words >> word) {
    digits += word;
  }
  std::string bytes;
  for (size_t at = 0; at + 2 <= digits.size(); at += 2) {
    uint8_t byte = 0;
    std::from_chars(digits.data() + at, digits.data() + at + 2, byte, 16);
    bytes.push_back(static_cast<char>(byte));
  }
  return bytes;
}

void read_png_metadata(const PngReader& reader, StoredPhoto& photo) {
  png_textp texts = nullptr;
  const size_t count = png_get_text(reader.png, reader.info, &texts, nullptr);
  for (const png_text& chunk : std::span(texts, count)) {
    const std::string_view key = chunk.key;
    if (key == "XML:com.adobe.xmp") {
      photo.xmp = chunk.text;
    } else if (key == "Raw profile type exif") {
      photo.exif = raw_profile_bytes(chunk.text);
    }
  }
  png_bytep exif = nullptr;
  if (png_uint_32 size = 0; png_get_eXIf_1(reader.png, reader.info, &size, &exif) != 0) {
    photo.exif.assign(reinterpret_cast<const char*>(exif), size);
  }
}

}  // namespace

StoredPhoto decode_png(std::string_view file) {
  const PngReader reader;
  if (reader.info == nullptr) {
    throw std::bad_alloc();
  }
  png_structp png = reader.png;
  png_set_read_fn(png, &file, read_png_bytes);
  png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);  // blank_photo applies ours.
  png_set_chunk_cache_max(png, kMostTextChunks);
  png_set_crc_action(png, PNG_CRC_ERROR_QUIT, PNG_CRC_ERROR_QUIT);  // A damaged chunk may be the orientation's.
  png_read_info(png, reader.info);

  StoredPhoto photo{blank_photo(png_get_image_width(png, reader.info), png_get_image_height(png, reader.info))};
  png_set_expand(png);
  png_set_strip_16(png);
  png_set_strip_alpha(png);
  png_set_gray_to_rgb(png);
  png_set_interlace_handling(png);
  png_read_update_info(png, reader.info);
  std::vector<png_bytep> lines(photo.image.height);
  for (int y = 0; y < photo.image.height; ++y) {
    lines[y] = photo.image.at(0, y).data();
  }
  png_read_image(png, lines.data());
  png_read_end(png, reader.info);
  read_png_metadata(reader, photo);
  return photo;
}

std::string encode_png(const Image& image) {
  png_image header{.version = PNG_IMAGE_VERSION,
                   .width = static_cast<png_uint_32>(image.width),
                   .height = static_cast<png_uint_32>(image.height),
                   .format = PNG_FORMAT_RGB};
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(header);
  std::string file(size, '\0');
  if (png_image_write_to_memory(&header, file.data(), &size, 0, image.pixels.data(), 0, nullptr) == 0) {
    refuse(std::string("cannot make the PNG image: ") + header.message);
  }
  file.resize(size);
  return file;
}

}  // namespace tercel::cli
