#pragma once

// The layer that simd.h describes, for AVX2 with FMA and F16C.

#include <immintrin.h>

namespace tercel::cpu::TERCEL_SET {

inline Vec fma(Vec a, Vec b, Vec c) {
  return _mm256_fmadd_ps(a, b, c);
}

inline Vec min(Vec a, Vec b) {
  return _mm256_min_ps(a, b);
}

inline Vec max(Vec a, Vec b) {
  return _mm256_max_ps(a, b);
}

inline Vec sqrt(Vec x) {
  return _mm256_sqrt_ps(x);
}

inline Vec load(const float* from, Part part) {
  return _mm256_maskload_ps(from, __builtin_bit_cast(__m256i, lane_numbers() < part.count));
}

// In pieces, because AMD's cores run the masked store from microcode.
inline void store(float* to, Vec x, Part part) {
  __m128 rest = _mm256_castps256_ps128(x);
  if ((part.count & 4) != 0) {
    _mm_storeu_ps(to, rest);
    rest = _mm256_extractf128_ps(x, 1);
    to += 4;
  }
  if ((part.count & 2) != 0) {
    _mm_storeu_si64(to, _mm_castps_si128(rest));
    rest = _mm_movehl_ps(rest, rest);
    to += 2;
  }
  if ((part.count & 1) != 0) {
    _mm_store_ss(to, rest);
  }
}

inline Vec from_bytes(const uint8_t* from) {
  return _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_loadu_si64(from)));
}

inline Vec from_halves(const uint16_t* from) {
  return _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i_u*>(from)));
}

inline void to_halves(uint16_t* to, Vec x) {
  _mm_storeu_si128(reinterpret_cast<__m128i_u*>(to), _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
}

}  // namespace tercel::cpu::TERCEL_SET
