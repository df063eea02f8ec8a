// The reader of .npy files. Mutations rewrite the header and keep its length right.

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "mutation.h"
#include "npy.h"
#include "run_model.h"

namespace tercel::fuzz {
namespace {

constexpr size_t kHeaderStart = cli::kNpyMagic.size() + 4;  // In version 1.

Tensor read_array(std::string_view file) {
  file.remove_prefix(std::min(file.size(), cli::kNpyMagic.size()));
  return cli::read_npy([&](char* buffer, size_t capacity) {
    const size_t count = file.copy(buffer, capacity);
    file.remove_prefix(count);
    return count;
  });
}

std::string written(const Tensor& tensor) {
  std::string file;
  cli::write_npy([&](std::string_view bytes) { file += bytes; }, tensor);
  return file;
}

std::string made_up_header(Dice& dice) {
  std::string header = "{'descr': '";
  header += dice.pick(std::string_view("<>|"));
  header += dice.pick(std::string_view("fiub")) + std::to_string(1 << dice.below(5));
  header += dice.one_in(2) ? "', 'fortran_order': True, 'shape': (" : "', 'fortran_order': False, 'shape': (";
  for (size_t axes = dice.below(dice.one_in(4) ? 12 : 4); axes > 0; --axes) {
    header += std::to_string(dice.integer_after(2)) + ", ";
  }
  return header + ")}";
}

}  // namespace
}  // namespace tercel::fuzz

using namespace tercel::fuzz;

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  return reads_or_refuses([&] {
    const std::string file = written(read_array(as_text(data, size)));
    if (written(read_array(file)) != file) {
      std::abort();
    }
  });
}

size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t capacity, unsigned seed) {
  Dice dice(seed);
  if (size < kHeaderStart || dice.one_in(3)) {
    return LLVMFuzzerMutate(data, size, capacity);
  }
  std::string file(as_text(data, size));
  uint16_t length = 0;
  std::memcpy(&length, &file[kHeaderStart - sizeof length], sizeof length);
  const std::string header = dice.one_in(3) ? made_up_header(dice) : mutated_bytes(file.substr(kHeaderStart, length));
  file.replace(kHeaderStart, length, header);
  length = header.size();
  std::memcpy(&file[kHeaderStart - sizeof length], &length, sizeof length);
  return hand_back(file, data, capacity);
}
