#include "backends/cpu/workloads/convolution/winograd_plan.h"

#include <array>
#include <cmath>

#include "backends/cpu/workloads/convolution/convolution_methods.h"
#include "backends/cpu/workloads/products/integer_layer.h"
#include "backends/cpu/workloads/products/integer_weights.h"
#include "core/errors.h"
#include "graph/definitions/requantize.h"

namespace tercel::cpu {
namespace {

// Each block reads all the weights again, which takes too long beside the products of fewer tiles than this.
constexpr int64_t kLeastBlockTiles = 24;

constexpr int64_t kTaps = 9;
constexpr int64_t kTapsOffCorners = 5;
constexpr int64_t kMostPlanes = 36;
constexpr int64_t kWidestPanel = 64;
constexpr int64_t kChannelsPerBlend = 16;  // Weights are transformed in pieces, which stay in the first-level cache.

/// What each tap along one axis adds to each point. Integer weights leave out the points' factors, and
/// floats that of the point 0.
std::vector<std::array<double, 3>> taps_at_points(int64_t size, bool integers) {
  const double near = size == 2 || integers ? kIntegerPoints.near : kFloatPoints.near;
  const double far = integers ? kIntegerPoints.far : kFloatPoints.far;
  std::vector<double> points{0, near, -near, far, -far};
  points.resize(size + 1);
  std::vector<std::array<double, 3>> rows;
  for (const double point : points) {
    double factor = 1;
    for (const double other : points) {
      factor /= other == point || point == 0 || integers ? 1 : point - other;
    }
    rows.push_back({factor, factor * point, factor * point * point});
  }
  rows.push_back({0, 0, 1});
  return rows;
}

class WeightTransform {
 public:
  WeightTransform(const WinogradPlan& plan, bool integers) : plan_(plan) {
    const auto rows = taps_at_points(plan.size, integers);
    for (int64_t index = 0; index < plan.planes() * kTaps; ++index) {
      const int64_t plane = index / kTaps;
      const int64_t tap = index % kTaps;
      factors_[index] = static_cast<float>(rows[plane / rows.size()][tap / 3] * rows[plane % rows.size()][tap % 3]);
      tap_offsets_[index] = tap * kChannelsPerBlend * kWidestPanel;
    }
  }

  /// A part of one panel.
  struct Piece {
    int64_t column;
    int64_t columns;
    int64_t width;
    int64_t channel;
    int64_t channels;
    int64_t offset;  ///< Of the panel in the first plane.
    int64_t plane_stride;
    int64_t range;  ///< The first column of the panel's range.
  };

  /// For each piece, `read(piece, tap, rows)` fills [channels, columns] floats, and `write(piece, blend, taps)` stores
  /// the planes that `blend(first plane, count, rows)` gives.
  template <typename Read, typename Write>
  void run(IScheduler& scheduler, const Read& read, const Write& write) const {
    const Tiles& tiles = plan_.kernels->tiles;
    const int64_t panel_width = int64_t{tiles.gemm_vectors} * tiles.lanes;
    const WindowGeometry& geometry = plan_.geometry;
    scheduler.parallel_for(ceil_div(geometry.output_channels, panel_width), [&](int64_t panel, int) {
      const int64_t column = panel * panel_width;
      const int64_t range = column / plan_.range_columns * plan_.range_columns;
      const int64_t columns = std::min(panel_width, geometry.output_channels - column);
      std::array<float, kTaps * kChannelsPerBlend * kWidestPanel> taps{};
      for (int64_t channel = 0; channel < geometry.input_channels; channel += kChannelsPerBlend) {
        const Piece piece{.column = column,
                          .columns = columns,
                          .width = round_up(columns, tiles.lanes),
                          .channel = channel,
                          .channels = std::min(kChannelsPerBlend, geometry.input_channels - channel),
                          .offset = plan_.weights_offset(range, 0) + (column - range) * plan_.depth,
                          .plane_stride = plan_.padded_columns(range) * plan_.depth,
                          .range = range};
        for (int64_t tap = 0; tap < kTaps; ++tap) {
          read(piece, tap, Rows<float>{&taps[tap_offsets_[tap]], piece.width});
        }
        write(
            piece,
            [&](int64_t plane, int64_t count, Rows<float> output) {
              plan_.kernels->blend({count, piece.channels * piece.width, kTaps, taps.data(), tap_offsets_.data(),
                                    &factors_[plane * kTaps], output});
            },
            taps.data());
      }
    });
  }

