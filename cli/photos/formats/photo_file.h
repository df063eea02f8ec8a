#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "photos/image.h"

namespace tercel::cli {

/// How much of a file's start tells its format.
inline constexpr size_t kPhotoSignatureSize = 32;

// These two also know common formats that have no decoder here, so that such photos are refused and not passed over.
bool has_photo_signature(std::string_view start);
bool is_photo_extension(std::string_view lower_case_extension);

/// Reads a JPEG, PNG, WebP, GIF, BMP or PNM file, and turns it upright. Transparency is dropped.
Image decode_photo(std::string_view file);

std::string encode_png(const Image& image);

}  // namespace tercel::cli
