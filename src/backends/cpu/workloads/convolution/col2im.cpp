// Each tap of a plane is a small image, which is added to the plane at an offset and a stride.

#include <algorithm>

#include "backends/cpu/workloads/convolution/window_reader.h"
#include "backends/cpu/workloads/offers.h"

namespace tercel::cpu {
namespace {

/// Of the convolution that would take one plane apart into these columns.
WindowGeometry geometry_of(const Col2ImDescriptor& fold) {
  const auto as_image = [](Shape extents) {
    extents.insert(0, 1);
    extents.push_back(1);
    return extents;
  };
  return {fold.window, as_image(fold.image), as_image(window_places(fold))};
}

class Col2Im final : public BaseWorkload<QueueOf<Col2ImDescriptor>> {
 public:
  Col2Im(Queue queue, const Kernels* kernels)
      : BaseWorkload(std::move(queue)), kernels_(*kernels), geometry_(geometry_of(data_.parameters)) {}

  void execute(IScheduler& scheduler) override {
    const float* columns = read_rows(data_.inputs.front()).data;
    float* planes = write_rows(data_.outputs.front()).data;
    const int64_t taps = geometry_.taps();
    const int64_t places = geometry_.output_pixels();
    for_each_range(scheduler, data_.inputs.front()->shape()[0], taps * places, [&](int64_t first, int64_t end, int) {
      for (int64_t index = first; index < end; ++index) {
        float* plane = planes + index * geometry_.input_pixels();
        std::fill_n(plane, geometry_.input_pixels(), 0.0F);
        for (int64_t tap = 0; tap < taps; ++tap) {
          add_tap(tap, columns + (index * taps + tap) * places, plane);
        }
      }
    });
  }

 private:
  void add_tap(int64_t tap, const float* terms, float* plane) const {
    std::array<Span, 3> inside;
    std::array<int64_t, 3> first_pixel{};
    for (size_t index = inside.size(); index-- > 0; tap /= geometry_.axes[index].kernel) {
      const WindowAxis& axis = geometry_.axes[index];
      const int64_t offset = tap % axis.kernel * axis.dilation - axis.pad_before;
      inside[index] = steps_within({0, geometry_.input[index]}, offset, axis.stride, geometry_.output[index]);
      if (inside[index].first == inside[index].end) {
        return;
      }
      first_pixel[index] = inside[index].first * axis.stride + offset;
    }
    const auto& [deep, high, wide] = geometry_.axes;
    const auto [depth, height, width] = geometry_.input;
    for (int64_t z = inside[0].first; z < inside[0].end; ++z) {
      const int64_t layer = first_pixel[0] + (z - inside[0].first) * deep.stride;
      const int64_t line = z * geometry_.output[1] + inside[1].first;
      add(inside[1].end - inside[1].first, inside[2].end - inside[2].first,
          {terms + line * geometry_.output[2] + inside[2].first, geometry_.output[2]},
          {plane + (layer * height + first_pixel[1]) * width + first_pixel[2], high.stride * width}, wide.stride);
    }
  }

  void add(int64_t rows, int64_t columns, Rows<const float> terms, Rows<float> sums, int64_t step) const {
    if (step == 1) {
      return kernels_.floats.binary.add({rows, columns, {sums.data, sums.stride}, terms, sums, Repeated::Neither});
    }
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t column = 0; column < columns; ++column) {
        *rows_from(sums, row, column * step).data += *rows_from(terms, row, column).data;
      }
    }
  }

  const Kernels& kernels_;
  WindowGeometry geometry_;
};

}  // namespace

template <>
Answer offer(const Request& request, const Col2ImDescriptor& fold) {
  if (request.input().type != DataType::Float32) {
    return request.refuse_type();
  }
  return offer_of<Col2Im>("planes", fold, &request.kernels());
}

}  // namespace tercel::cpu
