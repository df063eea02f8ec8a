// int32 add, subtract and multiply, which follow the integer matrix products of dynamically quantized models. They
// wrap on overflow.

#include "backends/cpu/kernels/elementwise/binary_rows.h"
#include "backends/cpu/kernels/integer_math.h"

namespace tercel::cpu::TERCEL_SET {
namespace {

Bits add(Bits a, Bits b) {
  return a + b;
}

Bits sub(Bits a, Bits b) {
  return a - b;
}

Bits mul(Bits a, Bits b) {
  return a * b;
}

struct Int32Access {
  static Bits repeat(int32_t value) { return Bits{} + static_cast<uint32_t>(value); }
  static Bits read(const int32_t* from, auto lanes) { return __builtin_bit_cast(Bits, load_ints(from, lanes)); }
  static void write(int32_t* to, Bits x, auto lanes) { store_ints(to, __builtin_bit_cast(Ints, x), lanes); }
};

}  // namespace

constinit const BinaryKernels<int32_t> kInt32Binary{
    .add = binary<Int32Access, add>, .sub = binary<Int32Access, sub>, .mul = binary<Int32Access, mul>};

}  // namespace tercel::cpu::TERCEL_SET
