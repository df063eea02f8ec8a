#include "graph/definitions/random_numbers.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <numbers>
#include <random>

namespace tercel {
namespace {

/// Steele, Lea and Flood, "Fast splittable pseudorandom number generators", 2014.
uint64_t split_mix(uint64_t key, uint64_t position) {
  uint64_t word = key + (position + 1) * 0x9e3779b97f4a7c15U;
  word = (word ^ word >> 30) * 0xbf58476d1ce4e5b9U;
  word = (word ^ word >> 27) * 0x94d049bb133111ebU;
  return word ^ word >> 31;
}

float whole_number(uint64_t bits) {
  return static_cast<float>(static_cast<int64_t>(bits));
}

std::atomic<bool> has_process_seed = false;
std::atomic<uint64_t> next_process_seed = 0;

}  // namespace

void seed_unrepeatable_numbers(uint64_t seed) {
  next_process_seed = split_mix(seed, 0);
  has_process_seed = true;
}

// Seeds are often consecutive, so the key is a hash too.
RandomNumbers::RandomNumbers(const RandomDescriptor& random, int64_t seed)
    : distribution_(random.distribution), key_(split_mix(static_cast<uint64_t>(seed), 0)) {
  if (!random.repeatable && has_process_seed) {
    key_ ^= split_mix(next_process_seed++, 1);
  } else if (!random.repeatable) {
    std::random_device entropy;
    key_ ^= std::uniform_int_distribution<uint64_t>()(entropy);
  }
}

void RandomNumbers::fill(int64_t first, std::span<float> numbers) const {
  const int64_t end = first + std::ssize(numbers);
  if (distribution_ == Distribution::Uniform) {
    for (int64_t position = first; position < end; ++position) {
      numbers[position - first] = whole_number(split_mix(key_, position) >> 40) * 0x1p-24F;
    }
    return;
  }
  for (int64_t pair = first / 2; 2 * pair < end; ++pair) {
    const uint64_t word = split_mix(key_, pair);
    const float radius = std::sqrt(-2 * std::log(whole_number((word >> 24) + 1) * 0x1p-40F));
    const float angle = whole_number(word & 0xffffff) * (std::numbers::pi_v<float> * 0x1p-23F);
    const float both[]{radius * std::cos(angle), radius * std::sin(angle)};
    for (int64_t position = std::max(2 * pair, first); position < std::min(2 * pair + 2, end); ++position) {
      numbers[position - first] = both[position % 2];
    }
  }
}

}  // namespace tercel
