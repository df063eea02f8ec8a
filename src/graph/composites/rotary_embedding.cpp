#include <vector>

#include "graph/composites/composite.h"
#include "graph/shape_rules/heads.h"

namespace tercel {

template <>
Outputs infer(const RotaryEmbeddingDescriptor& /*rotary*/, const Operands& in) {
  const TensorInfo& x = in.of_type(0, kFloats);
  expect_rank(x, 4, "heads");
  expect_rotation(in, 1, x);
  return x;
}

template <>
std::vector<Value> decompose(Builder& b, const RotaryEmbeddingDescriptor& rotary, const CompositeInputs& in) {
  const Value x = in[0];
  const auto angles = [&](const Value& given) {
    return b.unsqueeze(in[3] ? b.gather(given, in[3], 0) : given, Shape{1});
  };
  const Value cos = angles(in[1]);
  const Value sin = angles(in[2]);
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
