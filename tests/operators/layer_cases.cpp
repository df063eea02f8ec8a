#include <cmath>

#include "core/errors.h"
#include "graph/definitions/window.h"
#include "operators/operator_cases.h"
#include "operators/test_windows.h"

namespace tercel::operator_tests {
namespace {

// Operands are scaled so that sums are near 1, whatever their length.
constexpr Tolerance kSum{.absolute = 1e-5, .relative = 1e-5};

/// An epilogue, and which of its inputs are present.
struct EpilogueCase {
  Epilogue epilogue = {};
  bool bias = true;
  bool residual = false;
  bool required = true;
};

constexpr EpilogueCase kPlain{.bias = false};
constexpr EpilogueCase kResidualRelu{
    {.activation = {.operation = UnaryOperation::Clamp, .beta = kInfinity}}, true, true};

std::vector<EpilogueCase> all_epilogues() {
  using enum UnaryOperation;
  std::vector<EpilogueCase> epilogues{
      kPlain, kResidualRelu, {.bias = false, .residual = true}, {.epilogue = {{.operation = Sin}}, .required = false}};
  for (const UnaryOperation operation :
       {Clamp, LeakyRelu, Elu, Sigmoid, HardSigmoid, Silu, HardSwish, Gelu, GeluTanh, Tanh, Softplus, Mish, Abs}) {
    const ElementwiseUnaryDescriptor activation{.operation = operation, .alpha = 0.1F, .beta = 0.6F};
    epilogues.push_back({{activation}});
    if (operation == Clamp || operation == Silu) {
      epilogues.push_back({{activation, false}, true, true});
      epilogues.push_back({{activation, true}, true, true});
    }
  }
  return epilogues;
}

/// Completes a convolution or matrix product with the inputs of its epilogue.
template <typename Layer>
OperatorCase& add_layer(CaseList& list, const std::string& label, Layer layer, const Tensor& x, const Tensor& weights,
                        const EpilogueCase& variant) {
  const TensorInfo operands[] = {info_of(x), info_of(weights)};
  const TensorInfo output = infer_outputs(layer, std::array{&operands[0], &operands[1]}).front();
  Inputs inputs{x, weights};
  if (variant.bias) {
    inputs.emplace_back(list.random({output.channels()}, -1, 1, output.type));
  }
  if (variant.residual) {
    inputs.resize(Epilogue::kResidualInput);
    inputs.emplace_back(list.random(output.shape, -1, 1, output.type));
  }
  layer.epilogue = variant.epilogue;
  OperatorCase& test = list.add(text("{}, activation {}, residual last {}", label,
                                     label_of(variant.epilogue.activation.operation), variant.epilogue.residual_last),
                                layer, inputs, kSum);
  test.required = variant.required;

  return test;
}

Tensor random_weights(CaseList& list, const Shape& shape, int64_t terms) {
  const double bound = 3 / std::sqrt(static_cast<double>(std::max<int64_t>(terms, 1)));
  return list.random(shape, -bound, bound);
}

template <typename Convolution = ConvolutionDescriptor>
OperatorCase& add_convolution(CaseList& list, const Shape& input, int64_t outputs, const Window& window,
                              int64_t groups = 1, const EpilogueCase& variant = {}) {
  const Shape weights = weights_shape(outputs, window, input.back() / groups);
  const Tensor x = list.random(input);
  return add_layer(list, describe(window), Convolution{.window = window, .groups = groups}, x,
                   random_weights(list, weights, element_count(weights) / outputs), variant);
}

void poison_one_element(OperatorCase& test) {
  const std::span<float> x = test.inputs[0]->mutable_values<float>();
  x[x.size() / 2] = kNan;
}

ResizeDescriptor resize_by(const Shape& shape, const std::vector<float>& scales, ResizeDescriptor resize) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    resize.axes.push_back({static_cast<int64_t>(static_cast<float>(shape[axis]) * scales[axis]), scales[axis]});
    if (resize.coordinates == CoordinateMode::TfCropAndResize && scales[axis] != 1) {
      resize.axes.back().roi_start = -0.2F;
      resize.axes.back().roi_end = 1.1F;
    }
  }
  return resize;
}

