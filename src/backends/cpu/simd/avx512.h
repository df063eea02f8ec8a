#pragma once

// The layer that simd.h describes, for AVX-512 F, DQ and BW.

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

inline Vec add_product(Vec sum, Vec a, Vec b) {
  return fma(a, b, sum);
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

inline __m512i native(Ints x) {
  return __builtin_bit_cast(__m512i, x);
}

inline Ints to_ints(__m512i x) {
  return __builtin_bit_cast(Ints, x);
}

inline Ints widen(const int8_t* from) {
  return to_ints(_mm512_maskz_cvtepi8_epi32(kAllLanes, _mm_loadu_si128(reinterpret_cast<const __m128i_u*>(from))));
}

inline Ints widen(const uint8_t* from) {
  return to_ints(_mm512_maskz_cvtepu8_epi32(kAllLanes, _mm_loadu_si128(reinterpret_cast<const __m128i_u*>(from))));
}

inline Ints widen(const int16_t* from) {
  return to_ints(_mm512_maskz_cvtepi16_epi32(kAllLanes, _mm256_loadu_si256(reinterpret_cast<const __m256i_u*>(from))));
}

inline Ints widen(const uint16_t* from) {
  return to_ints(_mm512_maskz_cvtepu16_epi32(kAllLanes, _mm256_loadu_si256(reinterpret_cast<const __m256i_u*>(from))));
}

inline void store_narrow(uint8_t* to, Ints x) {
  _mm_storeu_si128(reinterpret_cast<__m128i_u*>(to), _mm512_maskz_cvtepi32_epi8(kAllLanes, native(x)));
}

inline void store_narrow(uint16_t* to, Ints x) {
  _mm256_storeu_si256(reinterpret_cast<__m256i_u*>(to), _mm512_maskz_cvtepi32_epi16(kAllLanes, native(x)));
}

inline void store_narrow(uint8_t* to, Ints x, Ints y) {
  store_narrow(to, x);
  store_narrow(to + kLanes, y);
}

#define TERCEL_HAS_PACKS

// vpackssdw and vpackuswb work within each 128-bit quarter of a register, so a last vpermd restores the order.
inline Ints pack_above(Ints floors, Ints a, Ints b, Ints c, Ints d) {
  const auto shorts = [&](Ints x, Ints y) {
    return _mm512_subs_epi16(_mm512_packs_epi32(native(x), native(y)), native(floors));
  };
  const Ints order = lane_numbers() % 4 * 4 + lane_numbers() / 4;
  return to_ints(
      _mm512_maskz_permutexvar_epi32(kAllLanes, native(order), _mm512_packus_epi16(shorts(a, b), shorts(c, d))));
}

/// Broadcasts sixteen bytes to each 128-bit quarter.
inline __m512i repeat_bytes(const uint8_t* from) {
  return _mm512_maskz_broadcast_i32x4(kAllLanes, _mm_loadu_si128(reinterpret_cast<const __m128i_u*>(from)));
}

#define TERCEL_HAS_BYTE_TABLES

/// vpermi2w picks from 64 pairs of entries, and needs no more than AVX-512BW. The even and the odd bytes go in turn.
inline Ints look_up_each_byte(const uint8_t* table, Ints x) {
  using Words = VectorOf<uint16_t, 2 * kLanes>;
  const auto entries_of = [&](Words places) {
    const auto half = [&](const uint8_t* from) {
      return __builtin_bit_cast(
          Words, _mm512_permutex2var_epi16(_mm512_loadu_si512(from), __builtin_bit_cast(__m512i, places >> 1),
                                           _mm512_loadu_si512(from + 64)));
    };
    return (places & 128) != 0 ? half(table + 128) : half(table);
  };
  const auto even = __builtin_bit_cast(Words, x);
  const Words odd = even >> 8;
  const Words low = entries_of(even);
  const Words high = entries_of(odd);
  return __builtin_bit_cast(Ints,
                            ((even & 1) != 0 ? low >> 8 : low & 0xff) | ((odd & 1) != 0 ? high & 0xff00 : high << 8));
}

inline Ints load_triples(const uint8_t* a, const uint8_t* b, const uint8_t* c) {
  const __m512i picks = native(lane_numbers() * 0x01010101);
  const __m512i one = _mm512_shuffle_epi8(repeat_bytes(a), picks);
  const __m512i two = _mm512_mask_shuffle_epi8(one, 0x2222222222222222, repeat_bytes(b), picks);
  return to_ints(_mm512_mask_shuffle_epi8(two, 0x4444444444444444, repeat_bytes(c), picks));
}

inline Ints round_to_ints(Vec x) {
  return to_ints(_mm512_maskz_cvtps_epi32(kAllLanes, x));
}

// vpmaddwd: adds to each int32 lane the products of its two int16 in a and in b. The addition is inline assembly, since
// GCC reassociates a plain one across a tile's unrolled steps until the accumulators spill.
inline Ints dot_pairs(Ints sum, Ints a, Ints b) {
  asm("vpaddd %1, %0, %0" : "+v"(sum) : "v"(_mm512_madd_epi16(native(a), native(b))));
  return sum;
}

// Inline assembly, since the intrinsic needs -mavx512vnni, which would let the compiler use VNNI in other kernels too.
inline Ints dot_quads(Ints sum, Ints a, Ints b) {
  asm("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
  return sum;
}

inline Vec dot_bfloat16_pairs(Vec sum, Bits a, Bits b) {
  asm("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
  return sum;
}

inline Vec permute(Vec x, Ints places) {
  return _mm512_maskz_permutexvar_ps(kAllLanes, native(places), x);
}

inline Ints add_byte_pairs(Ints sums, Ints a, Ints b) {
  asm("vpaddw %1, %0, %0" : "+v"(sums) : "v"(_mm512_maddubs_epi16(native(a), native(b))));
  return sums;
}

inline Ints sum_of_halves(Ints x) {
  return to_ints(_mm512_madd_epi16(native(x), _mm512_set1_epi16(1)));
}

#define TERCEL_HAS_MADDUBS

inline Ints dot_quads_in_int16(Ints sum, Ints a, Ints b) {
  return dot_pairs(sum, to_ints(_mm512_maddubs_epi16(native(a), native(b))), Ints{} + 0x00010001);
}

inline Ints dot_quads_in_int16(Ints sum, Ints a, Ints b, Ints c, Ints d) {
  const __m512i halves =
      _mm512_add_epi16(_mm512_maddubs_epi16(native(a), native(b)), _mm512_maddubs_epi16(native(c), native(d)));
  return dot_pairs(sum, to_ints(halves), Ints{} + 0x00010001);
}

inline uint32_t true_lanes(Ints comparison) {
  return _mm512_movepi32_mask(native(comparison));
}

}  // namespace tercel::cpu::TERCEL_SET

#include "backends/cpu/simd/broadcast_runs.h"
