// GridSample and RoiAlign: each output pixel is a weighted sum of input pixels that the data chooses.

#include <algorithm>
#include <array>
#include <span>

#include "backends/cpu/workloads/offers.h"
#include "core/cancellation.h"
#include "graph/axes.h"
#include "graph/definitions/sample_places.h"

namespace tercel::cpu {
namespace {

/// The pixels of one output, in lists that the caller has made large enough.
struct Mixture {
  int64_t* offsets;
  float* weights;
  int64_t count = 0;

  void add(int64_t offset, double weight) {
    offsets[count] = offset;
    weights[count++] = static_cast<float>(weight);
  }

  void write(const Kernels& kernels, const float* input, int64_t channels, float* output) const {
    if (count == 0) {
      std::fill_n(output, channels, 0.0F);
    } else {
      kernels.blend({1, channels, count, input, offsets, weights, {output, 0}});
    }
  }
};

constexpr size_t kMostGridAxes = 3;

class GridSampling final : public BaseWorkload<QueueOf<GridSampleDescriptor>> {
 public:
  GridSampling(Queue queue, const Kernels* kernels) : BaseWorkload(std::move(queue)), kernels_(*kernels) {}

  void execute(IScheduler& scheduler) override {
    const Shape& shape = data_.inputs[0]->shape();
    const size_t axes = shape.size() - 2;
    const int64_t per_image = extent_product(data_.outputs[0]->shape(), 1, axes + 1);
    const Strides strides = data_.inputs[0]->strides();
    const float* input = read_rows(data_.inputs[0]).data;
    const Rows<const float> grid = read_rows(data_.inputs[1]);
    const Rows<float> output = write_rows(data_.outputs[0]);

    // Finding a sample's pixels takes about as long as blending this many channels.
    constexpr int64_t kPlaceCost = 64;
    for_each_range(scheduler, shape[0] * per_image, shape.back() + kPlaceCost, [&](int64_t first, int64_t end, int) {
      constexpr size_t kMostPixels = 1 << 2 * kMostGridAxes;
      std::array<int64_t, kMostPixels> offsets;
      std::array<float, kMostPixels> weights;
      for (int64_t sample = first; sample < end; ++sample) {
        Mixture mixture{offsets.data(), weights.data()};
        mixture.add(sample / per_image * strides[0], 1);
        for (size_t axis = 1; axis <= axes; ++axis) {
          const float coordinate = rows_from(grid, sample).data[axes - axis];
          spread(mixture, grid_shares(data_.parameters, coordinate, shape[axis]), strides[axis]);
        }
        mixture.write(kernels_, input, shape.back(), rows_from(output, sample).data);
      }
    });
  }

 private:
  /// Replaces each pixel by its shares along one more axis. Going backwards, it overwrites none that is still needed.
  static void spread(Mixture& mixture, const PerAxis<Share, 4>& shares, int64_t stride) {
    const int64_t before = mixture.count;
    mixture.count *= std::ssize(shares);
    for (int64_t share = std::ssize(shares); share-- > 0;) {
      for (int64_t pixel = 0; pixel < before; ++pixel) {
        mixture.offsets[share * before + pixel] = mixture.offsets[pixel] + shares[share].pixel * stride;
        mixture.weights[share * before + pixel] = mixture.weights[pixel] * static_cast<float>(shares[share].weight);
      }
    }
  }

  const Kernels& kernels_;
};

/// A thread's lists: the shares of a bin's rows and of its columns, and then its pixels' offsets and weights.
struct RegionLists {
  int64_t rows;
  int64_t columns;

  ThreadScratch scratch() const {
    return ThreadScratch((rows + columns) * int64_t{sizeof(Share)} +
                         checked_mul(rows * columns, sizeof(int64_t) + sizeof(float)));
  }
};

/// Each task is one row of bins.
class RegionAveraging final : public BaseWorkload<QueueOf<RoiAlignDescriptor>> {
 public:
  RegionAveraging(Queue queue, const Kernels* kernels, RegionLists lists)
      : BaseWorkload(std::move(queue)), kernels_(*kernels), lists_(lists) {}

