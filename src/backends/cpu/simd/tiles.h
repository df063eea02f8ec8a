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

/// An instruction set's vector width and register tiles: how many accumulators each microkernel keeps. These stand
/// apart from the intrinsics so that tests can run every set's tiles on the generic layer.
struct Tiles {
  int lanes;      ///< Floats in a vector.
  int gemm_rows;  ///< The GEMM tile is this many rows (MR) by `gemm_vectors` vectors (NR / lanes).
  int gemm_vectors;
  int depthwise_pixels;   ///< The depthwise tile is this many pixels by one vector.
  int bytes_in_step = 4;  ///< The depth K that one 8-bit dot product instruction covers, where there is one.
  int shallow_gemm_rows = gemm_rows;  ///< The lower height that tiles aim for where K is small.
};

// GEMM: 6 x 2 accumulators, 2 weights and 1 broadcast fill 15 of the 16 registers. Depthwise: so do 8 accumulators and
// a row of 7 taps.
constexpr Tiles kGenericTiles{.lanes = 4, .gemm_rows = 6, .gemm_vectors = 2, .depthwise_pixels = 8};
constexpr Tiles kAvx2Tiles{
    .lanes = 8, .gemm_rows = 6, .gemm_vectors = 2, .depthwise_pixels = 8, .shallow_gemm_rows = 4};

// 6 x 4 accumulators, 4 weights and 1 broadcast fill 29 of the 32 registers.
constexpr Tiles kAvx512Tiles{.lanes = 16, .gemm_rows = 6, .gemm_vectors = 4, .depthwise_pixels = 8};

// 6 x 4 accumulators, 6 runs of the left operand and 2 weights fill all 32 registers.
constexpr Tiles kNeonTiles{.lanes = 4, .gemm_rows = 6, .gemm_vectors = 4, .depthwise_pixels = 8};
constexpr Tiles kNeonHalfTiles{.lanes = 8, .gemm_rows = 6, .gemm_vectors = 4, .depthwise_pixels = 8};
constexpr Tiles kNeonI8mmTiles{
    .lanes = 4, .gemm_rows = 6, .gemm_vectors = 4, .depthwise_pixels = 8, .bytes_in_step = 8};

}  // namespace tercel::cpu
