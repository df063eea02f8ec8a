#include "photos/formats/photo_file.h"

#include <algorithm>
#include <vector>

#include <fmt/format.h>

#include "photos/formats/decoders.h"
#include "text.h"

namespace tercel::cli {
namespace {

using namespace std::string_view_literals;

struct PhotoFormat {
  std::string_view name;
  StoredPhoto (*decode)(std::string_view file);  ///< Null if the format is only recognised.
  std::vector<std::string_view> signatures;  ///< '?' stands for any byte, and '_' for white space or a comment's '#'.
  std::vector<std::string_view> extensions;
};

const std::vector<PhotoFormat>& photo_formats() {
  static const std::vector<PhotoFormat> formats{
      {"JPEG", decode_jpeg, {"\xFF\xD8\xFF"}, {".jpg", ".jpeg", ".jpe", ".jfif", ".jif"}},
      {"PNG", decode_png, {"\x89PNG"}, {".png", ".apng"}},
      {"WebP", decode_webp, {"RIFF????WEBP"}, {".webp"}},
      {"GIF", decode_gif, {"GIF87a", "GIF89a"}, {".gif"}},
      {"BMP", decode_bmp, {"BM?????????????\0\0\0"sv}, {".bmp"}},
      {"PNM", decode_pnm, {"P1_", "P2_", "P3_", "P4_", "P5_", "P6_"}, {".pnm", ".pbm", ".pgm", ".ppm"}},
      {"TIFF", nullptr, {"II*\0"sv, "MM\0*"sv}, {".tif", ".tiff"}},
      {"HEIF", nullptr, {"????ftyphei", "????ftypmif1"}, {".heic", ".heif"}},
      {"AVIF", nullptr, {"????ftypavi"}, {".avif"}},
      {"JPEG XL", nullptr, {"\xFF\x0A", "????JXL "}, {".jxl"}},
      {"JPEG 2000", nullptr, {"????jP  "}, {".jp2"}},
  };
  return formats;
}

bool matches_signature(std::string_view file, std::string_view signature) {
  return std::ranges::equal(signature, file.substr(0, signature.size()), [](char wanted, char found) {
    return wanted == '_' ? " \t\r\n\v\f#"sv.find(found) != std::string_view::npos : wanted == '?' || wanted == found;
  });
}

const PhotoFormat* format_of(std::string_view file) {
  for (const PhotoFormat& format : photo_formats()) {
    if (std::ranges::any_of(format.signatures,
                            [&](std::string_view start) { return matches_signature(file, start); })) {
      return &format;
    }
  }
  return nullptr;
}

}  // namespace

bool has_photo_signature(std::string_view start) {
  return format_of(start) != nullptr;
}

bool is_photo_extension(std::string_view lower_case_extension) {
  return std::ranges::any_of(photo_formats(), [&](const PhotoFormat& format) {
    return std::ranges::count(format.extensions, lower_case_extension) > 0;
  });
}

Image decode_photo(std::string_view file) {
  const PhotoFormat* format = format_of(file);
  if (format == nullptr || format->decode == nullptr) {
    refuse(fmt::format("cannot read the image: {}; give a JPEG, PNG, WebP, GIF, BMP or PNM file",
                       format != nullptr ? fmt::format("its format is {}", format->name) : describe_start(file)));
  }
  return upright(at_place(fmt::format("cannot read the {} image", format->name), [&] { return format->decode(file); }));
}

}  // namespace tercel::cli
