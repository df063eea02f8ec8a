// The binary elementwise kernels of reals. Either operand may be one value that is broadcast along a row.

#include "backends/cpu/kernels/entry_points.h"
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

template <auto Function, Repeated Operand>
[[gnu::flatten]] void binary_rows(const BinaryArgs<Real>& args) {
  for (int64_t row = 0; row < args.rows; ++row) {
    const Real* a = row_of(args.a, row);
    const Real* b = row_of(args.b, row);
    Real* output = row_of(args.output, row);
    const Vec repeated = splat(Operand == Repeated::A ? *a : *b);
    for_each_vector(args.columns, [&](int64_t column, auto lanes) {
      const Vec left = Operand == Repeated::A ? repeated : load(a + column, lanes);
      const Vec right = Operand == Repeated::B ? repeated : load(b + column, lanes);
      store(output + column, Function(left, right), lanes);
    });
  }
}

template <auto Function>
void binary(const BinaryArgs<Real>& args) {
  switch (args.repeated) {
    case Repeated::Neither:
      return binary_rows<Function, Repeated::Neither>(args);
    case Repeated::A:
      return binary_rows<Function, Repeated::A>(args);
    case Repeated::B:
      return binary_rows<Function, Repeated::B>(args);
  }
}

}  // namespace

constinit const BinaryKernels<Real> kBinary{
    .add = binary<add>,
    .sub = binary<sub>,
    .mul = binary<mul>,
    .div = binary<div>,
    .max = binary<maximum>,
    .min = binary<minimum>,
    .prelu = binary<prelu>,
};

}  // namespace tercel::cpu::TERCEL_SET
