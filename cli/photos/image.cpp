#include "photos/image.h"

#include <algorithm>
#include <new>

#include <fmt/format.h>
#include <stb/stb_image_resize.h>

#include "text.h"

namespace tercel::cli {
namespace {

constexpr int kColours = 3;
constexpr int64_t kLongestImageSide = 32768;
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
constexpr int64_t kMostImagePixels = int64_t{1} << 18;  // Larger ones would take all of the fuzzer's time.
#else
constexpr int64_t kMostImagePixels = int64_t{1} << 28;
#endif

}  // namespace

void check_image_size(const std::string& what, int64_t width, int64_t height) {
  if (std::max(width, height) > kLongestImageSide || width * height > kMostImagePixels) {
    refuse(fmt::format("{}: {}x{} passes the limit on images of {} pixels, and {} to a side", what, width, height,
                       kMostImagePixels, kLongestImageSide));
  }
}

Image blank_photo(int64_t width, int64_t height) {
  if (width <= 0 || height <= 0) {
    refuse(fmt::format("its size is {}x{}, which holds no pixel", width, height));
  }
  check_image_size("its size", width, height);
  return {static_cast<int>(width), static_cast<int>(height)};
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

}  // namespace tercel::cli
