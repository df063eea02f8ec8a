#include "mutation.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>

/// A file may ask for any amount of memory, so a large allocation fails. libFuzzer itself needs one of 21 MB.
extern "C" const char* __asan_default_options() {
  return "allocator_may_return_null=1:max_allocation_size_mb=32:quarantine_size_mb=64:detect_stack_use_after_return=0";
}

namespace tercel::fuzz {

size_t hand_back(std::string_view bytes, uint8_t* out, size_t capacity) {
  return bytes.copy(reinterpret_cast<char*>(out), capacity);
}

std::string mutated_bytes(std::string_view bytes) {
  constexpr size_t kRoom = 32;
  std::string result = std::string(bytes).append(kRoom, '\0');
  result.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(result.data()), bytes.size(), result.size()));
  return result;
}

int64_t Dice::integer_after(int64_t number) {
  constexpr std::array kEdges{7, 8, 15, 16, 20, 24, 31, 32, 40, 62, 63};
  uint64_t bits = 0;
  switch (below(6)) {
    case 0:
      bits = static_cast<uint64_t>(number) + below(5) - 2;
      break;
    case 1:
      bits = (uint64_t{1} << pick(kEdges)) + below(3) - 1;
      bits = one_in(4) ? -bits : bits;
      break;
    case 2:
      bits = one_in(2) ? static_cast<uint64_t>(number) * 2 : below(210);
      break;
    case 3:
      bits = below(12) - 3;
      break;
    default:
      bits = below(4);
  }
  return static_cast<int64_t>(bits);
}

float Dice::real_after(float number) {
  using Limits = std::numeric_limits<float>;
  const std::array values{
      0.0F,  1.0F,          0.5F,          number * 2,           number / 1024,      1e9F,
      1e20F, Limits::max(), Limits::min(), Limits::denorm_min(), Limits::infinity(), Limits::quiet_NaN()};
  return one_in(4) ? -pick(values) : pick(values);
}

void Dice::alter_integer(std::span<char> bytes) {
  int64_t number = 0;
  std::memcpy(&number, bytes.data(), bytes.size());
  number = integer_after(number);
  std::memcpy(bytes.data(), &number, bytes.size());
}

void Dice::alter_real(std::span<char, 4> bytes) {
  float number = 0;
  std::memcpy(&number, bytes.data(), sizeof number);
  number = real_after(number);
  std::memcpy(bytes.data(), &number, sizeof number);
}

void Dice::alter_array(std::span<char> bytes) {
  const size_t width = pick(std::array<size_t, 6>{1, 2, 4, 4, 8, 8});
  if (bytes.size() < width) {
    return;
  }
  const std::span element = bytes.subspan(below(bytes.size() / width) * width, width);
  width == 4 && one_in(2) ? alter_real(element.first<4>()) : alter_integer(element);
  if (one_in(6)) {
    for (size_t index = 0; index < bytes.size(); ++index) {
      bytes[index] = element[index % width];
    }
  }
}

}  // namespace tercel::fuzz
