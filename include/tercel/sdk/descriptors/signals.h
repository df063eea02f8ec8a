#pragma once

#include "tercel/sdk/descriptors/base.h"

namespace tercel {
// NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): that is how a descriptor replaces a default.
/// x [..., 2] -> its discrete Fourier transform along `axis`, of any length n, on floats. The last axis holds the real
/// and imaginary parts.
struct FftDescriptor : BaseDescriptor {
  static constexpr std::string_view kName = "Fft";

  size_t axis = 0;
  bool inverse = false;  ///< Includes the division by n.

  auto fields() const { return std::tie(axis, inverse); }
  OperationProperties properties() const { return {.float16_safe = true}; }
  bool operator==(const FftDescriptor&) const = default;
};

enum class Distribution : uint8_t {
  Uniform,  ///< From 0 up to, but not including, 1.
  Normal,   ///< With mean 0 and variance 1.
};

/// An int64 scalar seed -> pseudo-random float32 numbers, which are not fit for cryptography.
struct RandomDescriptor : BaseDescriptor {
  static constexpr std::string_view kName = "Random";

  Shape shape = {};
  Distribution distribution = Distribution::Uniform;

  /// The seed alone decides the numbers. Otherwise each execution draws new ones, so the node must be neither folded
  /// nor merged with its like.
  bool repeatable = true;

  auto fields() const { return std::tie(shape, distribution, repeatable); }
  OperationProperties properties() const { return {.deterministic = repeatable}; }
  bool operator==(const RandomDescriptor&) const = default;
};

using SignalOperations = TypeList<FftDescriptor, RandomDescriptor>;
// NOLINTEND(bugprone-derived-method-shadowing-base-method)
}  // namespace tercel