  void execute(IScheduler& scheduler) override {
    const RoiAlignDescriptor& roi = data_.parameters;
    const Shape& shape = data_.inputs[0]->shape();
    const Rows<const float> input = read_rows(data_.inputs[0]);
    const Rows<float> output = write_rows(data_.outputs[0]);
    scheduler.parallel_for(data_.inputs[1]->shape()[0] * roi.height, [&](int64_t task, int thread) {
      const int64_t region = task / roi.height;
      const int64_t image = checked_image(data_.inputs[2]->data<int64_t>()[region], region, shape[0]);
      const float* box = rows_from(read_rows(data_.inputs[1]), region).data;
      const RegionAxis across(roi, box[0], box[2], roi.width, shape[2]);
      const RegionAxis down(roi, box[1], box[3], roi.height, shape[1]);
      auto* shares = lists_.scratch().of<Share>(data_, thread);
      auto* offsets = reinterpret_cast<int64_t*>(shares + lists_.rows + lists_.columns);

      const std::span<const Share> rows = average(down, task % roi.height, shares);
      CancellationPoll poll;
      for (int64_t bin = 0; bin < roi.width; ++bin) {
        poll.advance(across.samples() * (1 + std::ssize(rows) * shape[3]));
        Mixture mixture{offsets, reinterpret_cast<float*>(offsets + lists_.rows * lists_.columns)};
        for (const Share& column : average(across, bin, shares + lists_.rows)) {
          for (const Share& row : rows) {
            mixture.add(((image * shape[1] + row.pixel) * shape[2] + column.pixel) * input.stride,
                        row.weight * column.weight);
          }
        }
        mixture.write(kernels_, input.data, shape[3], rows_from(output, task * roi.width + bin).data);
      }
    });
  }

 private:
  /// Lists each pixel of a bin once, with its share in the mean of the samples.
  static std::span<const Share> average(const RegionAxis<float>& axis, int64_t bin, Share* list) {
    std::span<Share> listed(list, 0);
    for (int64_t sample = 0; sample < axis.samples(); ++sample) {
      const auto shares = axis.shares(bin, sample);
      for (size_t side = 0; shares && side < 2; ++side) {
        const auto [pixel, weight] = (*shares)[side];
        auto entry = std::ranges::find(listed.rbegin(), listed.rend(), pixel, &Share::pixel);
        if (entry == listed.rend()) {
          listed = {list, listed.size() + 1};
          *(entry = listed.rbegin()) = {pixel, 0};
        }
        entry->weight += weight / static_cast<double>(axis.samples());
      }
    }
    return listed;
  }

  const Kernels& kernels_;
  RegionLists lists_;
};

}  // namespace

template <>
Answer offer(const Request& request, const GridSampleDescriptor& sample) {
  if (request.input().type != DataType::Float32) {
    return request.refuse_type();
  }
  if (request.input().rank() > kMostGridAxes + 2) {
    return Refusal{"it samples along at most three axes"};
  }
  return with_gaps(offer_of<GridSampling>("blend", sample, &request.kernels()));
}

template <>
Answer offer(const Request& request, const RoiAlignDescriptor& roi) {
  if (request.input().type != DataType::Float32) {
    return request.refuse_type();
  }
  if (roi.take_max) {
    return Refusal{"it only averages the samples of a bin"};
  }
  const auto most_pixels = [&](int64_t extent) {
    return roi.sampling_ratio > 0 ? std::min(std::min(roi.sampling_ratio, extent) * 2, extent) : extent;
  };
  const RegionLists lists{most_pixels(request.input().shape[1]), most_pixels(request.input().shape[2])};
  Offer made = with_gaps(offer_of<RegionAveraging>("blend", roi, &request.kernels(), lists), {0, 1});
  made.scratch_bytes = lists.scratch().total_bytes(request.target);
  return made;
}

}  // namespace tercel::cpu
