#include "backends/cpu/kernels/entry_points.h"
#include "backends/cpu/kernels/widened.h"

namespace tercel::cpu::TERCEL_SET {

// Constant initialisation, since no code of a set may run before the processor has been checked.
constinit const RealKernels<Real> kReals{
    .unary = kUnary,
    .binary = kBinary,
    .apply_epilogue = apply_epilogue,
    .find_depthwise = find_depthwise,
    .winograd = kWinograd,
    .blend = blend,
    .transpose = transpose,
    .attention = kAttention,
#ifdef TERCEL_HALVES
    .statistics = TERCEL_WIDE_SET::kHalfStatistics,
    .max_of_pixels = max_of_pixels,
#else
    .statistics = kStatistics,
#endif
};

#ifndef TERCEL_HALVES
constinit const Kernels kKernels{
    .name = TERCEL_SET_NAME,
    .tiles = kTiles,
    .floats = kReals,
    .typed = kTypedKernels,
    .cast = kCast,
    .reduce = kReduce,
    .arg_extreme = kArgExtreme,
    .quantized = kQuantizedKernels,
    .integer_layers = kIntegerLayers,
    .find_narrow_groups = find_narrow_groups,
    .convolve_planes = convolve_planes,
    .integer_winograd = kIntegerWinograd,
    .transpose = transpose,
    .fft = kFft,
    .lstm_cell = lstm_cell,
    .typed_products = kTypedProducts,
    .dot_rows = dot_rows,
    .weigh_rows = weigh_rows,
#ifdef TERCEL_HAS_MADDUBS
    .products = {&kFloatProduct, &kShortProduct, &kSmallByteProduct,
                 kHasCentredByteProduct ? &kCentredByteProduct : nullptr},
#else
    .products = {&kFloatProduct, &kShortProduct},
#endif
    .compressed_products = {kCompressedFloatProducts, kCompressedPairProducts},
    .compressed_steps = kCompressedSteps,
};
#endif

}  // namespace tercel::cpu::TERCEL_SET
