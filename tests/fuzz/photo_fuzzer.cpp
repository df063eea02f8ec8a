// The decoders of photos, and the resizing that follows. After a mutation, a PNG's chunks get their checksums back.

#include <cstdint>
#include <cstring>
#include <span>

#include <endian.h>
#include <zlib.h>

#include "mutation.h"
#include "photos/formats/photo_file.h"
#include "run_model.h"

namespace tercel::fuzz {
namespace {

/// A chunk has a length, a name, its data, and the checksum of the last two.
void mend_png_chunks(std::span<uint8_t> chunks) {
  constexpr size_t kFieldSize = 4;
  while (chunks.size() >= 3 * kFieldSize) {
    uint32_t stored_length = 0;
    std::memcpy(&stored_length, chunks.data(), kFieldSize);
    const size_t length = be32toh(stored_length);
    if (3 * kFieldSize + length > chunks.size()) {
      return;
    }
    const uint32_t checksum = htobe32(crc32_z(0, &chunks[kFieldSize], kFieldSize + length));
    std::memcpy(&chunks[2 * kFieldSize + length], &checksum, kFieldSize);
    chunks = chunks.subspan(3 * kFieldSize + length);
  }
}

}  // namespace
}  // namespace tercel::fuzz

using namespace tercel::fuzz;

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const auto side = static_cast<int>(size % 61) + 1;
  return reads_or_refuses(
      [&] { tercel::cli::resized(tercel::cli::decode_photo(as_text(data, size)), side, 62 - side); });
}

size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t capacity, unsigned seed) {
  constexpr std::string_view kPngSignature = "\x89PNG\r\n\x1A\n";
  Dice dice(seed);
  if (const size_t width = size_t{2} << dice.below(2); size > width && dice.one_in(4)) {
    dice.alter_integer({reinterpret_cast<char*>(data) + dice.below(size - width), width});
  } else {
    size = LLVMFuzzerMutate(data, size, capacity);
  }
  if (as_text(data, size).starts_with(kPngSignature)) {
    mend_png_chunks(std::span(data, size).subspan(kPngSignature.size()));
  }
  return size;
}