void add_planar_cases(CaseList& list) {
  const auto add = [&](const Shape& input, int64_t outputs, const Window& window,
                       const EpilogueCase& variant = {}) -> OperatorCase& {
    OperatorCase& test = add_convolution(list, input, outputs, window, 1, variant);
    test.method = variant.required ? "planar" : "";
    return test;
  };
  // Every height of tile, and every way of transposing in and out.
  for (int64_t outputs = 1; outputs <= 7; ++outputs) {
    add({2, 5, 9 + outputs, 8 - outputs}, outputs, square(3, 1 + outputs % 2, 1), kResidualRelu);
  }
  for (const Window& window : odd_windows()) {
    add({2, 7, 9, 3}, 13, window);
  }
  for (const EpilogueCase& variant : all_epilogues()) {
    add({1, 4, 11, 1}, 3, square(3, 1, 1), variant);
  }
  // The sums that are thrown away between lines meet this NaN, and must not spread it.
  poison_one_element(add({1, 5, 7, 5}, 2, square(3, 1, 1)));
  add({1, 3, 1, 2}, 2, square(3, 3, 1));
  add({1, 6, 7, 19}, 1, square(1), kResidualRelu);
  // Several blocks across and down, some with no padding.
  add({1, 1100, 2}, 2, {{5, 2, 1, 2, 2}}, kResidualRelu);
  add({1, 3, 530, 2}, 2, square(1));
  add({1, 47, 41, 1}, 2, {{3, 1, 1, 1, 1}, {3}});
}

}  // namespace

void add_convolution_cases(CaseList& list) {
  add_planar_cases(list);
  // Pixel counts run through every remainder of a tile's rows, as output channels do for its columns.
  int64_t pixels = 0;
  for (const int64_t channels : kRowLengths) {
    ++pixels;
    add_convolution(list, {1, 1, pixels, 13}, channels, square(1), 1, kResidualRelu).method = "pointwise";
    add_convolution(list, {1, 3, 5, channels}, 19, square(1)).method = "pointwise";
    add_convolution(list, {1, 2, pixels, 5}, channels, square(3, 1, 1), 1, kResidualRelu).method = "indirect_gemm";
    add_convolution(list, {1, 4, 5, channels}, 10, square(3, 1, 1)).method = "indirect_gemm";
  }
  for (const EpilogueCase& variant : all_epilogues()) {
    add_convolution(list, {2, 3, 5, 9}, 83, square(1), 1, variant).method = variant.required ? "pointwise" : "";
    add_convolution(list, {1, 3, 7, 8}, 40, square(1), 1, variant);
    add_convolution(list, {2, 3, 5, 9}, 21, square(3, 1, 1), 1, variant).method =
        variant.required ? "indirect_gemm" : "";
  }
  for (const Window& window : odd_windows()) {
    add_convolution(list, {2, 7, 9, 3}, 17, window).method = "indirect_gemm";
    add_convolution(list, {1, 7, 9, 18}, 7, window, 1, kPlain).method = "indirect_gemm";
    add_convolution(list, {1, 7, 9, 8}, 8, window, 1, kResidualRelu);
  }
  for (const int64_t channels : {1, 2, 3, 4}) {
    add_convolution(list, {1, 19, 23, channels}, 32, square(3, 2, 1));
    add_convolution(list, {2, 9, 15, channels}, 64, square(7, 2, 3));
    add_convolution(list, {1, 16, 24, channels}, 24, square(4, 4));
  }
  for (const OtherRank& other : other_ranks()) {
    add_convolution(list, other.input, 21, other.window);
    add_convolution(list, other.input, 9, other.window, 3, kResidualRelu);
  }
  for (const Window& window : {square(1), square(3, 1, 1), square(3, 2, 2, 2)}) {
    add_convolution(list, {2, 5, 7, 12}, 18, window, 3, kResidualRelu);
    add_convolution(list, {1, 5, 7, 128}, 128, window, 32);
    add_convolution(list, {1, 5, 7, 8}, 4, window, 4);
    OperatorCase& wide = add_convolution(list, {1, 5, 7, 66}, 70, window, 2, kResidualRelu);
    wide.required = false;
    wide.method = "indirect_gemm";
    poison_one_element(add_convolution(list, {1, 5, 7, 5}, 9, window, 1, kResidualRelu));
  }
  add_convolution(list, {1, 2, 3, 0}, 5, square(1));
  add_convolution(list, {1, 0, 3, 4}, 5, square(3, 1, 2));

  // Large enough for many tasks, and deep enough for a sum to be taken in blocks.
  add_convolution(list, {1, 23, 19, 40}, 150, square(1), 1, kResidualRelu);
  add_convolution(list, {1, 1, 7, 2051}, 67, square(1), 1, kResidualRelu);
  add_convolution(list, {1, 1, 1, 320}, 1001, square(1));
  add_convolution(list, {2, 13, 11, 16}, 70, square(3, 1, 1), 1, kResidualRelu);
  add_convolution(list, {1, 3, 3, 261}, 67, square(3, 1, 1), 1, kResidualRelu);
  add_convolution(list, {1, 67, 71, 3}, 32, square(3, 2, 1));
  // A line of taps that is deeper than one block; tasks that end inside a group; an activation after several blocks.
  add_convolution(list, {1, 2, 13, 31}, 9, {{2}, {11, 1, 1, 5, 5}});
  add_convolution(list, {1, 9, 11, 3 * 29}, 3 * 45, square(3, 1, 1), 3, kResidualRelu);
  add_convolution(list, {1, 2, 4, 600}, 20, square(1), 1, {{{.operation = UnaryOperation::Silu}, true}, true, true});

  const Tensor x = list.random({1, 4, 5, 3}, -1, 1, DataType::Float64);
  const Tensor weights = list.random({2, 3, 3, 3}, -1, 1, DataType::Float64);
  add_layer(list, "", ConvolutionDescriptor{.window = square(3)}, x, weights, {}).required = false;
}

