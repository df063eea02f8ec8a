// The reader of .npz files. Some mutations change a member and write the archive again, so that its checksums are
// right.

#include <cstdint>
#include <string>
#include <vector>

#include "mutation.h"
#include "npz.h"
#include "run_model.h"
#include "zip_archive.h"

namespace tercel::fuzz {
namespace {

std::string with_mutated_members(std::string_view archive, Dice& dice) {
  std::vector<cli::ZipMember> members;
  cli::read_zip(archive, [&](const std::string& name, const cli::ByteSource& source) {
    const std::string contents = cli::read_up_to(source, SIZE_MAX);
    members.push_back(
        {dice.one_in(8) ? printable(mutated_bytes(name)) : name,
         [bytes = dice.one_in(2) ? mutated_bytes(contents) : contents](const cli::ByteSink& sink) { sink(bytes); }});
  });
  std::string written;
  cli::write_zip([&](std::string_view bytes) { written += bytes; }, members);
  return written;
}

}  // namespace
}  // namespace tercel::fuzz

using namespace tercel::fuzz;

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  return reads_or_refuses([&] { tercel::cli::read_npz(as_text(data, size)); });
}

size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t capacity, unsigned seed) {
  Dice dice(seed);
  std::string rewritten;
  if (dice.one_in(2)) {
    reads_or_refuses([&] { rewritten = with_mutated_members(as_text(data, size), dice); });
  }
  if (!rewritten.empty()) {
    return hand_back(rewritten, data, capacity);
  }
  if (const size_t width = size_t{2} << dice.below(3); size > width && dice.one_in(3)) {
    dice.alter_integer({reinterpret_cast<char*>(data) + dice.below(size - width), width});
    return size;
  }
  return LLVMFuzzerMutate(data, size, capacity);
}