  void pack(const float* weights, float* packed, IScheduler& scheduler) const {
    const int64_t channels = plan_.geometry.input_channels;
    const auto read = [&](const Piece& piece, int64_t tap, Rows<float> rows) {
      plan_.kernels->transpose(
          piece.channels, piece.columns,
          rows_from<const float>({weights, kTaps * channels}, piece.column, tap * channels + piece.channel), rows);
    };
    run(scheduler, read, [&](const Piece& piece, const auto& blend, const float* taps) {
      blend(0, plan_.planes(), {packed + piece.offset + piece.channel * piece.width, piece.plane_stride});
      // The corners too, since a blend takes 0 times an infinite tap beside them.
      const int64_t within_range = (piece.column - piece.range) * plan_.depth + piece.channel * piece.width;
      for (int64_t tap = 0; tap < kTaps; ++tap) {
        std::copy_n(taps + tap_offsets_[tap], piece.channels * piece.width,
                    packed + plan_.tap_offset(piece.range, tap) + within_range);
      }
    });
  }

  /// The transformed weights are whole numbers of 14 bits, so floats hold them exactly.
  template <typename T>
  void pack(const T* weights, const std::vector<int32_t>& zero_points, int32_t* packed, IScheduler& scheduler) const {
    const int64_t channels = plan_.geometry.input_channels;
    const int64_t step = plan_.kernels->integer_layers.short_product.values_in_step;
    auto* sums = reinterpret_cast<int64_t*>(packed);
    std::fill_n(sums, plan_.geometry.output_channels, 0);
    const auto read = [&](const Piece& piece, int64_t tap, Rows<float> rows) {
      for (int64_t column = 0; column < piece.columns; ++column) {
        const T* source = weights + ((piece.column + column) * kTaps + tap) * channels + piece.channel;
        const int32_t zero_point = for_channel(zero_points, piece.column + column);
        int32_t sum = 0;
        for (int64_t channel = 0; channel < piece.channels; ++channel) {
          rows.data[channel * rows.stride + column] = static_cast<float>(source[channel] - zero_point);
          sum += source[channel] - zero_point;
        }
        sums[piece.column + column] += sum;
      }
    };
    run(scheduler, read, [&](const Piece& piece, const auto& blend, const float* /*taps*/) {
      std::array<float, kChannelsPerBlend * kWidestPanel> values{};  // An odd last channel is paired with zeros.
      for (int64_t plane = 0; plane < plan_.planes(); ++plane) {
        blend(plane, 1, {values.data(), 0});
        auto* target = reinterpret_cast<int16_t*>(packed + piece.offset + plane * piece.plane_stride) +
                       piece.channel * piece.width;
        for (int64_t channel = 0; channel < round_up(piece.channels, 2); ++channel) {
          int16_t* row = target + channel / step * step * piece.width + channel % step;
          for (int64_t column = 0; column < piece.width; ++column) {
            row[column * step] = static_cast<int16_t>(values[channel * piece.width + column]);
          }
        }
      }
    });
  }

