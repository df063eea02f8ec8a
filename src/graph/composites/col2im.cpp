#include <algorithm>

#include "core/arithmetic.h"
#include "graph/composites/composite.h"
#include "graph/definitions/window.h"

namespace tercel {

template <>
Outputs infer(const Col2ImDescriptor& fold, const Operands& in) {
  const TensorInfo& x = in.of_type(0, kNumbers);
  expect_rank(x, 3, "columns");
  if (fold.window.empty() || fold.image.size() != fold.window.size()) {
    invalid("the image {} needs a window of as many axes, but that has {}", to_string(fold.image), fold.window.size());
  }
  Shape taps;
  Shape output{x.shape[0]};
  for (size_t axis = 0; axis < fold.window.size(); ++axis) {
    const WindowAxis& along = fold.window[axis];
    check_window_axis(along);
    if (std::min({along.pad_before, along.pad_after, fold.image[axis]}) < 0 ||
        checked_add(fold.image[axis], along.pad_before + along.pad_after) < along.span()) {
      invalid("the window does not fit the image {} along axis {}", to_string(fold.image), axis);
    }
    taps.push_back(along.kernel);
    output.push_back(fold.image[axis]);
  }
  in.expect(0, "columns", {x.type, {x.shape[0], element_count(taps), element_count(window_places(fold))}});
  return TensorInfo{x.type, output};
}

/// A scatter into the padded image, with all the planes of a pixel as one slice.
template <>
std::vector<Value> decompose(Builder& b, const Col2ImDescriptor& fold, const CompositeInputs& in) {
  const Window& window = fold.window;
  const Shape places = window_places(fold);
  const int64_t planes = in[0].extent(0);
  Shape padded;
  Value pixels = b.integers(Shape{0});  // Becomes [taps..., places...]: where each goes, in row-major order.
  for (size_t axis = 0; axis < window.size(); ++axis) {
    const auto along = [&](size_t position, int64_t count, int64_t step) {
      return b.along_axis(b.mul(b.iota(count), b.integers(Shape{step})), position, 2 * window.size());
    };
    padded.push_back(window[axis].pad_before + fold.image[axis] + window[axis].pad_after);
    pixels = b.add(b.mul(pixels, b.integers(Shape{padded.back()})),
                   b.add(along(axis, window[axis].kernel, window[axis].dilation),
                         along(window.size() + axis, places[axis], window[axis].stride)));
  }
  const Value updates = b.transpose(b.reshape(in[0], {planes, pixels.elements()}), {1, 0});
  const Value sums = b.apply(
      ScatterNdDescriptor{.operation = ScatterOperation::Add},
      {b.full(in[0].type(), {element_count(padded), planes}, 0), b.reshape(pixels, {pixels.elements(), 1}), updates});
  padded.insert(0, planes);
  Value y = b.reshape(b.transpose(sums, {1, 0}), padded);
  for (size_t axis = 0; axis < window.size(); ++axis) {
    y = b.slice(y, static_cast<int64_t>(1 + axis), window[axis].pad_before, fold.image[axis]);
  }
  return {y};
}

}  // namespace tercel
