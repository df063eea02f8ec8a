#include "graph/shape_rules/heads.h"

#include <algorithm>

#include "core/arithmetic.h"

namespace tercel {

void expect_heads_within(const TensorInfo& input, const HeadLayout& layout, const Shape& heads) {
  const auto& [offset, batch_stride, head_stride, row_stride, sharing_heads] = layout;
  if (std::min({offset, batch_stride, head_stride, row_stride}) < 0 || sharing_heads < 1) {
    invalid("the heads' offset and strides must not be negative, and each matrix must serve a head");
  }
  int64_t end = checked_add(offset, heads[3]);
  end = checked_add(end, checked_mul(heads[0] - 1, batch_stride));
  end = checked_add(end, checked_mul((heads[1] - 1) / sharing_heads, head_stride));
  end = checked_add(end, checked_mul(heads[2] - 1, row_stride));
  if (end > input.elements()) {
    invalid("the heads {} need {} elements as they are laid out, but found {}", to_string(heads), end,
            to_string(input));
  }
}

void expect_rotation(const Operands& in, size_t first, const TensorInfo& heads) {
  const TensorInfo& cosines = in.of_type(first, heads.type);
  in.expect(first + 1, "sines", cosines);
  const bool has_positions = in.optional(first + 2) != nullptr;
  expect_rank(cosines, has_positions ? 2 : 3, "cosines");
  const TensorInfo& picker = has_positions ? in.of_type(first + 2, DataType::Int64) : cosines;
  if (has_positions) {
    expect_rank(picker, 2, "positions");
  }
  const auto broadcasts = [](int64_t extent, int64_t to) { return extent == 1 || extent == to; };
  if (!broadcasts(picker.shape[0], heads.shape[0]) || !broadcasts(picker.shape[1], heads.shape[2]) ||
      2 * cosines.channels() > heads.channels()) {
    invalid("the cosines are {}, but the heads {} need [{} or 1, {} or 1, at most {}]",
            to_string(Shape{picker.shape[0], picker.shape[1], cosines.channels()}), to_string(heads.shape),
            heads.shape[0], heads.shape[2], heads.channels() / 2);
  }
}

}  // namespace tercel
