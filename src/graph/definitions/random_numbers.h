#pragma once

// The numbers that a Random operation draws, which are the same on every backend.
//
// The generator is SplitMix64, whose word n is a hash of the key and n, so threads can start anywhere. A uniform number
// is the top 24 bits of a word. Two normal ones share a word, through the Box-Muller transform: its top 40 bits give
// their radius, and the rest their angle.

#include <cstdint>
#include <span>

#include "tercel/sdk/descriptors/signals.h"

namespace tercel {

/// From now on, operations that are not repeatable take their keys from this seed in turn, and not from the system.
void seed_unrepeatable_numbers(uint64_t seed);

class RandomNumbers {
 public:
  RandomNumbers(const RandomDescriptor& random, int64_t seed);

  /// The numbers from position `first` on.
  void fill(int64_t first, std::span<float> numbers) const;

 private:
  Distribution distribution_;
  uint64_t key_;
};

}  // namespace tercel