 private:
  WinogradPlan plan_;
  std::array<float, kMostPlanes * kTaps> factors_{};
  std::array<int64_t, kMostPlanes * kTaps> tap_offsets_{};
};

/// Whether no sum can pass what the transforms keep exact. The inputs are taken as int8.
bool sums_fit(const Request& request, const IntegerArithmetic& arithmetic, int64_t size) {
  const auto [low, high] = range_of(request.input(kWeightsInput).type);
  int64_t largest_weight = 0;
  for (const int64_t zero_point : arithmetic.weight_zero_points) {
    largest_weight = std::max({largest_weight, high - zero_point, zero_point - low});
  }
  return kTaps * request.input().channels() * 128 * largest_weight < kLargestWinogradSums[size / 4];
}

}  // namespace

WinogradPlan::WinogradPlan(const Request& request, const ConvolutionDescriptor& convolution,
                           const WindowGeometry& layer, int64_t tile_size)
    : kernels(&request.kernels()),
      geometry(layer),
      size(tile_size),
      tile_lines(ceil_div(layer.output[1], size)),
      line_tiles(ceil_div(layer.output[2], size)),
      depth(ceil_div(layer.input_channels, convolution.quantized ? 2 : 1)),
      padded_depth(round_up(depth, kernels->tiles.lanes)),
      range_columns(std::max(32, kernels->tiles.gemm_vectors * kernels->tiles.lanes)),
      sums_words(convolution.quantized ? round_up(2 * layer.output_channels, 16) : 0) {
  const int64_t fitting = request.target.cache_bytes / 2 / (planes() * (padded_depth + range_columns) * 4);
  const int64_t blocks = std::max(tiles() / std::max(fitting, kLeastBlockTiles), ceil_div(tiles(), kMaxGemmRows));
  block_tiles = std::min({round_up(ceil_div(tiles(), blocks), kernels->tiles.gemm_rows), kMaxGemmRows, tiles()});
}

int64_t WinogradPlan::tap_offset(int64_t column, int64_t tap) const {
  const int64_t y = tap / 3;
  const int64_t x = tap % 3;
  if (y != 1 && x != 1) {
    return weights_offset(column, (y / 2 * (size + 2) + x / 2) * (size + 1));
  }
  const int64_t all_planes = round_up(geometry.output_channels, kernels->tiles.lanes) * planes();
  const int64_t index = y == 1 ? 1 + x : 2 * y;  // Counts the taps 1, 3, 4, 5 and 7.
  return (all_planes + column * kTapsOffCorners + index * padded_columns(column)) * depth;
}

Packing WinogradPlan::packing(const Request& request, const ConvolutionDescriptor& convolution) const {
  const DataType type = request.input(kWeightsInput).type;
  const auto zero_points = convolution.quantized ? convolution.quantized->weight_zero_points : std::vector<int32_t>();
  const int64_t matrices = planes() + (convolution.quantized ? 0 : kTapsOffCorners);
  const int64_t words = sums_words + round_up(geometry.output_channels, kernels->tiles.lanes) * matrices * depth;
  return {.input = kWeightsInput,
          .layout = text("cpu winograd {} {} {} {}x{}, zero points{}", kernels->name, size, to_string(type),
                         geometry.input_channels, geometry.output_channels, numbers_text(zero_points)),
          .bytes = static_cast<size_t>(checked_mul(words, 4)),
          .pack = [transform = std::make_shared<WeightTransform>(*this, type != DataType::Float32), type, zero_points](
                      const ITensorHandle& weights, ITensorHandle& packed, IScheduler& scheduler) {
            void* target = packed.map_for_writing();
            if (type == DataType::Float32) {
              transform->pack(weights.data<float>(), static_cast<float*>(target), scheduler);
            } else if (type == DataType::Int8) {
              transform->pack(weights.data<int8_t>(), zero_points, static_cast<int32_t*>(target), scheduler);
            } else {
              transform->pack(weights.data<uint8_t>(), zero_points, static_cast<int32_t*>(target), scheduler);
            }
          }};
}

bool fits_winograd(const Request& request, const ConvolutionDescriptor& convolution, const WindowGeometry& geometry,
                   int64_t size) {
  const auto is_plain = [](const WindowAxis& axis) {
    return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  if (convolution.window.size() != 2 || !std::ranges::all_of(convolution.window, is_plain) || convolution.groups != 1 ||
      geometry.input_channels == 0) {
    return false;
  }
  const std::optional<IntegerArithmetic>& arithmetic = convolution.quantized;
  return !arithmetic ? request.input().type == DataType::Float32
                     : size_of(request.input().type) == 1 && size_of(request.input(kWeightsInput).type) == 1 &&
                           !arithmetic->multipliers.empty() && sums_fit(request, *arithmetic, size);
}

int64_t best_winograd_size(const Request& request, const ConvolutionDescriptor& convolution,
                           const WindowGeometry& geometry) {
  const Kernels& kernels = request.kernels();
  if (request.target.compact_weights || !request.graph.constant(request.node.inputs[kWeightsInput]) ||
      (convolution.quantized && kernels.byte_product != nullptr)) {
    return 0;
  }
  // Costs are in multiply-adds of a vector. One that comes from main memory takes as long as this many.
  const double fetch = 1.6 * std::min(kernels.tiles.lanes, multiplier_lanes());
  const auto vectors = [&](int64_t words) { return static_cast<double>(ceil_div(words, kernels.tiles.lanes)); };
  const int64_t depth = ceil_div(geometry.input_channels, convolution.quantized ? 2 : 1);
  const auto product = [&](int64_t rows, int64_t steps) {
    constexpr int64_t kStepsToEndATile = 6;
    return std::max(static_cast<double>(rows), fetch) * static_cast<double>(steps + kStepsToEndATile) *
           vectors(geometry.output_channels);
  };

  const bool has_small_bytes =
      convolution.quantized && word_product_for(request, *convolution.quantized, geometry.input_channels,
                                                geometry.output_channels, geometry.taps())
                                       .split != nullptr;
  // A small gain is not worth the memory.
  double least = 0.8 * (has_small_bytes ? 0.75 : 1) * product(geometry.batch * geometry.output_pixels(), kTaps * depth);
  int64_t best = 0;
  for (const int64_t size : {2, 4}) {
    if (fits_winograd(request, convolution, geometry, size)) {
      const WinogradPlan plan(request, convolution, geometry, size);
      const double transforms =
          static_cast<double>(plan.tiles()) * (7 * vectors(depth) + 6 * vectors(geometry.output_channels));
      if (const double cost = static_cast<double>(plan.planes()) * (product(plan.tiles(), depth) + transforms);
          cost < least) {
        least = cost;
        best = size;
      }
    }
  }
  return best;
}

}  // namespace tercel::cpu
