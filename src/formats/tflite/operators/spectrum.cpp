// A complex64 tensor is held as int64 with the same bits, so that the operators that only move elements can take it.

#include <limits>

#include "core/errors.h"
#include "formats/tflite/operators.h"
#include "graph/axes.h"

namespace tercel::tflite {
namespace {

/// x [..., height, width], cropped or padded to the given lengths -> the half of its spectrum that does not repeat.
Value import_rfft_2d(Builder& b, const TfliteNode& node) {
  const Value& x = node.input(0);
  const Shape lengths(resolve_exactly(b, node.input(1), 2));
  if (x.rank() < 2 || x.type() != DataType::Float32 || lengths[0] < 1 || lengths[1] < 1) {
    invalid("the input is {} and the lengths are {}, but a matrix of floats and positive lengths are needed",
            to_string(x.info()), to_string(lengths));
  }
  const Value planes = b.reshape(x, {extent_product(x.shape(), 0, x.rank() - 2), x.extent(-2), x.extent(-1), 1});
  const PadDescriptor to_complex{.before = {0, 0, 0, 0},
                                 .after = {0, lengths[0] - x.extent(-2), lengths[1] - x.extent(-1), 1}};
  Value spectrum = b.slice(b.apply(FftDescriptor{.axis = 2}, {b.pad(planes, to_complex)}), 2, 0, lengths[1] / 2 + 1);
  if (lengths[0] > 1) {
    spectrum = b.apply(FftDescriptor{.axis = 1}, {spectrum});
  }
  Shape shape = x.shape();
  shape[x.rank() - 2] = spectrum.extent(1);
  shape[x.rank() - 1] = spectrum.extent(2);
  return b.apply(BitCastDescriptor{.type = DataType::Int64, .shape = shape}, {spectrum});
}

/// The real part, and the imaginary.
std::vector<Value> complex_parts(Builder& b, const TfliteNode& node) {
  const Value& x = node.input(0);
  if (node.input_tensor(0).table->type() != schema::TensorType::COMPLEX64) {
    invalid("the input is {}, but must be complex64", to_string(x.info()));
  }
  const Value pairs = b.apply(BitCastDescriptor{.type = DataType::Float32, .shape = {x.elements(), 2}}, {x});
  return {b.reshape(b.slice(pairs, 1, 0, 1), x.shape()), b.reshape(b.slice(pairs, 1, 1, 1), x.shape())};
}

template <size_t Part>
Value import_complex_part(Builder& b, const TfliteNode& node) {
  return complex_parts(b, node)[Part];
}

Value import_complex_abs(Builder& b, const TfliteNode& node) {
  const std::vector<Value> parts = complex_parts(b, node);
  const Value real = b.abs(parts[0]);
  const Value imaginary = b.abs(parts[1]);
  // The parts' own squares would overflow from 2e19.
  using Limits = std::numeric_limits<float>;
  const Value larger = b.max(real, imaginary);
  const Value ratio = b.div(b.min(real, imaginary), b.clamp(larger, Limits::min(), Limits::max()));
  return b.mul(larger, b.sqrt(b.add(b.mul(ratio, ratio), b.scalar_like(ratio, 1))));
}

constexpr OperatorImporter kSpectrumImporters[] = {
    {Code::RFFT2D, import_rfft_2d, reads(2), Scales::Ignored},
    {Code::REAL, import_complex_part<0>, reads(1), Scales::Ignored},
    {Code::IMAG, import_complex_part<1>, reads(1), Scales::Ignored},
    {Code::COMPLEX_ABS, import_complex_abs, reads(1), Scales::Ignored},
};

}  // namespace

Family spectrum_operators() {
  return kSpectrumImporters;
}

}  // namespace tercel::tflite
