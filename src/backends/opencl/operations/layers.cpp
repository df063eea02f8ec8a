#include "backends/opencl/operations/blocks.h"
#include "backends/opencl/operations/depthwise.h"
#include "backends/opencl/operations/operations.h"
#include "backends/opencl/operations/tiles.h"
#include "backends/opencl/operations/winograd.h"
#include "graph/axes.h"

namespace tercel::opencl {
namespace {

// Groups with fewer outputs than this would leave most of a tile or block empty.
constexpr int64_t kLeastGroupOutputs = 8;

/// Settles how a product is done, and lays its weights out for that.
class Product {
 public:
  /// The launch has its window and its channels.
  Product(LayerLaunch& launch, size_t channel_axis, size_t matrix_axes) : launch_(launch), method_(choose_method()) {
    if (method_ == "dot_blocks") {
      std::vector<int32_t> zero_points = launch.keep_weights_as_bytes();
      zero_points.resize(zero_points.size() + kBlockColumns);
      zero_points_ = launch.recipe.table(zero_points);
    }
    is_by_channel() ? launch.take_weights_by_channel(channel_axis, matrix_axes)
                    : launch.take_weights_by_depth(channel_axis);
  }

  /// From one output channel's weights to the next's.
  int64_t channel_stride() const { return is_by_channel() ? launch_.layer.weight_stride : 1; }

  void multiply() const {
    launch_.recipe.method = method_;
    if (method_ == "tiles") {
      multiply_by_tiles(launch_);
      return;
    }
    const std::string_view variant = method_ == "dot_blocks"    ? "-DBYTE_WEIGHTS"
                                     : method_ == "half_blocks" ? "-DHALF_PRODUCTS"
                                                                : "";
    multiply_by_blocks(launch_, variant, zero_points_);
  }

 private:
  bool is_by_channel() const { return method_ == "tiles" || method_ == "dot_blocks"; }

  std::string_view choose_method() const {
    struct Method {
      std::string_view name;
      bool is_possible;
      bool is_preferred;
    };
    const Recipe& recipe = launch_.recipe;
    const Device& device = recipe.device;
    const bool has_bytes = recipe.input().element_size() == 1 && launch_.weights.element_size() == 1;
    const bool has_halves = recipe.input().info.type == DataType::Float16;
    // NVIDIA's compiler has half arithmetic, though it does not say so.
    for (const Method& method :
         {Method{"tiles", can_run_tiles(device) && can_tile_window(launch_.window), prefers_tiles(device)},
          Method{"dot_blocks", has_bytes && launch_.layer.channels.value % 4 == 0, device.has_byte_dots},
          Method{"half_blocks", has_halves && (device.has_half_arithmetic || device.takes_ptx),
                 device.has_half_arithmetic && device.kind == "gpu"}}) {
      if (method.is_possible &&
          (recipe.requested_method.empty() ? method.is_preferred : recipe.requested_method == method.name)) {
        return method.name;
      }
    }
    return "blocks";
  }

  LayerLaunch& launch_;
  std::string_view method_;
  Operand zero_points_;
};

template <typename D>
void convolve(Recipe& recipe, const D& convolution, bool is_transposed) {
  const WindowGeometry geometry(convolution.window, recipe.input().shape(), recipe.output().shape());
  LayerLaunch launch(recipe, LayerTensors(recipe), convolution.epilogue, convolution.quantized);
  launch.slide(geometry, convolution.groups, is_transposed);
  const int64_t inputs = launch.layer.channels.value;
  const int64_t outputs = launch.layer.columns;
  const bool is_narrow = convolution.groups > 1 && outputs < kLeastGroupOutputs;
  if (recipe.requested_method.empty() ? is_narrow : recipe.requested_method == "depthwise") {
    convolve_narrow_groups(launch, geometry);
    return;
  }
  const Product product(launch, 0, 0);
  launch.batch = walk_over({convolution.groups}, {{inputs}, {outputs * product.channel_stride()}, {0}, {outputs}});
  product.multiply();
  if constexpr (std::is_same_v<D, ConvolutionDescriptor>) {
    expect_winograd(launch, convolution);
  }
}

}  // namespace

template <>
void describe(Recipe& recipe, const ConvolutionDescriptor& convolution) {
  recipe.requested_method == kWinogradMethod ? convolve_by_winograd(recipe, convolution)
                                             : convolve(recipe, convolution, false);
}

template <>
void describe(Recipe& recipe, const TransposeConvolutionDescriptor& convolution) {
  convolve(recipe, convolution, true);
}

template <>
void describe(Recipe& recipe, const MatMulDescriptor& matmul) {
  const Operand a = recipe.input();
  const Shape& shape = recipe.output().shape();
  const size_t matrix_axes = recipe.input(1).info.rank() - 2;
  const size_t channel_axis = matrix_axes + (matmul.transpose_b ? 0 : 1);
  LayerLaunch launch(recipe, LayerTensors(recipe), matmul.epilogue, matmul.quantized);
  Layer& layer = launch.layer;
  layer.columns = narrow(shape.back());
  layer.depth = narrow(a.info.channels());
  layer.channels = divisor(layer.depth);
  const Product product(launch, channel_axis, matrix_axes);

  // With one matrix on the right, all the rows on the left are one matrix too.
  const size_t batch_rank = extent_product(launch.weights.shape(), 0, matrix_axes) == 1 ? 0 : matrix_axes;
  layer.rows = narrow(extent_product(shape, batch_rank, shape.size() - 1));
  const auto leading = [&](PerAxis<int64_t> values) {
    values.resize(batch_rank);
    return values;
  };
  const Shape rows(shape.begin(), shape.end() - 1);
  launch.batch = walk_over(leading(shape), {leading(broadcast_strides(a)), leading(broadcast_strides(launch.weights)),
                                            leading(dense_strides(rows))});
  product.multiply();
}

}  // namespace tercel::opencl
