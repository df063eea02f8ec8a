#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <initializer_list>

namespace tercel {

/// Some of a node's inputs, by position.
class InputSet {
 public:
  InputSet() = default;
  InputSet(std::initializer_list<size_t> inputs) {
    for (const size_t input : inputs) {
      insert(input);
    }
  }

  static InputSet all() {
    InputSet set;
    set.bits_ = ~uint64_t{0};
    return set;
  }

  void insert(size_t input) { bits_ |= bit(input); }
  bool empty() const { return bits_ == 0; }
  bool contains(size_t input) const { return (bits_ & bit(input)) != 0; }

 private:
  // The last bit stands for every later input too.
  static uint64_t bit(size_t input) { return uint64_t{1} << std::min<size_t>(input, 63); }

  uint64_t bits_ = 0;
};

}  // namespace tercel
