#pragma once

// The layer that simd.h describes, for AVX2 with FMA and F16C.

#include <immintrin.h>

namespace tercel::cpu::TERCEL_SET {

inline Vec fma(Vec a, Vec b, Vec c) {
  return _mm256_fmadd_ps(a, b, c);
}

// Inline assembly pins the accumulator. With the intrinsic, GCC copies a tile's accumulators between registers.
inline Vec add_product(Vec sum, Vec a, Vec b) {
  asm("vfmadd231ps %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
  return sum;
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

// Stores of 4, 2 and 1 floats, because AMD's cores run the masked store (vmaskmovps) slowly, from microcode.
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

inline __m256i native(Ints x) {
  return __builtin_bit_cast(__m256i, x);
}

inline Ints to_ints(__m256i x) {
  return __builtin_bit_cast(Ints, x);
}

inline Ints widen(const int8_t* from) {
  return to_ints(_mm256_cvtepi8_epi32(_mm_loadu_si64(from)));
}

inline Ints widen(const uint8_t* from) {
  return to_ints(_mm256_cvtepu8_epi32(_mm_loadu_si64(from)));
}

inline Ints widen(const int16_t* from) {
  return to_ints(_mm256_cvtepi16_epi32(_mm_loadu_si128(reinterpret_cast<const __m128i_u*>(from))));
}

inline Ints widen(const uint16_t* from) {
  return to_ints(_mm256_cvtepu16_epi32(_mm_loadu_si128(reinterpret_cast<const __m128i_u*>(from))));
}

// AVX2's shuffles and packs work within each 128-bit half of a register, so each narrowing ends by joining the halves.

inline void store_narrow(uint8_t* to, Ints x) {
  const __m256i bytes = _mm256_shuffle_epi8(native(x), _mm256_set1_epi32(0x0c080400));
  _mm_storeu_si64(to, _mm_unpacklo_epi32(_mm256_castsi256_si128(bytes), _mm256_extracti128_si256(bytes, 1)));
}

inline void store_narrow(uint16_t* to, Ints x) {
  const __m256i shorts = _mm256_shuffle_epi8(native(x), _mm256_set1_epi64x(0x0d0c090805040100));
  _mm_storeu_si128(reinterpret_cast<__m128i_u*>(to),
                   _mm_unpacklo_epi64(_mm256_castsi256_si128(shorts), _mm256_extracti128_si256(shorts, 1)));
}

inline void store_narrow(uint8_t* to, Ints x, Ints y) {
  const __m256i bytes =
      _mm256_shuffle_epi8(_mm256_packs_epi32(native(x), native(y)), _mm256_set1_epi64x(0x0e0c0a0806040200));
  _mm_storeu_si128(reinterpret_cast<__m128i_u*>(to),
                   _mm_unpacklo_epi32(_mm256_castsi256_si128(bytes), _mm256_extracti128_si256(bytes, 1)));
}

constexpr int kShuffledBytes = 16;

inline Ints shuffle_bytes(const uint8_t* table, Ints x) {
  const __m256i entries = _mm256_broadcastsi128_si256(_mm_loadu_si128(reinterpret_cast<const __m128i_u*>(table)));
  return to_ints(_mm256_shuffle_epi8(entries, native(x)));
}

inline Ints load_triples(const uint8_t* a, const uint8_t* b, const uint8_t* c) {
  const auto repeated = [](const uint8_t* from) { return _mm256_broadcastq_epi64(_mm_loadu_si64(from)); };
  const __m256i pairs = _mm256_unpacklo_epi8(repeated(a), repeated(b));
  const __m256i picks = native(lane_numbers() * 0x00010202 + 0x00000100);
  return to_ints(_mm256_blend_epi16(_mm256_shuffle_epi8(pairs, picks), _mm256_shuffle_epi8(repeated(c), picks), 0xaa));
}

inline Ints round_to_ints(Vec x) {
  return to_ints(_mm256_cvtps_epi32(x));
}

// vpmaddwd: adds to each int32 lane the products of its two int16 in a and in b. The addition is inline assembly, since
// GCC reassociates a plain one across a tile's unrolled steps until the accumulators spill.
inline Ints dot_pairs(Ints sum, Ints a, Ints b) {
  asm("vpaddd %1, %0, %0" : "+x"(sum) : "x"(_mm256_madd_epi16(native(a), native(b))));
  return sum;
}

// Inline assembly, since the intrinsic needs -mavxvnni, which would let the compiler use VNNI in the other kernels too.
inline Ints dot_quads(Ints sum, Ints a, Ints b) {
  asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
  return sum;
}

inline Vec permute(Vec x, Ints places) {
  return _mm256_permutevar_ps(x, native(places));
}

inline Ints add_byte_pairs(Ints sums, Ints a, Ints b) {
  asm("vpaddw %1, %0, %0" : "+x"(sums) : "x"(_mm256_maddubs_epi16(native(a), native(b))));
  return sums;
}

inline Ints sum_of_halves(Ints x) {
  return to_ints(_mm256_madd_epi16(native(x), _mm256_set1_epi16(1)));
}

#define TERCEL_HAS_MADDUBS

// Adds both int16 halves of each lane to its int32 sum, by a vpmaddwd with ones. The ones are a memory operand, since
// the GEMM tile has no register to spare.
inline Ints add_halves(Ints sum, __m256i halves) {
  static constexpr Ints kOnes = Ints{} + 0x00010001;
  asm("vpmaddwd %2, %1, %1; vpaddd %1, %0, %0" : "+x"(sum), "+x"(halves) : "m"(kOnes));
  return sum;
}

inline Ints dot_quads_in_int16(Ints sum, Ints a, Ints b) {
  return add_halves(sum, _mm256_maddubs_epi16(native(a), native(b)));
}

inline Ints dot_quads_in_int16(Ints sum, Ints a, Ints b, Ints c, Ints d) {
  return add_halves(
      sum, _mm256_add_epi16(_mm256_maddubs_epi16(native(a), native(b)), _mm256_maddubs_epi16(native(c), native(d))));
}

inline uint32_t true_lanes(Ints comparison) {
  return _mm256_movemask_ps(_mm256_castsi256_ps(native(comparison)));
}

}  // namespace tercel::cpu::TERCEL_SET

#include "backends/cpu/simd/broadcast_runs.h"