void add_winograd_cases(CaseList& list) {
  const auto add = [&](const Shape& input, int64_t outputs, const Window& window, const EpilogueCase& variant = {}) {
    add_convolution(list, input, outputs, window, 1, variant).method =
        list.cases().size() % 2 == 0 ? "winograd2" : "winograd4";
  };
  for (const int64_t side : {1, 2, 3, 4, 5, 8}) {
    add({2, side, 9 - side, 6}, 5, square(3, 1, 1), kResidualRelu);
  }
  add({1, 5, 7, 3}, 4, square(3));
  add({1, 4, 5, 3}, 4, {{3, 1, 1, 0, 6}, {3, 1, 1, 7, 0}}, kPlain);
  // Several ranges of columns and pieces of weights; several blocks, which start within a line and span images.
  add({1, 4, 4, 35}, 75, square(3, 1, 1), kResidualRelu);
  add({2, 29, 27, 2}, 3, square(3, 1, 1));
  for (const bool residual_last : {false, true}) {
    const EpilogueCase silu{{{.operation = UnaryOperation::Silu}, residual_last}, true, true};
    add({1, 5, 6, 4}, 17, square(3, 1, 1), silu);
    add({1, 5, 6, 4}, 17, square(3, 1, 1), silu);
  }
  // Outputs beside an outlier's window stay ordinary, and those inside it have its sign.
  for (const float outlier : {kNan, kInfinity, -kInfinity}) {
    for (const std::string_view method : {"winograd2", "winograd4"}) {
      OperatorCase& test = add_convolution(list, {1, 10, 9, 5}, 37, square(3, 1, 1), 1, kResidualRelu);
      test.inputs[0]->mutable_values<float>()[(5 * 9 + 6) * 5 + 1] = outlier;
      test.method = method;
    }
  }
}

void add_tile_cases(CaseList& list) {
  // Several of the widest tiles each way, and more steps than the longest pipeline has stages.
  add_convolution(list, {1, 12, 23, 48}, 392, square(3, 1, 1), 1, kResidualRelu).method = "tiles";
  add_convolution(list, {1, 1, 250, 264}, 256, square(1), 1, kResidualRelu).method = "tiles";
  add_convolution(list, {1, 9, 14, 16}, 64, square(3, 1, 1), 1, kResidualRelu).method = "tiles";
  add_convolution(list, {1, 11, 11, 3}, 61, square(5, 1, 2), 1, kResidualRelu).method = "tiles";
  add_convolution(list, {1, 1, 3, 1096}, 8, square(1), 1, {{{.operation = UnaryOperation::Silu}, true}, true, true})
      .method = "tiles";
}

