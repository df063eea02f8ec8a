#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace tercel {

/// What a tensor's integers stand for: real = scale * (integer - zero_point).
struct Quantization {
  std::vector<float> scales;         ///< One for the tensor, or one for each position along `axis`.
  std::vector<int32_t> zero_points;  ///< As many as there are scales.
  size_t axis = 0;

  bool is_per_tensor() const { return scales.size() == 1; }
  bool operator==(const Quantization&) const = default;
};

}  // namespace tercel
