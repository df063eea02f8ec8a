// The table of a set that multiplies pairs of bfloat16. It ends its products with the kernels of TERCEL_FLOAT_SET.

#include "backends/cpu/kernels/entry_points.h"
#include "backends/cpu/kernels/integer_math.h"

namespace tercel::cpu::TERCEL_FLOAT_SET {
void finish(int64_t rows, int64_t columns, Rows<float> sums, const Ending<float>& ending);
}

namespace tercel::cpu::TERCEL_SET {
namespace {

void round_rows(int64_t rows, int64_t columns, Rows<const float> input, Rows<uint16_t> output) {
  for (int64_t row = 0; row < rows; ++row) {
    for_each_vector(columns, [&](int64_t column, auto lanes) {
      const Vec x = load(row_of(input, row) + column, lanes);
      const Bits bits = to_bits(x);
      const Bits rounded = x != x ? bits | 0x400000U : bits + 0x7fffU + (bits >> 16 & 1U);
      store_ints(row_of(output, row) + column, __builtin_bit_cast(Ints, rounded >> 16), lanes);
    });
  }
}

}  // namespace

void finish(int64_t rows, int64_t columns, Rows<float> sums, const Ending<float>& ending) {
  TERCEL_FLOAT_SET::finish(rows, columns, sums, ending);
}

constinit const Bfloat16Kernels kBfloat16{round_rows, gemm};

}  // namespace tercel::cpu::TERCEL_SET
