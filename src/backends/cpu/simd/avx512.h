#pragma once

// The layer that simd.h describes, for AVX-512 F and DQ.

#include <immintrin.h>

namespace tercel::cpu::TERCEL_SET {

// The unmasked intrinsics make GCC 12 warn of its own uninitialised variables (GCC bug 105593).
constexpr __mmask16 kAllLanes = 0xffff;

inline __mmask16 mask_of(Part part) {
  return static_cast<__mmask16>((1U << part.count) - 1);
}

inline Vec fma(Vec a, Vec b, Vec c) {
  return _mm512_fmadd_ps(a, b, c);
}

inline Vec min(Vec a, Vec b) {
  return _mm512_maskz_min_ps(kAllLanes, a, b);
}

inline Vec max(Vec a, Vec b) {
  return _mm512_maskz_max_ps(kAllLanes, a, b);
}

inline Vec sqrt(Vec x) {
  return _mm512_maskz_sqrt_ps(kAllLanes, x);
}

inline Vec load(const float* from, Part part) {
  return _mm512_maskz_loadu_ps(mask_of(part), from);
}

inline void store(float* to, Vec x, Part part) {
  _mm512_mask_storeu_ps(to, mask_of(part), x);
}

inline Vec from_bytes(const uint8_t* from) {
  const __m128i bytes = _mm_loadu_si128(reinterpret_cast<const __m128i_u*>(from));
  return _mm512_maskz_cvtepi32_ps(kAllLanes, _mm512_maskz_cvtepu8_epi32(kAllLanes, bytes));
}

inline Vec from_halves(const uint16_t* from) {
  return _mm512_maskz_cvtph_ps(kAllLanes, _mm256_loadu_si256(reinterpret_cast<const __m256i_u*>(from)));
}

inline void to_halves(uint16_t* to, Vec x) {
  _mm256_storeu_si256(reinterpret_cast<__m256i_u*>(to), _mm512_maskz_cvtps_ph(kAllLanes, x, _MM_FROUND_TO_NEAREST_INT));
}

}  // namespace tercel::cpu::TERCEL_SET
