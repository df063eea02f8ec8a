// The reader of .npz files. After a mutation, each member gets the size and the checksum of what it now holds.

#include <cstring>

#include <zlib.h>

#include "mutation.h"
#include "npz.h"
#include "run_model.h"
#include "zip_reader.h"

namespace tercel::fuzz {
namespace {

std::string inflated(std::string_view deflated) {
  std::string contents(1 << 16, '\0');
  z_stream stream{.next_in = reinterpret_cast<const Bytef*>(deflated.data()),
                  .avail_in = static_cast<uInt>(deflated.size()),
                  .next_out = reinterpret_cast<Bytef*>(contents.data()),
                  .avail_out = static_cast<uInt>(contents.size())};
  inflateInit2(&stream, -MAX_WBITS);
  inflate(&stream, Z_FINISH);
  contents.resize(stream.total_out);
  inflateEnd(&stream);
  return contents;
}

void mend_members(std::span<char> archive) {
  // Before the name, in an entry of the central directory.
  constexpr size_t kToChecksum = 30;
  constexpr size_t kToSize = 22;
  for (const cli::ZipMember& member : cli::list_members({archive.data(), archive.size()})) {
    const std::string contents = member.method == Z_DEFLATED ? inflated(member.stored) : std::string(member.stored);
    const uint32_t checksum = crc32_z(0, reinterpret_cast<const Bytef*>(contents.data()), contents.size());
    const uint32_t size = contents.size();
    const size_t name = member.name.data() - archive.data();
    std::memcpy(&archive[name - kToChecksum], &checksum, sizeof checksum);
    if (size != member.size) {
      std::memcpy(&archive[name - kToSize], &size, sizeof size);
    }
  }
}

}  // namespace
}  // namespace tercel::fuzz

using namespace tercel::fuzz;

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  return reads_or_refuses([&] { tercel::cli::read_npz(as_text(data, size)); });
}

size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t capacity, unsigned seed) {
  Dice dice(seed);
  char* bytes = reinterpret_cast<char*>(data);
  if (const size_t width = size_t{2} << dice.below(3); size > width && dice.one_in(3)) {
    dice.alter_integer({bytes + dice.below(size - width), width});
  } else {
    size = LLVMFuzzerMutate(data, size, capacity);
  }
  if (!dice.one_in(4)) {
    reads_or_refuses([&] { mend_members({bytes, size}); });
  }
  return size;
}
