#pragma once

// The loop of the binary elementwise kernels, in which either operand may be one value that is broadcast along a row.
// `Access` says how to broadcast (`repeat`), load (`read`) and store (`write`) vectors of the element type.

#include "backends/cpu/kernels/entry_points.h"

namespace tercel::cpu::TERCEL_SET {

template <typename Access, auto Function, Repeated Operand, typename T>
[[gnu::flatten]] void binary_rows(const BinaryArgs<T>& args) {
  for (int64_t row = 0; row < args.rows; ++row) {
    const T* a = row_of(args.a, row);
    const T* b = row_of(args.b, row);
    T* output = row_of(args.output, row);
    const auto repeated = Access::repeat(Operand == Repeated::A ? *a : *b);
    for_each_vector(args.columns, [&](int64_t column, auto lanes) {
      const auto left = Operand == Repeated::A ? repeated : Access::read(a + column, lanes);
      const auto right = Operand == Repeated::B ? repeated : Access::read(b + column, lanes);
      Access::write(output + column, Function(left, right), lanes);
    });
  }
}

template <typename Access, auto Function, typename T>
void binary(const BinaryArgs<T>& args) {
  switch (args.repeated) {
    case Repeated::Neither:
      return binary_rows<Access, Function, Repeated::Neither>(args);
    case Repeated::A:
      return binary_rows<Access, Function, Repeated::A>(args);
    case Repeated::B:
      return binary_rows<Access, Function, Repeated::B>(args);
  }
}

}  // namespace tercel::cpu::TERCEL_SET
