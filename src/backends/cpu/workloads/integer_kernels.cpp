#include "backends/cpu/workloads/integer_kernels.h"

#include <algorithm>
#include <array>
#include <functional>
#include <limits>
#include <numeric>

#include "core/element_types.h"
#include "graph/definitions/requantize.h"

namespace tercel::cpu {
namespace {

/// Requantizes int64 sums into an output of type `T`.
template <typename T>
class SumWriter {
 public:
  SumWriter(Rows<void> output, const Rescale& rescale)
      : output_{static_cast<T*>(output.data), output.stride},
        requantize_(rescale.multiplier, kDataTypeOf<T>),
        arithmetic_{.output_zero_point = rescale.range.zero_point,
                    .output_min = rescale.range.min,
                    .output_max = rescale.range.max} {}

  void write(int64_t row, int64_t column, int64_t sum) const {
    output_.data[row * output_.stride + column] = static_cast<T>(requantize_(sum, arithmetic_));
  }

  /// Writes `sum(row, column)` to each element.
  template <typename Sum>
  void fill(int64_t rows, int64_t columns, const Sum& sum) const {
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t column = 0; column < columns; ++column) {
        write(row, column, sum(row, column));
      }
    }
  }

 private:
  Rows<T> output_;
  Requantizer requantize_;
  IntegerArithmetic arithmetic_;
};

template <typename T>
int64_t centred(const void* values, int64_t index, int32_t zero_point) {
  return int64_t{static_cast<const T*>(values)[index]} - zero_point;
}

template <typename T>
void multiply(const IntegerBinaryArgs& args) {
  const auto read = [](const IntegerOperand& operand, int64_t row, int64_t column) {
    return centred<T>(operand.values.data, row * operand.values.stride + column, operand.zero_point);
  };
  SumWriter<T>(args.output, args.rescale).fill(args.rows, args.columns, [&](int64_t row, int64_t column) {
    return read(args.a, row, column) * read(args.b, row, args.repeats_b ? 0 : column);
  });
}

constexpr int64_t kSummedChannels = 16;

/// For at least that many channels. The last of them overlap those before, in place of a remainder.
template <typename T>
void sum_channels(const Boxes& boxes, int32_t zero_point, const Rescale& rescale) {
  constexpr int64_t kMostInt32Terms = 1 << 15;
  const int64_t terms = boxes.extents[0] * boxes.extents[1] * boxes.extents[2];
  const SumWriter<T> writer(boxes.output, rescale);
  for (int64_t row = 0; row < boxes.rows; ++row) {
    for (int64_t next = 0; next < boxes.channels; next += kSummedChannels) {
      const int64_t first = std::min(next, boxes.channels - kSummedChannels);
      std::array<int64_t, kSummedChannels> totals;
      totals.fill(-terms * zero_point);
      for (int64_t line = 0; line < boxes.extents[0] * boxes.extents[1]; ++line) {
        const T* pixel = static_cast<const T*>(boxes.input.data) + row * boxes.input.stride + first +
                         line / boxes.extents[1] * boxes.strides[0] + line % boxes.extents[1] * boxes.strides[1];
        for (int64_t x = 0; x < boxes.extents[2];) {
          std::array<int32_t, kSummedChannels> sums{};
          for (const int64_t end = std::min(x + kMostInt32Terms, boxes.extents[2]); x < end; ++x) {
            std::transform(sums.begin(), sums.end(), pixel + x * boxes.strides[2], sums.begin(), std::plus());
          }
          std::ranges::transform(totals, sums, totals.begin(), std::plus());
        }
      }
      for (int64_t channel = 0; channel < kSummedChannels; ++channel) {
        writer.write(row, first + channel, totals[channel]);
      }
    }
  }
}

template <typename T>
void sum(const Boxes& boxes, int32_t zero_point, const Rescale& rescale) {
  if (boxes.channels >= kSummedChannels) {
    return sum_channels<T>(boxes, zero_point, rescale);
  }
  SumWriter<T>(boxes.output, rescale).fill(boxes.rows, boxes.channels, [&](int64_t row, int64_t channel) {
    int64_t total = 0;
    for (int64_t z = 0; z < boxes.extents[0]; ++z) {
      for (int64_t y = 0; y < boxes.extents[1]; ++y) {
        const int64_t line = row * boxes.input.stride + z * boxes.strides[0] + y * boxes.strides[1] + channel;
        int64_t x = 0;
        for (constexpr int kRun = 16; boxes.strides[2] == 1 && x + kRun <= boxes.extents[2]; x += kRun) {
          // The compiler vectorises a sum of a known length.
          const T* run = static_cast<const T*>(boxes.input.data) + line + x;
          total += std::accumulate(run, run + kRun, -kRun * zero_point);
        }
        for (; x < boxes.extents[2]; ++x) {
          total += centred<T>(boxes.input.data, line + x * boxes.strides[2], zero_point);
        }
      }
    }
    return total;
  });
}

template <typename T>
void blend_lines(const LineBlendArgs& args) {
  for (int64_t index = 0; index < args.count; ++index) {
    static_cast<int64_t*>(args.sums)[index] = centred<T>(args.lines[0], index, args.zero_point) * args.weights[0] +
                                              centred<T>(args.lines[1], index, args.zero_point) * args.weights[1];
  }
}

template <typename T>
void blend_pixels(const PixelBlendArgs& args) {
  const auto term = [&](int64_t tap, int64_t column) {
    return static_cast<const int64_t*>(args.sums)[args.offsets[tap] + column] * static_cast<int64_t>(args.weights[tap]);
  };
  SumWriter<T>(args.output, args.rescale).fill(args.rows, args.columns, [&](int64_t row, int64_t column) {
    return term(2 * row, column) + term(2 * row + 1, column);
  });
}

/// Fills in the kernels that need int64 sums.
template <typename T>
QuantizedKernels with_int64_loops(QuantizedKernels kernels, int64_t most_terms) {
  if constexpr (sizeof(T) > 1) {
    kernels.multiply = multiply<T>;
    kernels.blend_lines = blend_lines<T>;
    kernels.blend_pixels = blend_pixels<T>;
  }
  if (sizeof(T) > 1 || most_terms > std::numeric_limits<int32_t>::max() / std::numeric_limits<uint8_t>::max()) {
    kernels.sum = sum<T>;
  }
  return kernels;
}

}  // namespace

QuantizedKernels integer_kernels(const Kernels& kernels, DataType type, int64_t most_terms) {
  const QuantizedKernelTable& table = kernels.quantized;
  switch (type) {
    case DataType::Int8:
      return with_int64_loops<int8_t>(table.int8, most_terms);
    case DataType::UInt8:
      return with_int64_loops<uint8_t>(table.uint8, most_terms);
    case DataType::Int16:
      return with_int64_loops<int16_t>(table.int16, most_terms);
    default:
      return with_int64_loops<uint16_t>(table.uint16, most_terms);
  }
}

}  // namespace tercel::cpu
