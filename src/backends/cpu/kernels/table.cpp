#include "backends/cpu/kernels/entry_points.h"

namespace tercel::cpu::TERCEL_SET {
namespace {

constexpr Kernels table_of(const char* name, const IntegerLayerKernels& integer_layers) {
  return {
      .name = name,
      .tiles = kTiles,
      .unary = kUnary,
      .binary = kBinary,
      .cast = kCast,
      .reduce = kReduce,
      .small_integers = kSmallIntegers,
      .integer_layers = integer_layers,
      .finish = finish,
      .gemm = gemm,
      .find_depthwise = find_depthwise,
      .blend = blend,
      .transpose = transpose,
  };
}

}  // namespace

// Constant initialisation, since no code of a set may run before the processor has been checked.
constinit const Kernels kKernels = table_of(TERCEL_SET_NAME, kIntegerLayers);
constinit const Kernels kVnniKernels = table_of(TERCEL_SET_NAME "_vnni", kVnniIntegerLayers);

}  // namespace tercel::cpu::TERCEL_SET
