#pragma once

#include <cstdint>

namespace tercel::cpu {

#ifdef __aarch64__
constexpr bool kSomeSetHasHalves = true;
using Half = __fp16;
#else
constexpr bool kSomeSetHasHalves = false;
using Half = uint16_t;
#endif

/// How many sums an instruction set's registers hold. These stand apart from the instructions so that tests can run
/// every set of tiles on the generic layer.
struct Tiles {
  int lanes;      ///< Floats in a vector.
  int gemm_rows;  ///< The matrix product's tile is this many rows by `gemm_vectors`.
  int gemm_vectors;
  int depthwise_pixels;   ///< The depthwise tile is this many pixels by one vector.
  int bytes_in_step = 4;  ///< How deep one instruction goes in a product of bytes, on the processors that have one.
  int shallow_gemm_rows = gemm_rows;
};

// 6 x 2 sums, 2 weights and 1 broadcast fill 15 of the 16 registers; so do 8 sums and a row of 7 taps.
constexpr Tiles kGenericTiles{.lanes = 4, .gemm_rows = 6, .gemm_vectors = 2, .depthwise_pixels = 8};
constexpr Tiles kAvx2Tiles{
    .lanes = 8, .gemm_rows = 6, .gemm_vectors = 2, .depthwise_pixels = 8, .shallow_gemm_rows = 4};

// 6 x 4 sums, 4 weights and 1 broadcast fill 29 of the 32 registers.
constexpr Tiles kAvx512Tiles{.lanes = 16, .gemm_rows = 6, .gemm_vectors = 4, .depthwise_pixels = 8};

/// A matrix register holds this many rows of as many words.
constexpr int kMatrixRows = 16;

// 6 x 4 sums, 6 runs and 2 weights fill all 32 registers.
constexpr Tiles kNeonTiles{.lanes = 4, .gemm_rows = 6, .gemm_vectors = 4, .depthwise_pixels = 8};
constexpr Tiles kNeonHalfTiles{.lanes = 8, .gemm_rows = 6, .gemm_vectors = 4, .depthwise_pixels = 8};
constexpr Tiles kNeonI8mmTiles{
    .lanes = 4, .gemm_rows = 6, .gemm_vectors = 4, .depthwise_pixels = 8, .bytes_in_step = 8};

}  // namespace tercel::cpu
