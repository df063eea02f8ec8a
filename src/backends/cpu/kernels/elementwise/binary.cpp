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

struct RealAccess {
  static Vec repeat(Real value) { return splat(value); }
  static Vec read(const Real* from, auto lanes) { return load(from, lanes); }
  static void write(Real* to, Vec x, auto lanes) { store(to, x, lanes); }
};

}  // namespace

constinit const BinaryKernels<Real> kBinary{
    .add = binary<RealAccess, add>,
    .sub = binary<RealAccess, sub>,
    .mul = binary<RealAccess, mul>,
    .div = binary<RealAccess, div>,
    .max = binary<RealAccess, maximum>,
    .min = binary<RealAccess, minimum>,
    .prelu = binary<RealAccess, prelu>,
};

}  // namespace tercel::cpu::TERCEL_SET
