// Netpbm's PBM, PGM and PPM. "P1" to "P3" hold their samples as text, and "P4" to "P6" as bytes. Netpbm's own library
// is not used, since it reports errors through global state and ends the process on some.

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <utility>

#include <fmt/format.h>

#include "photos/formats/decoders.h"
#include "text.h"

namespace tercel::cli {
namespace {

class PnmScanner {
 public:
  explicit PnmScanner(std::string_view text) : unread_(text) {}

  uint8_t byte() {
    if (unread_.empty()) {
      refuse(kTruncatedPhoto);
    }
    return std::exchange(unread_, unread_.substr(1)).front();
  }

  /// The next number, of at most so many digits.
  uint32_t number(size_t most_digits = std::string_view::npos) {
    while (unread_.empty() || is_separator(unread_.front())) {
      skip_separator();
    }
    const std::string_view digits = unread_.substr(0, most_digits);
    uint32_t value = 0;
    const auto [end, failure] = std::from_chars(digits.begin(), digits.end(), value);
    if (failure != std::errc() || (end != digits.end() && !is_separator(*end))) {
      refuse(fmt::format("it has {} in place of a number", quote(unread_.substr(0, 12))));
    }
    unread_.remove_prefix(end - digits.begin());
    return value;
  }

  /// One character of white space, or a comment with the end of its line.
  void skip_separator() {
    if (uint8_t letter = byte(); letter == '#') {
      while (letter != '\n' && letter != '\r') {
        letter = byte();
      }
    }
  }

 private:
  static bool is_separator(char letter) { return letter == ' ' || letter == '#' || (letter >= '\t' && letter <= '\r'); }

  std::string_view unread_;
};

/// 1 is black. As bytes, each line starts a new one, and runs from the highest bit.
void read_pbm_pixels(PnmScanner& scanner, bool is_text, Image& image) {
  for (int y = 0; y < image.height; ++y) {
    uint32_t bits = 0;
    for (int x = 0; x < image.width; ++x) {
      if (!is_text && x % 8 == 0) {
        bits = scanner.byte();
      }
      const uint32_t sample = is_text ? scanner.number(1) : bits >> (7 - x % 8) & 1;
      if (sample > 1) {
        refuse(fmt::format("it has a sample of {}, but a bitmap's are 0 or 1", sample));
      }
      image.at(x, y).fill(sample == 1 ? 0 : 255);
    }
  }
}

uint8_t read_pnm_level(PnmScanner& scanner, bool is_text, uint32_t maximum) {
  uint32_t sample = is_text ? scanner.number() : scanner.byte();
  if (!is_text && maximum > UINT8_MAX) {
    sample = sample << 8 | scanner.byte();
  }
  if (sample > maximum) {
    refuse(fmt::format("it has a sample of {}, but declares a maximum of {}", sample, maximum));
  }
  return (sample * 255 + maximum / 2) / maximum;
}

}  // namespace

StoredPhoto decode_pnm(std::string_view file) {
  const char kind = file[1];
  const bool is_text = kind <= '3';
  const bool is_bitmap = kind == '1' || kind == '4';
  const bool is_colour = kind == '3' || kind == '6';
  PnmScanner scanner(file.substr(2));
  const uint32_t width = scanner.number();
  const uint32_t height = scanner.number();
  const uint32_t maximum = is_bitmap ? 1 : scanner.number();
  if (maximum == 0 || maximum > UINT16_MAX) {
    refuse(fmt::format("it declares a maximum of {}, which must be from 1 to {}", maximum, UINT16_MAX));
  }
  scanner.skip_separator();

  StoredPhoto photo{blank_photo(width, height)};
  if (is_bitmap) {
    read_pbm_pixels(scanner, is_text, photo.image);
    return photo;
  }
  for (Colour& pixel : photo.image.pixels) {
    if (is_colour) {
      std::ranges::generate(pixel, [&] { return read_pnm_level(scanner, is_text, maximum); });
    } else {
      pixel.fill(read_pnm_level(scanner, is_text, maximum));
    }
  }
  return photo;
}

}  // namespace tercel::cli