void add_depthwise_cases(CaseList& list) {
  const auto add = [&](const Shape& input, const Window& window, const EpilogueCase& variant = {}) -> OperatorCase& {
    return add_convolution(list, input, input.back(), window, input.back(), variant);
  };
  int64_t width = 0;
  for (const int64_t channels : kRowLengths) {
    ++width;
    for (const int64_t kernel : {3, 5, 7}) {
      add({1, 4, width, channels}, square(kernel, 1, kernel / 2), kResidualRelu).method =
          channels > 1 ? "depthwise" : "";
      add({1, 5, 24 - width, channels}, square(kernel, 2, kernel / 2));
    }
  }
  add({1, 2500, 1}, {{63, 1, 1, 31, 31}}, kResidualRelu).method = "filter";
  add({2, 3, 4, 90, 1}, {{2, 1, 1, 0, 3}, {3, 2, 2, 2, 1}, {4, 1, 3, 11, 2}}).method = "filter";
  add({1, 3, 3, 300}, square(3, 1, 1), kResidualRelu);  // So few lines that threads share their channels.
  for (const EpilogueCase& variant : all_epilogues()) {
    add({2, 4, 75, 1}, square(3, 1, 1), variant).method = variant.required ? "filter" : "";
    add({2, 4, 11, 21}, square(3, 1, 1), variant).method = variant.required ? "depthwise" : "";
    add_convolution(list, {2, 4, 11, 21}, 63, square(3, 1, 1), 21, variant).method =
        variant.required ? "multiplied_depthwise" : "";
  }
  for (const Window& window : odd_windows()) {
    add({2, 7, 9, 19}, window, kPlain);
    add({2, 7, 9, 8}, window);
    add_convolution(list, {1, 7, 9, 11}, 22, window, 11, kResidualRelu);
  }
  for (const OtherRank& other : other_ranks()) {
    add(other.input, other.window);
  }
  add_convolution(list, {1, 9, 9, 3}, 24, square(3, 2, 1), 3);
  for (const int64_t members : {2, 4, 8, 16}) {
    for (const Window& window : {square(3, 1, 1), square(3, 2, 1), square(2)}) {
      add_convolution(list, {1, 3, 10, 3 * members}, 3 * members, window, 3, kResidualRelu).method =
          members <= 4 ? "narrow_groups" : "";
    }
  }
  add({1, 3, 29, 9}, square(3, 1, 4, 4), kResidualRelu);
  poison_one_element(add({1, 7, 13, 19}, square(3, 1, 1), kResidualRelu));
  add({1, 29, 31, 40}, square(3, 1, 1), kResidualRelu);
  add({2, 29, 31, 24}, square(5, 2, 2));
  add_convolution(list, {1, 3, 29, 9}, 45, square(3, 1, 4, 4), 9, kResidualRelu);
  for (const int64_t kernel : {6, 9, 13}) {
    add({1, 3, 23, 19}, square(kernel, 1, kernel / 2), kResidualRelu);
    add({1, 3, 31, 19}, square(kernel, 2, kernel / 2));
  }
  add({1, 7, 7, 323}, square(7, 1, 3));
  // Lines that are cut into pieces, and a scale and bias for each channel, whose lines are joined.
  for (const Window& window : {square(3, 1, 1), square(3, 2, 1), square(3, 1, 2, 2), square(1)}) {
    add({2, 2, 263, 5}, window, kResidualRelu);
  }
  add({1, 5, 7, 1100}, square(1), {{{.operation = UnaryOperation::HardSwish}}});
}

