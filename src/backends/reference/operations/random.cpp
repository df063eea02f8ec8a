#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <random>

#include "backends/reference/operations.h"
#include "core/cancellation.h"

namespace tercel::reference {
namespace {

/// A uniform multiple of 2^-bits in [0, 1). The C++ standard fixes an engine's output, but not that of its
/// distributions, so those would differ between libraries.
double draw_fraction(std::mt19937_64& engine, int bits) {
  return std::ldexp(static_cast<double>(engine() >> (64 - bits)), -bits);
}

/// The Box-Muller transform.
double draw_normal(std::mt19937_64& engine) {
  const double radius = std::sqrt(-2 * std::log1p(-draw_fraction(engine, 53)));
  return radius * std::cos(2 * std::numbers::pi * draw_fraction(engine, 53));
}

}  // namespace

template <>
void compute(const QueueDescriptorWithParameters<RandomDescriptor>& queue) {
  auto seed = static_cast<uint64_t>(*queue.inputs[0]->data<int64_t>());
  if (!queue.parameters.repeatable) {
    std::random_device entropy;
    seed ^= std::uniform_int_distribution<uint64_t>()(entropy);
  }
  std::mt19937_64 engine(seed);
  const bool normal = queue.parameters.distribution == Distribution::Normal;
  CancellationPoll poll;
  std::generate_n(queue.outputs[0]->mutable_data<float>(), queue.outputs[0]->info().elements(), [&] {
    poll.advance();
    return static_cast<float>(normal ? draw_normal(engine) : draw_fraction(engine, std::numeric_limits<float>::digits));
  });
}

}  // namespace tercel::reference
