#pragma once

// What the targets' mutators share.

#include <cstddef>
#include <cstdint>
#include <random>
#include <span>
#include <string>
#include <string_view>

extern "C" {
int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t capacity, unsigned seed);
size_t LLVMFuzzerCustomCrossOver(const uint8_t* first, size_t first_size, const uint8_t* second, size_t second_size,
                                 uint8_t* out, size_t capacity, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t capacity);
}

namespace tercel::fuzz {

inline std::string_view as_text(const uint8_t* data, size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

/// Gives libFuzzer a mutator's result, and returns its size.
size_t hand_back(std::string_view bytes, uint8_t* out, size_t capacity);

/// By libFuzzer's own mutations, which know the values that the target has compared.
std::string mutated_bytes(std::string_view bytes);

class Dice {
 public:
  explicit Dice(unsigned seed) : engine_(seed) {}

  size_t below(size_t count) { return engine_() % count; }
  bool one_in(size_t count) { return below(count) == 0; }
  decltype(auto) pick(auto&& items) { return *(std::begin(items) + below(std::size(items))); }

  /// One near `number`, a small one, or one at the edge of a type or a limit.
  int64_t integer_after(int64_t number);
  float real_after(float number);

  /// Changes a little-endian number of up to 8 bytes.
  void alter_integer(std::span<char> bytes);
  void alter_real(std::span<char, 4> bytes);

  /// Changes one element, or all alike, of an array whose type is not known.
  void alter_array(std::span<char> bytes);

 private:
  std::minstd_rand engine_;
};

}  // namespace tercel::fuzz
