// Fourier transforms, and the windows and filters that go with them.

#include <cmath>
#include <numbers>

#include "core/errors.h"
#include "formats/onnx/element_codes.h"
#include "formats/onnx/operators.h"
#include "graph/axes.h"

namespace tercel::onnx {
namespace {

int64_t positive_length(int64_t length, std::string_view role) {
  if (length < 1) {
    invalid("the {} is {}, but must be positive", role, length);
  }
  return length;
}

/// Truncates an axis, or pads its end with zeros.
Value with_length(Builder& b, const Value& x, size_t axis, int64_t length) {
  PadDescriptor pad{.before = Shape(x.rank(), 0), .after = Shape(x.rank(), 0)};
  pad.after[axis] = length - x.shape()[axis];
  return b.pad(x, pad);
}

Value as_complex(Builder& b, const Value& x) {
  if (x.extent(-1) != 1 && x.extent(-1) != 2) {
    invalid("the signal is {}, but its last axis must be 1 for real numbers or 2 for complex ones",
            to_string(x.shape()));
  }
  return with_length(b, x, x.rank() - 1, 2);
}

Value spectrum_of(Builder& b, const Value& x, size_t axis, bool one_sided) {
  const Value spectrum = b.apply(FftDescriptor{.axis = axis}, {as_complex(b, x)});
  return one_sided ? with_length(b, spectrum, axis, x.shape()[axis] / 2 + 1) : spectrum;
}

/// The real signal that has this first half of a spectrum. The second half is its mirror image, conjugated.
Value real_signal_of(Builder& b, const Value& x, size_t axis, int64_t length) {
  const auto along = static_cast<int64_t>(axis);
  const Value half = as_complex(b, with_length(b, x, axis, length / 2 + 1));
  const Value mirrored = b.slice(half, along, (length - 1) / 2, (length - 1) / 2, -1);
  const Value whole = b.concat({half, b.mul(mirrored, b.cast(b.integers(Shape{1, -1}), x.type()))}, along);
  return b.slice(b.apply(FftDescriptor{.axis = axis, .inverse = true}, {whole}), -1, 0, 1);
}

Value import_dft(Builder& b, const OnnxNode& node) {
  const Value x = node.input_of_rank_at_least(0, 2);
  const int64_t given_axis = node.has_input_in_place_of("axis", 2) ? b.resolve_integer(node.input(2))
                                                                   : node.integer("axis", node.opset() < 20 ? 1 : -2);
  const size_t axis = normalize_axis(given_axis, x.rank());
  const bool inverse = node.flag("inverse");
  const bool one_sided = node.flag("onesided");
  const int64_t implied = inverse && one_sided ? 2 * (x.shape()[axis] - 1) : x.shape()[axis];
  const int64_t length = positive_length(node.has_input(1) ? b.resolve_integer(node.input(1)) : implied, "length");
  if (!inverse) {
    return spectrum_of(b, with_length(b, x, axis, length), axis, one_sided);
  }
  return one_sided
             ? real_signal_of(b, x, axis, length)
             : b.apply(FftDescriptor{.axis = axis, .inverse = true}, {as_complex(b, with_length(b, x, axis, length))});
}

Value import_stft(Builder& b, const OnnxNode& node) {
  // PyTorch leaves out the last axis of a real signal.
  const Value x = node.stored_input(0).rank() == 2 ? b.unsqueeze(node.input(0), Shape{-1}) : node.input(0);
  const Value window = node.optional_input(2);
  const int64_t step = positive_length(b.resolve_integer(node.input(1)), "frame step");
  const int64_t implied = window ? window.elements() : x.extent(1);
  const int64_t length =
      positive_length(node.has_input(3) ? b.resolve_integer(node.input(3)) : implied, "frame length");
  if (x.rank() != 3 || length > x.extent(1)) {
    invalid("{} must be a batch of signals, each of at least one frame of {}", node.describe_input(0), length);
  }
  const Value starts = b.mul(b.iota((x.extent(1) - length) / step + 1), b.integers(Shape{step}));
  const Value frames = b.gather(x, b.add(b.unsqueeze(starts, Shape{1}), b.iota(length)), 1);
  return spectrum_of(b, window ? b.mul(frames, b.reshape(window, {length, 1})) : frames, 2,
                     node.flag("onesided", true));
}

Value real_positions(Builder& b, int64_t count) {
  return b.cast(b.iota(count), DataType::Float64);
}

Value in_output_datatype(Builder& b, const OnnxNode& node, const Value& x) {
  return b.cast(x, node.has("output_datatype") ? to_data_type(node.integer("output_datatype")) : DataType::Float32);
}

/// The sum of cosines of 0, 1, 2... periods, with these weights.
Value cosine_window(Builder& b, const OnnxNode& node, std::initializer_list<double> weights) {
  const int64_t size = b.resolve_integer(node.input(0));
  const Value positions = real_positions(b, size);
  const auto period = static_cast<double>(node.flag("periodic", true) ? size : size - 1);
  Value window = b.scalar_like(positions, 0);
  double frequency = 0;
  for (const double weight : weights) {
    const Value wave = b.unary(UnaryOperation::Cos, b.mul(positions, b.scalar_like(positions, frequency)));
    window = b.add(window, b.mul(wave, b.scalar_like(wave, weight)));
    frequency += 2 * std::numbers::pi / period;
  }
  return in_output_datatype(b, node, window);
}

Value import_hann_window(Builder& b, const OnnxNode& node) {
  return cosine_window(b, node, {0.5, -0.5});
}

Value import_hamming_window(Builder& b, const OnnxNode& node) {
  if (node.opset() < 29 && !node.has("alpha") && !node.has("beta")) {
    return cosine_window(b, node, {25.0 / 46, -21.0 / 46});
  }
  return cosine_window(b, node, {node.real("alpha", 0.54F), -node.real("beta", 0.46F)});
}

Value import_blackman_window(Builder& b, const OnnxNode& node) {
  return cosine_window(b, node, {0.42, -0.5, 0.08});
}

/// Triangles whose corners are whole bins, evenly spaced on the mel scale, which is log(1 + hertz / 700).
Value import_mel_weight_matrix(Builder& b, const OnnxNode& node) {
  constexpr double kBreakHertz = 700;
  const auto real = [&](double value) { return b.scalar(DataType::Float64, value); };
  const int64_t filters = b.iota(b.resolve_integer(node.input(0))).elements();
  const int64_t length = positive_length(b.resolve_integer(node.input(1)), "transform's length");
  const auto rate = static_cast<double>(positive_length(b.resolve_integer(node.input(2)), "sample rate"));
  const double low = std::log1p(b.resolve_float(node.input(3)) / kBreakHertz);
  const double high = std::log1p(b.resolve_float(node.input(4)) / kBreakHertz);

  const Value step = real((high - low) / static_cast<double>(filters + 2));
  const Value mels = b.add(b.mul(real_positions(b, filters + 2), step), real(low));
  const Value bins_per_break = real(kBreakHertz * (static_cast<double>(length) + 1) / rate);
  const Value corners = b.unary(UnaryOperation::Floor, b.mul(b.sub(b.exp(mels), real(1)), bins_per_break));
  const Value peak = b.slice(corners, 0, 1, filters);
  const Value bin = b.unsqueeze(real_positions(b, length / 2 + 1), Shape{1});
  const Value foot = b.select(b.compare(ComparisonOperation::Less, bin, peak), b.slice(corners, 0, 0, filters),
                              b.slice(corners, 0, 2, filters));
  const Value slope = b.sub(real(1), b.abs(b.div(b.sub(bin, peak), b.sub(foot, peak))));
  return in_output_datatype(b, node,
                            b.select(b.compare(ComparisonOperation::Equal, bin, peak), real(1), b.relu(slope)));
}

constexpr Operator kSignalOperators[] = {
    {"BlackmanWindow", import_blackman_window, {.attributes = "output_datatype:type periodic:flag"}},
    {"DFT", import_dft, {.inputs = 3, .attributes = "axis:int inverse:flag onesided:flag"}},
    {"HammingWindow",
     import_hamming_window,
     {.attributes = "alpha:float beta:float output_datatype:type periodic:flag"}},
    {"HannWindow", import_hann_window, {.attributes = "output_datatype:type periodic:flag"}},
    {"MelWeightMatrix", import_mel_weight_matrix, {.inputs = 5, .attributes = "output_datatype:type", .typed_like = 0}},
    {"STFT", import_stft, {.inputs = 4, .attributes = "onesided:flag"}},
};

}  // namespace

std::span<const Operator> signal_operators() {
  return kSignalOperators;
}

}  // namespace tercel::onnx
