#include "system/cores.h"

#include <bit>
#include <cstddef>

namespace tercel {

CoreSet::CoreSet(const std::vector<int>& numbers) {
  for (const int core : numbers) {
    mask_.at(core / kCoresPerWord) |= uint64_t{1} << core % kCoresPerWord;
  }
}

std::vector<int> CoreSet::numbers() const {
  std::vector<int> cores;
  for (size_t word = 0; word < mask_.size(); ++word) {
    for (uint64_t rest = mask_[word]; rest != 0; rest &= rest - 1) {
      cores.push_back(static_cast<int>(word) * kCoresPerWord + std::countr_zero(rest));
    }
  }
  return cores;
}

CoreSet CoreSet::operator|(const CoreSet& other) const {
  CoreSet both;
  for (size_t word = 0; word < mask_.size(); ++word) {
    both.mask_[word] = mask_[word] | other.mask_[word];
  }
  return both;
}

}  // namespace tercel