void add_transpose_convolution_cases(CaseList& list) {
  const auto add = [&](const Shape& input, int64_t outputs, const Window& window, int64_t groups = 1,
                       const EpilogueCase& variant = {}) {
    add_convolution<TransposeConvolutionDescriptor>(list, input, outputs, window, groups, variant);
  };
  for (const int64_t channels : kRowLengths) {
    add({1, 3, 5, 7}, channels, square(2, 2));
    add({1, 3, 4, channels}, 5, square(4, 2, 1), 1, kResidualRelu);
  }
  for (const EpilogueCase& variant : all_epilogues()) {
    add({2, 3, 4, 5}, 19, square(3, 2, 1), 1, variant);
  }
  std::vector<Window> windows = odd_windows();
  windows.push_back(Window(2, {3, 2, 1, 1, 0}));
  windows.push_back({{2, 2, 1, 0, -1}, {3, 3, 2, -2, -3}});
  for (const Window& window : windows) {
    add({2, 7, 9, 5}, 9, window);
    add({1, 7, 9, 16}, 16, window, 2);
    add({1, 7, 9, 6}, 4, window, 2, kResidualRelu);
    add({1, 7, 9, 17}, 17, window, 17, kPlain);
  }
  for (const OtherRank& other : other_ranks()) {
    add(other.input, 5, other.window);
  }
  add({1, 13, 11, 24}, 40, square(4, 2, 1), 1, kResidualRelu);
  add({1, 32, 32, 16}, 1, square(2, 2));
  for (const Window& window : windows) {
    add({2, 7, 9, 12}, 2, window, 1, kResidualRelu);
  }
  for (const EpilogueCase& variant : all_epilogues()) {
    add({1, 5, 7, 9}, 1, square(2, 2), 1, variant);
    add_convolution<ConvolutionDescriptor>(list, {1, 5, 7, 9}, 2, square(3, 1, 1), 1, variant);
  }
  add({1, 150, 33}, 1, {{256, 64, 1, 100, 3}});  // An inverse STFT, whose one line is several tasks.
  add({1, 2, 3, 300}, 7, square(3, 2, 1));
  add({1, 9, 11, 390}, 390, square(4, 2, 1), 390, kResidualRelu);
}

void add_col2im_cases(CaseList& list) {
  const auto add = [&](const Shape& image, const Window& window) {
    const Col2ImDescriptor fold{.window = window, .image = image};
    int64_t taps = 1;
    for (const WindowAxis& axis : window) {
      taps *= axis.kernel;
    }
    list.add("", fold, {list.random({3, taps, element_count(window_places(fold))})}, {1e-5, 1e-5});
  };
  for (const Window& window : odd_windows()) {
    add({7, 19}, window);
  }
  add({70}, {{5, 1, 2, 9, 0}});
  add({4, 5, 6}, {{2, 2, 1, 1, 0}, {3, 1, 1, 1, 1}, {2, 3, 2, 0, 4}});
}

void add_matmul_cases(CaseList& list) {
  for (const bool transpose_b : {false, true}) {
    const MatMulDescriptor product{.transpose_b = transpose_b};
    const std::string label = transpose_b ? "b transposed" : "b as it is";
    const auto add = [&](const Shape& a, Shape b, const EpilogueCase& variant) {
      if (transpose_b) {
        std::swap(b[b.size() - 2], b.back());
      }
      const Tensor x = list.random(a);
      add_layer(list, label, product, x, random_weights(list, b, a.back()), variant);
    };
    for (int64_t side = 1; side <= 4; ++side) {
      for (int64_t columns = 1; columns <= 4; ++columns) {
        add({259 + side, side}, {side, columns}, kPlain);
      }
      add({5, side, 3}, {5, 3, side}, kPlain);
      add({2, side, 37}, {2, 37, 150}, kResidualRelu);
    }
    int64_t rows = 0;
    for (const int64_t length : kRowLengths) {
      add({++rows, 11}, {11, length}, kResidualRelu);
      add({1, length}, {length, 70}, {});
      add({2, 1, 1, 5}, {1, 2, 5, length}, kPlain);
      add({2, length, 7}, {2, 7, 1}, kPlain);
    }
    for (const EpilogueCase& variant : all_epilogues()) {
      add({2, 7, 5}, {2, 5, 19}, variant);
      add({1, 5}, {5, 275}, variant);
    }
    // Whole panels, and then one vector, in tiles of every height.
    for (int64_t height = 2; height < 16; ++height) {
      add({height, 6}, {6, 72 + height % 2 * 8}, kResidualRelu);
    }
    add({2, 3, 5, 9}, {9, 17}, kResidualRelu);
    add({2, 3, 5, 9}, {2, 3, 9, 17}, kPlain);
    add({2, 1, 5, 9}, {1, 3, 9, 17}, kResidualRelu);
    add({1, 3, 1, 9}, {2, 3, 9, 1}, {});
    add({3, 5, 9}, {1, 9, 17}, {});
    add({7, 0}, {0, 19}, kResidualRelu);
    add({2, 7, 0}, {2, 0, 3}, kPlain);
    add({131, 96}, {96, 203}, kResidualRelu);
    add({1, 513}, {513, 601}, {});
    add({7, 2051}, {2051, 67}, kResidualRelu);
    add({6, 50, 33}, {6, 33, 50}, kPlain);
    for (const DataType type : {DataType::Int32, DataType::Int64, DataType::Float64}) {
      list.add(label, product, {list.random_of(type, {2, 3, 5}), list.random_of(type, {5, 5})}, kSum).required = false;
      const double bound = type == DataType::Float64 ? 1 : 2e9;
      for (const auto& [a, b] :
           {std::pair<Shape, Shape>{{2, 1, 7, 131}, {1, 3, 131, 37}}, {{259, 3}, {3, 33}}, {{2, 0}, {0, 3}}}) {
        Shape right = b;
        if (transpose_b) {
          std::swap(right[right.size() - 2], right.back());
        }
        list.add(label, product, {list.random(a, -bound, bound, type), list.random(right, -bound, bound, type)},
                 {.absolute = 1e-12})
            .required = false;
      }
    }
  }
}

