#include "backends/cpu/kernels/elementwise/binary_rows.h"
#include "backends/cpu/kernels/selections.h"

namespace tercel::cpu::TERCEL_SET {
namespace {

Vec add(Vec a, Vec b) {
  return a + b;
}

Vec sub(Vec a, Vec b) {
  return a - b;
}

Vec mul(Vec a, Vec b) {
  return a * b;
}

Vec div(Vec a, Vec b) {
  return a / b;
}

struct Reals {
  static Vec repeat(Real value) { return splat(value); }
  static Vec read(const Real* from, auto lanes) { return load(from, lanes); }
  static void write(Real* to, Vec x, auto lanes) { store(to, x, lanes); }
};

}  // namespace

constinit const BinaryKernels<Real> kBinary{
    .add = binary<Reals, add>,
    .sub = binary<Reals, sub>,
    .mul = binary<Reals, mul>,
    .div = binary<Reals, div>,
    .max = binary<Reals, maximum>,
    .min = binary<Reals, minimum>,
    .prelu = binary<Reals, prelu>,
};

}  // namespace tercel::cpu::TERCEL_SET
