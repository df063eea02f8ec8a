// The product of bytes in matrix registers.

#include "backends/cpu/kernels/products/amx_tiles.h"
#include "backends/cpu/kernels/products/integer_gemm.h"

namespace tercel::cpu::TERCEL_SET {
namespace {

struct MatrixProduct : words::OfQuads {
  template <int Sums, int A, int B>
  static void multiply(Matrices& registers) {
    registers.multiply_bytes<Sums, A, B>();
  }
};

template <int Vectors>
[[gnu::flatten, gnu::noinline]] void multiply_panel(Matrices& registers, const IntegerGemmArgs& args,
                                                    const words::Pass& __restrict pass) {
  matrices::Strip<MatrixProduct, Vectors> strip(registers, args.rows, pass.ahead);
  for (int64_t first = 0; first < args.rows; first += matrices::kStripRows) {
    const int64_t rows = smaller(args.rows - first, matrices::kStripRows);
    strip.multiply(rows, pass.depth, {row_of(pass.input, first), pass.input.stride}, pass.weights);
    for (int64_t row = 0; row < rows; ++row) {
      Ints sums[1][Vectors];
      words::start_tile<MatrixProduct>(sums, pass, first + row);
      for_each_sum(sums, [&](Ints& sum, int, int vector) {
        sum = wrapping_add(sum, load_ints(strip.sums() + (row * Vectors + vector) * kLanes));
      });
      words::end_tile(sums, pass, first + row);
    }
  }
}

void multiply_bytes(const IntegerGemmArgs& args) {
  Matrices registers;
  words::for_each_panel<MatrixProduct>(
      args, [&]<int Vectors>(const words::Pass& pass) { multiply_panel<Vectors>(registers, args, pass); });
}

constexpr WordProduct kBytes{.gemm = multiply_bytes, .values_in_step = 4, .in_matrices = true};

}  // namespace

constinit const MatrixKernels kMatrices{kBytes, kBfloat16};

}  // namespace tercel::cpu::TERCEL_SET
