#pragma once

// One decoder for each format. Each takes a whole file, and throws if it is truncated or damaged, or before it would
// allocate more pixels than the limit. All drop transparency, and take the first frame of an animation.
//
// The C libraries' error callbacks must not return, and throw. The ABIs of x86-64 and AArch64 give C functions unwind
// tables too, so the exception passes through them as the longjmp that they expect would.

#include <string>
#include <string_view>

#include "photos/image.h"

namespace tercel::cli {

/// The pixels in the order of the file, and the metadata that may say how to turn them.
struct StoredPhoto {
  Image image;
  std::string exif;
  std::string xmp;
};

inline constexpr const char* kTruncatedPhoto = "it is truncated; save or copy it again";

StoredPhoto decode_bmp(std::string_view file);
StoredPhoto decode_gif(std::string_view file);
StoredPhoto decode_jpeg(std::string_view file);
StoredPhoto decode_png(std::string_view file);
StoredPhoto decode_pnm(std::string_view file);
StoredPhoto decode_webp(std::string_view file);

/// Turns and mirrors the pixels as the EXIF data says, or failing that, the XMP data.
Image upright(StoredPhoto photo);

}  // namespace tercel::cli
