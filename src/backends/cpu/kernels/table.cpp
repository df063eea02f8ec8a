#include "backends/cpu/kernels/entry_points.h"

namespace tercel::cpu::TERCEL_SET {

// Constant initialisation, since no code of a set may run before the processor has been checked.
constinit const RealKernels<Real> kReals{kBinary, apply_epilogue, find_depthwise};
constinit const Kernels kKernels{
    .name = TERCEL_SET_NAME,
    .tiles = kTiles,
    .unary = kUnary,
    .floats = kReals,
    .typed = kTypedKernels,
    .cast = kCast,
    .reduce = kReduce,
    .arg_extreme = kArgExtreme,
    .quantized = kQuantizedKernels,
    .integer_layers = kIntegerLayers,
    .find_narrow_groups = find_narrow_groups,
    .winograd = kWinograd,
    .blend = blend,
    .transpose = transpose,
    .fft = kFft,
    .lstm_cell = lstm_cell,
    .attention = kAttention,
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

}  // namespace tercel::cpu::TERCEL_SET