void add_pooling_cases(CaseList& list) {
  using enum PoolingOperation;
  const auto add = [&](const Tensor& x, const Window& window, bool ceil_mode = false) {
    const std::string label = text("{}, ceil mode {}", describe(window), ceil_mode);
    list.add("max " + label, PoolingDescriptor{{}, Max, window, ceil_mode}, {x});
    list.add("average " + label, PoolingDescriptor{{}, Average, window, ceil_mode, false}, {x}, kSum);
    list.add("padded average " + label, PoolingDescriptor{{}, Average, window, ceil_mode, true}, {x}, kSum);
  };
  for (const int64_t channels : kRowLengths) {
    add(list.random({1, 5, 7, channels}), square(3, 2, 1));
  }
  for (const Window& window : odd_windows()) {
    add(list.random({2, 7, 9, 19}, -2, -1), window);
    add(list.random({1, 8, 10, 5}), window, true);
  }
  for (const OtherRank& other : other_ranks()) {
    add(list.random(other.input), other.window, true);
  }
  add(list.random({1, 2, 2, 3}), square(3, 2), true);
  add(list.random({1, 0, 2, 3}), square(2, 1, 1));
  add(floats({1, 6, 6, 19}, {1, kNan, 2, 3, -kInfinity, 4, 5, kInfinity, 6, 7, 8}), square(2, 2));
  add(floats({1, 4, 4, 5}, {-kInfinity}), square(3, 1, 1));
  add(list.random({1, 57, 55, 67}), square(3, 2, 1));
  add(list.random({2, 7, 7, 1031}), square(7));

  // Few channels or wide windows, which are pooled in two passes, and lines that are cut into pieces for that.
  for (const int64_t channels : {1, 3, 32}) {
    for (const Window& window :
         {square(9, 1, 4), square(2, 2), square(5, 3, 1), square(11, 11), Window(2, {3, 1, 4, 5, 2})}) {
      add(list.random({2, 12, 23, channels}), window, channels == 3);
    }
  }
  add(list.random({1, 3, 1500, 3}), square(3, 2, 1));
  add(list.random({2, 4200, 1}), {{25, 1, 1, 12, 12}});
  for (const DataType type : {DataType::Int8, DataType::UInt8, DataType::Int16}) {
    for (const Window& window : {square(5, 1, 2), square(3, 2, 1)}) {
      list.add("max", PoolingDescriptor{{}, Max, window},
               {list.random({1, 6, 70, 3}, -128, -90).cast(DataType::Int32).cast(type)})
          .required = false;
    }
  }

  for (const DataType type : {DataType::Int8, DataType::UInt8, DataType::Int32}) {
    list.add("max", PoolingDescriptor{{}, Max, square(2, 2, 2)}, {list.random({1, 5, 6, 19}, -100, 100, type)})
        .required = false;
  }
  list.add("argmax", PoolingDescriptor{{}, ArgMax, square(3, 2, 1)}, {list.random({2, 5, 6, 3})}).required = false;
}

