// JPEG, through libjpeg-turbo.

#include <array>
#include <cstdint>
#include <cstdio>
#include <memory>
#include <string>
#include <vector>

#include <jpeglib.h>
// It depends on the settings that jpeglib.h reads.
#include <jerror.h>

#include "photos/formats/decoders.h"
#include "text.h"

namespace tercel::cli {
namespace {

/// Each scan of a progressive file costs a pass over the image, however few bytes it has. Encoders write about ten.
constexpr int kMostScans = 100;

[[noreturn]] void throw_jpeg_error(j_common_ptr decoder) {
  std::array<char, JMSG_LENGTH_MAX> message{};
  decoder->err->format_message(decoder, message.data());
  refuse(decoder->err->msg_code == JWRN_JPEG_EOF ? kTruncatedPhoto : message.data());
}

/// Where data is missing or damaged, libjpeg only warns, and makes pixels up.
void throw_jpeg_warning(j_common_ptr decoder, int level) {
  // Cameras write these small faults, which damage no pixel.
  const int code = decoder->err->msg_code;
  const bool is_harmless = code == JWRN_EXTRANEOUS_DATA || code == JWRN_JFIF_MAJOR || code == JWRN_ADOBE_XFORM ||
                           code == JWRN_NOT_SEQUENTIAL;
  if (level < 0 && !is_harmless) {
    throw_jpeg_error(decoder);
  }
}

void limit_scans(j_common_ptr decoder) {
  if (reinterpret_cast<j_decompress_ptr>(decoder)->input_scan_number > kMostScans) {
    refuse("it has more scans than the limit, which is " + std::to_string(kMostScans));
  }
}

/// What follows `header` in the saved segments that start with it.
std::string segment_contents(const jpeg_decompress_struct& decoder, std::string_view header) {
  std::string contents;
  for (jpeg_saved_marker_ptr marker = decoder.marker_list; marker != nullptr; marker = marker->next) {
    const std::string_view segment(reinterpret_cast<const char*>(marker->data), marker->data_length);
    if (segment.starts_with(header)) {
      contents += segment.substr(header.size());
    }
  }
  return contents;
}

/// Files follow Photoshop, which stores the light that each ink lets through: 255 is no ink.
Colour colour_of_inks(const uint8_t* cmyk) {
  const auto with_black = [&](int level) { return static_cast<uint8_t>((level * cmyk[3] + 127) / 255); };
  return {with_black(cmyk[0]), with_black(cmyk[1]), with_black(cmyk[2])};
}

}  // namespace

StoredPhoto decode_jpeg(std::string_view file) {
  using namespace std::string_view_literals;
  jpeg_error_mgr errors{};
  jpeg_progress_mgr progress{.progress_monitor = limit_scans};
  jpeg_decompress_struct decoder{.err = jpeg_std_error(&errors)};
  errors.error_exit = throw_jpeg_error;
  errors.emit_message = throw_jpeg_warning;
  const std::unique_ptr<jpeg_decompress_struct, void (*)(j_decompress_ptr)> cleanup(&decoder, jpeg_destroy_decompress);
  jpeg_create_decompress(&decoder);
  decoder.progress = &progress;
  jpeg_mem_src(&decoder, reinterpret_cast<const uint8_t*>(file.data()), file.size());
  jpeg_save_markers(&decoder, JPEG_APP0 + 1, UINT16_MAX);
  jpeg_read_header(&decoder, TRUE);

  StoredPhoto photo{.image = blank_photo(decoder.image_width, decoder.image_height),
                    .exif = segment_contents(decoder, "Exif\0\0"sv),
                    .xmp = segment_contents(decoder, "http://ns.adobe.com/xap/1.0/\0"sv)};
  const bool has_inks = decoder.num_components == 4;
  decoder.out_color_space = has_inks ? JCS_CMYK : JCS_RGB;
  jpeg_start_decompress(&decoder);
  std::vector<uint8_t> inks(size_t{4} * photo.image.width);
  for (int y = 0; y < photo.image.height; ++y) {
    uint8_t* line = has_inks ? inks.data() : photo.image.at(0, y).data();
    jpeg_read_scanlines(&decoder, &line, 1);
    for (int x = 0; has_inks && x < photo.image.width; ++x) {
      photo.image.at(x, y) = colour_of_inks(&inks[4 * x]);
    }
  }
  jpeg_finish_decompress(&decoder);
  return photo;
}

}  // namespace tercel::cli
