// The quantized elementwise kernels (Quantize, Dequantize, Add, Mul, table lookup) and softmax.

#include "backends/cpu/kernels/quantized/quantized_kernels.h"

#include "backends/cpu/kernels/quantized/bilinear_resize.h"
#include "backends/cpu/kernels/quantized/box_reductions.h"

namespace tercel::cpu::TERCEL_SET {
namespace {

using namespace quantized;

/// Calls `convert(row, parameters)`, where `parameters(column, lanes)` gives scales and zero points.
template <typename Convert>
void for_each_converted_row(const ConversionArgs& args, Convert convert) {
  struct Parameters {
    Vec scale;
    Ints zero_point;
  };
  for (int64_t row = 0; row < args.rows; ++row) {
    const float* scales = row_of(args.scales, row);
    const int32_t* zero_points = row_of(args.zero_points, row);
    if (args.per_column) {
      convert(row, [=](int64_t at, auto lanes) {
        return Parameters{load(scales + at, lanes), load_ints(zero_points + at, lanes)};
      });
    } else {
      convert(row, [same = Parameters{splat(*scales), Ints{} + *zero_points}](int64_t, auto) { return same; });
    }
  }
}

template <typename T>
[[gnu::flatten]] void quantize(const ConversionArgs& args) {
  for_each_converted_row(args, [&](int64_t row, auto parameters) {
    const auto* input = input_row<float>(args.input, row);
    fill_row(output_row<T>(args.output, row), args.columns, [=](int64_t at, auto lanes) {
      const auto [scale, zero_point] = parameters(at, lanes);
      const Vec steps = load(input + at, lanes) / scale;
      const Vec number = steps == steps ? steps : Vec{};  // NOLINT(misc-redundant-expression): false for NaN.
      return round_to_ints(min(max(number, to_floats(kLowest<T> - zero_point)), to_floats(kHighest<T> - zero_point))) +
             zero_point;
    });
  });
}

template <typename T>
[[gnu::flatten]] void dequantize(const ConversionArgs& args) {
  for_each_converted_row(args, [&](int64_t row, auto parameters) {
    const T* input = input_row<T>(args.input, row);
    auto* output = output_row<float>(args.output, row);
    for_each_vector(args.columns, [=](int64_t at, auto lanes) {
      const auto [scale, zero_point] = parameters(at, lanes);
      store(output + at, to_floats(load_ints(input + at, lanes) - zero_point) * scale, lanes);
    });
  });
}

/// `combine` takes the operands minus their zero points, and returns the result in units of the output's scale.
template <typename T, typename Combine>
void combine_rows(const IntegerBinaryArgs& args, Combine combine) {
  const OutputRounder round(args.rescale.range);
  const Ints a_zero = Ints{} + args.a.zero_point;
  const Ints b_zero = Ints{} + args.b.zero_point;
  for (int64_t row = 0; row < args.rows; ++row) {
    const T* a = input_row<T>(args.a.values, row);
    const T* b = input_row<T>(args.b.values, row);
    const auto fill = [&](auto read_b) {
      fill_rounded_row(output_row<T>(args.output, row), args.columns, round, [=](int64_t at, auto lanes) {
        return combine(load_ints(a + at, lanes) - a_zero, read_b(at, lanes) - b_zero);
      });
    };
    if (args.repeats_b) {
      fill([value = Ints{} + int32_t{*b}](int64_t, auto) { return value; });
    } else {
      fill([=](int64_t at, auto lanes) { return load_ints(b + at, lanes); });
    }
  }
}

template <typename T>
[[gnu::flatten]] void add(const IntegerBinaryArgs& args) {
  const Vec a_multiplier = splat(args.a.multiplier);
  const Vec b_multiplier = splat(args.b.multiplier);
  combine_rows<T>(args, [=](Ints a, Ints b) { return to_floats(a) * a_multiplier + to_floats(b) * b_multiplier; });
}

template <typename T>
[[gnu::flatten]] void multiply(const IntegerBinaryArgs& args) {
  const Vec multiplier = splat(args.rescale.narrow_multiplier);
  combine_rows<T>(args, [=](Ints a, Ints b) { return to_floats(a * b) * multiplier; });
}

template <typename T>
int64_t largest_of(const T* values, int64_t count, int64_t stride) {
  const auto larger_lanes = [](Ints a, Ints b) { return a > b ? a : b; };
  Ints peaks = Ints{} + kLowest<T>;
  int64_t at = 0;
  for (; stride == 1 && at + kLanes <= count; at += kLanes) {
    peaks = larger_lanes(peaks, load_ints(values + at));
  }
  int64_t peak = across_lanes(peaks, larger_lanes)[0];
  for (; at < count; ++at) {
    peak = larger(peak, values[at * stride]);
  }
  return peak;
}

template <typename T>
void softmax_of_line(const IntegerSoftmaxArgs& args, const T* input, T* output) {
  const int64_t count = args.count;
  const int64_t stride = args.stride;
  const int64_t peak = largest_of(input, count, stride);
  const auto numerator = [=, table = args.table](int64_t at) { return table[peak - input[at * stride]]; };

  // The exponentials of a short line are kept from the summing pass, and so are looked up only once.
  constexpr int64_t kKept = 1024;
  int32_t kept[kKept];
  int64_t sum = 0;
#pragma GCC unroll 4
  for (int64_t at = 0; at < count; ++at) {
    sum += kept[at & (kKept - 1)] = numerator(at);
  }

  const float multiplier = args.multiplier / static_cast<float>(sum);
  const OutputRounder round(args.range);
  if (stride == 1 && count <= kKept) {
    fill_rounded_row(output, count, round,
                     [&](int64_t at, auto lanes) { return to_floats(load_ints(kept + at, lanes)) * multiplier; });
  } else {
    fill_from_scalars(output, stride, count, numerator, [=](Ints x) { return round(to_floats(x) * multiplier); });
  }
}

constexpr int64_t kLongestShortLine = 8;

/// Lines that would not fill a vector, such as two classes, are scaled one by one, and rounded together.
template <typename T>
void softmax_of_short_lines(const IntegerSoftmaxArgs& args, const T* input, T* output) {
  constexpr int64_t kLines = 64;
  float shares[kLines * kLongestShortLine];
  const int64_t count = args.count;
  const OutputRounder round(args.range);
  for (int64_t first = 0; first < args.lines; first += kLines) {
    const int64_t size = smaller(args.lines - first, kLines) * count;
    for (int64_t start = 0; start < size; start += count, input += count) {
      int64_t peak = kLowest<T>;
      for (int64_t at = 0; at < count; ++at) {
        peak = larger(peak, input[at]);
      }
      int64_t sum = 0;
      for (int64_t at = 0; at < count; ++at) {
        sum += args.table[peak - input[at]];
      }
      const float multiplier = args.multiplier / static_cast<float>(sum);
      for (int64_t at = 0; at < count; ++at) {
        shares[start + at] = static_cast<float>(args.table[peak - input[at]]) * multiplier;
      }
    }
    fill_rounded_row(output + first * count, size, round,
                     [&](int64_t at, auto lanes) { return load(shares + at, lanes); });
  }
}

template <typename T>
[[gnu::flatten]] void softmax(const IntegerSoftmaxArgs& args) {
  const auto* input = static_cast<const T*>(args.input);
  auto* output = static_cast<T*>(args.output);
  if (args.stride == 1 && args.count <= kLongestShortLine) {
    return softmax_of_short_lines(args, input, output);
  }
  const int64_t step = args.stride == 1 ? args.count : 1;
  for (int64_t line = 0; line < args.lines; ++line) {
    softmax_of_line(args, input + line * step, output + line * step);
  }
}

/// output[i] = table[input[i]], which is how any unary function of an 8-bit tensor is computed. It is a template so
/// that a layer without `shuffle_bytes` need not declare it.
template <typename Vector>
[[gnu::flatten]] void look_up_bytes(int64_t count, const uint8_t* input, const uint8_t* table, uint8_t* output) {
  int64_t at = 0;
#ifdef TERCEL_HAS_BYTE_TABLES
  for (; at + int64_t{sizeof(Vector)} <= count; at += sizeof(Vector)) {
    Vector x;
    __builtin_memcpy(&x, input + at, sizeof(x));
    x = look_up_each_byte(table, x);
    __builtin_memcpy(output + at, &x, sizeof(x));
  }
#else
  if constexpr (kShuffledBytes > 0) {
    using Bytes = int8_t __attribute__((vector_size(sizeof(Ints))));
    constexpr int8_t kPart = kShuffledBytes;
    constexpr int kHalf = 128;
    for (; at + int64_t{sizeof(Bytes)} <= count; at += sizeof(Bytes)) {
      Bytes x;
      __builtin_memcpy(&x, input + at, sizeof(x));
      // One shuffle (vpshufb, tbl) covers only kPart entries, and gives 0 for an index whose top bit is set, so the
      // results for all the parts are ORed. The low seven bits index both halves of the table, and the eighth chooses.
      Bytes place = x & int8_t{kHalf - 1};
      Vector low{};
      Vector high{};
#pragma GCC unroll 2
      for (int first = 0; first < kHalf; first += kPart, place -= kPart) {
        const auto picks = __builtin_bit_cast(Vector, place | (place >= kPart));
        low |= shuffle_bytes(table + first, picks);
        high |= shuffle_bytes(table + kHalf + first, picks);
      }
      x = x < 0 ? __builtin_bit_cast(Bytes, high) : __builtin_bit_cast(Bytes, low);
      __builtin_memcpy(output + at, &x, sizeof(x));
    }
  }
#endif
#pragma GCC unroll 8
  for (; at < count; ++at) {
    output[at] = table[input[at]];
  }
}

/// Floats of one sign are ordered as their bits are, with NaN last. So the greatest bits as a signed integer are the
/// most positive float, and as an unsigned one the most negative, and no test for NaN is needed.
[[gnu::flatten]] Extremes find_extremes(int64_t count, const float* values) {
  constexpr int kChains = 4;
  const auto greater = [](auto a, auto b) { return a > b ? a : b; };
  Ints positive{};
  Bits negative = to_bits(splat(-0.0F));
  const auto include = [&](Ints signed_bits, Bits bits) {
    positive = greater(positive, signed_bits);
    negative = greater(negative, bits);
  };
  int64_t done = 0;
  for (; done + kChains * kLanes <= count; done += kChains * kLanes) {
    const auto greatest = [&]<typename V>(V) {
      const auto read = [&](int vector) { return __builtin_bit_cast(V, load(values + done + vector * kLanes)); };
      return greater(greater(read(0), read(1)), greater(read(2), read(3)));
    };
    include(greatest(Ints{}), greatest(Bits{}));
  }
  for_each_vector(count - done, [&](int64_t at, auto lanes) {
    const Vec x = load(values + done + at, lanes);
    include(__builtin_bit_cast(Ints, x), to_bits(x));
  });
  return {from_bits(across_lanes(negative, greater))[0], __builtin_bit_cast(Vec, across_lanes(positive, greater))[0]};
}

template <typename T>
constexpr QuantizedKernels kShortKernels{quantize<T>, dequantize<T>, add<T>, max_of_boxes<T>, softmax<T>};

template <typename T>
constexpr QuantizedKernels kByteKernels{quantize<T>, dequantize<T>,   add<T>,         max_of_boxes<T>, softmax<T>,
                                        multiply<T>, sum_of_boxes<T>, blend_lines<T>, blend_pixels};

}  // namespace

constinit const QuantizedKernelTable kQuantizedKernels{
    .int8 = kByteKernels<int8_t>,
    .uint8 = kByteKernels<uint8_t>,
    .int16 = kShortKernels<int16_t>,
    .uint16 = kShortKernels<uint16_t>,
    .look_up_bytes = look_up_bytes<Ints>,
    .transpose_bytes = transpose_bytes,
    .find_extremes = find_extremes,
};

}  // namespace tercel::cpu::TERCEL_SET