void add_sampling_cases(CaseList& list) {
  using enum Interpolation;
  const auto add = [&](const Tensor& x, const std::vector<float>& scales, const ResizeDescriptor& resize) {
    const std::string label =
        text("by {}, interpolation {}, coordinates {}", join(scales, [](float scale) { return text("{}", scale); }),
             label_of(resize.interpolation), label_of(resize.coordinates));
    list.add(label, resize_by(x.shape(), scales, resize), {x}, resize.interpolation == Nearest ? Tolerance{} : kSum);
  };
  for (const Interpolation interpolation : {Nearest, Linear, Cubic}) {
    for (const CoordinateMode mode : enumerators(CoordinateMode::HalfPixel, CoordinateMode::TfCropAndResize)) {
      const ResizeDescriptor resize{.interpolation = interpolation, .coordinates = mode, .extrapolation_value = 7};
      add(list.random({2, 5, 7, 19}), {1, 2, 2.5F, 1}, resize);
      add(list.random({1, 9, 11, 3}), {1, 1.0F / 3, 0.6F, 1}, resize);
      add(list.random({1, 3, 5, 7}), {1, 1, 0.2F, 3}, resize);
    }
    const ResizeDescriptor resize{.interpolation = interpolation};
    for (const int64_t channels : kRowLengths) {
      add(list.random({1, 2, 3, channels}), {1, 2, 2, 1}, resize);
    }
    add(list.random({11}), {1.7F}, resize);
    add(list.random({2, 3, 5}), {1, 1, 1}, resize);
    add(list.random({2, 3, 5}), {1.5F, 2, 1}, resize);
    add(list.random({1, 4, 5, 6}), {1, 1.1F, 1, 1}, resize);
    add(list.random({1, 3, 4, 5, 6}), {1, 2, 0.5F, 1.5F, 1}, resize);
    add(list.random({1, 29, 31, 35}), {1, 2, 2, 1}, resize);
    add(list.random({1, 21, 17, 19}), {1, 1, 4, 4}, resize);
    for (const bool exclude_outside : {false, true}) {
      add(list.random({1, 13, 17, 5}), {1, 0.3F, 1.5F, 1},
          {.interpolation = interpolation,
           .antialias = true,
           .exclude_outside = exclude_outside,
           .cubic_coefficient = -0.5F});
    }
    for (const GridPadding padding : enumerators(GridPadding::Zeros, GridPadding::Reflection)) {
      list.add(label_of(padding), GridSampleDescriptor{{}, interpolation, padding},
               {list.random({2, 4, 5, 7}), list.random({2, 3, 6, 2}, -2, 2)}, kSum)
          .required = false;
      list.add(label_of(padding), GridSampleDescriptor{{}, interpolation, padding, true},
               {list.random({1, 3, 4, 5, 19}), list.random({1, 2, 30, 9, 3}, -1.2, 1.2)}, kSum)
          .required = false;
      list.add(label_of(padding), GridSampleDescriptor{{}, interpolation, padding},
               {list.random({2, 4, 1}), floats({2, 5, 1}, {kNan, 0.3, -kInfinity, 1e30, 1})}, kSum)
          .required = false;
    }
  }
  for (const NearestRounding rounding : enumerators(NearestRounding::HalfDown, NearestRounding::Ceil)) {
    for (const DataType type : kMovedTypes) {
      const ResizeDescriptor resize{.coordinates = CoordinateMode::Asymmetric, .rounding = rounding};
      add(list.random_of(type, {1, 4, 5, 7}), {1, 2, 0.8F, 1}, resize);
      add(list.random_of(type, {1, 2, 4, 5}), {1, 1, 0.8F, 2}, resize);
    }
  }

  for (const bool variant : {false, true}) {
    list.add("", RoiAlignDescriptor{.height = 2, .width = 3, .half_pixel = variant, .take_max = variant},
             {list.random({2, 7, 9, 5}), list.random({6, 4}, -3, 12), int64s({6}, {1, 0})}, kSum)
        .required = false;
    for (const int64_t samples : {0, 1, 2, 5}) {
      list.add(text("{} samples", samples), RoiAlignDescriptor{{}, 3, 2, samples, 0.5F, variant},
               {list.random({2, 17, 19, 21}), list.random({9, 4}, -9, 45), int64s({9}, {1, 0})}, kSum)
          .required = false;
    }
    list.add("", NonMaxSuppressionDescriptor{.max_per_class = 9, .centre_boxes = variant},
             {list.random({2, 30, 4}, 0, 1), list.random({2, 3, 30}), floats({}, {0.2}), floats({}, {0.3})});
  }
}

}  // namespace tercel::operator_tests
