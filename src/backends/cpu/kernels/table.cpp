#include "backends/cpu/kernels/entry_points.h"

namespace tercel::cpu::TERCEL_SET {

// Constant initialisation, since no code of a set may run before the processor has been checked.
constinit const Kernels kKernels{
    .name = TERCEL_SET_NAME,
    .tiles = kTiles,
    .unary = kUnary,
    .binary = kBinary,
    .cast = kCast,
    .reduce = kReduce,
    .small_integers = kSmallIntegers,
    .finish = finish,
    .gemm = gemm,
    .find_depthwise = find_depthwise,
    .blend = blend,
    .transpose = transpose,
};

}  // namespace tercel::cpu::TERCEL_SET
