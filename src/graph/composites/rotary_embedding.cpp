#include <vector>

#include "core/errors.h"
#include "graph/composites/composite.h"

namespace tercel {

template <>
Outputs infer(const RotaryEmbeddingDescriptor& /*rotary*/, const Operands& in) {
  const TensorInfo& x = in.of_type(0, kFloats);
  const TensorInfo& cosines = in.of_type(1, x.type);
  expect_rank(x, 4, "heads");
  expect_rank(cosines, 3, "cosines");
  in.expect(2, "sines", cosines);
  const auto broadcasts = [](int64_t extent, int64_t to) { return extent == 1 || extent == to; };
  if (!broadcasts(cosines.shape[0], x.shape[0]) || !broadcasts(cosines.shape[1], x.shape[2]) ||
      2 * cosines.channels() > x.channels()) {
    invalid("the cosines are {}, but the heads {} need [{} or 1, {} or 1, at most {}]", to_string(cosines.shape),
            to_string(x.shape), x.shape[0], x.shape[2], x.channels() / 2);
  }
  return x;
}

template <>
std::vector<Value> decompose(Builder& b, const RotaryEmbeddingDescriptor& rotary, const CompositeInputs& in) {
  const Value x = in[0];
  const Value cos = b.unsqueeze(in[1], Shape{1});
  const Value sin = b.unsqueeze(in[2], Shape{1});
  const int64_t pairs = cos.extent(3);
  const int64_t step = rotary.interleaved ? 2 : 1;
  const Value real = b.slice(x, 3, 0, pairs, step);
  const Value imaginary = b.slice(x, 3, rotary.interleaved ? 1 : pairs, pairs, step);
  const Value new_real = b.sub(b.mul(cos, real), b.mul(sin, imaginary));
  const Value new_imaginary = b.add(b.mul(sin, real), b.mul(cos, imaginary));

  // Joined as [..., pairs, 2] they alternate, and as [..., 2, pairs] one half follows the other.
  const Shape pair_axis{rotary.interleaved ? 4 : 3};
  const Value joined =
      b.concat({b.unsqueeze(new_real, pair_axis), b.unsqueeze(new_imaginary, pair_axis)}, pair_axis[0]);
  const Value rotated = b.reshape(joined, {x.extent(0), x.extent(1), x.extent(2), 2 * pairs});
  return {b.concat({rotated, b.slice(x, 3, 2 * pairs, x.extent(3) - 2 * pairs)}, 3)};
}

}  // namespace tercel
