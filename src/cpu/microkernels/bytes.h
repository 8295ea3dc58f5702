// Moving unsigned bytes to and from the lanes of a vector.
#pragma once

#include "cpu/microkernels/simd.h"

namespace ingot::cpu::INGOT_ISA {

INGOT_INLINE Vec to_floats(IntVec x) { return __builtin_convertvector(x, Vec); }

// `rounded` takes ties to even. It needs numbers below 2^22, and gives a negative result for those
// below -2^22. The stores take numbers of any size, and saturate.
#if defined(__AVX512F__)

INGOT_INLINE IntVec rounded(Vec x) {
  return __builtin_bit_cast(IntVec, _mm512_maskz_cvtps_epi32(all_lanes, x));
}
INGOT_INLINE IntVec widened(__m128i bytes) {
  return __builtin_bit_cast(IntVec, _mm512_maskz_cvtepu8_epi32(all_lanes, bytes));
}
INGOT_INLINE IntVec load_bytes(const uint8_t* from) {
  return widened(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from)));
}
INGOT_INLINE __m128i narrowed(IntVec x) {
  return _mm512_maskz_cvtusepi32_epi8(all_lanes, __builtin_bit_cast(__m512i, x < 0 ? 0 : x));
}
INGOT_INLINE void store_bytes(uint8_t* to, IntVec x) {
  _mm_storeu_si128(reinterpret_cast<__m128i*>(to), narrowed(x));
}

#elif defined(__AVX2__)

INGOT_INLINE IntVec rounded(Vec x) { return __builtin_bit_cast(IntVec, _mm256_cvtps_epi32(x)); }
INGOT_INLINE IntVec load_bytes(const uint8_t* from) {
  const __m128i bytes = _mm_loadl_epi64(reinterpret_cast<const __m128i*>(from));
  return __builtin_bit_cast(IntVec, _mm256_cvtepu8_epi32(bytes));
}
INGOT_INLINE void store_bytes(uint8_t* to, IntVec x) {
  const auto whole = __builtin_bit_cast(__m256i, x);
  const __m128i words =
      _mm_packs_epi32(_mm256_castsi256_si128(whole), _mm256_extracti128_si256(whole, 1));
  _mm_storel_epi64(reinterpret_cast<__m128i*>(to), _mm_packus_epi16(words, words));
}

#else

INGOT_INLINE IntVec rounded(Vec x) {
  constexpr float without_fraction = 0x1.8p23F;
  return bits_of(max(x, splat(-0x1p22F)) + without_fraction) - bits_of(splat(without_fraction));
}
INGOT_INLINE IntVec load_bytes(const uint8_t* from) {
  return IntVec{from[0], from[1], from[2], from[3]};
}
INGOT_INLINE void store_bytes(uint8_t* to, IntVec x) {
  x = x < 0 ? 0 : x;
  x = x > 255 ? 255 : x;
  for (int lane = 0; lane < lanes; ++lane) to[lane] = static_cast<uint8_t>(x[lane]);
}

#endif

#if defined(__AVX512BW__)

INGOT_INLINE IntVec load_bytes(const uint8_t* from, int64_t count) {
  if (__builtin_constant_p(count) != 0 && count == lanes) return load_bytes(from);
  return widened(_mm_maskz_loadu_epi8(all_lanes >> (lanes - count), from));
}
INGOT_INLINE void store_bytes(uint8_t* to, IntVec x, int64_t count) {
  if (count == lanes) return store_bytes(to, x);
  _mm_mask_storeu_epi8(to, all_lanes >> (lanes - count), narrowed(x));
}

#else

INGOT_INLINE IntVec load_bytes(const uint8_t* from, int64_t count) {
  if (count == lanes) [[likely]] {
    return load_bytes(from);
  }
  uint8_t whole[lanes] = {};
  __builtin_memcpy(whole, from, count & (lanes - 1));
  return load_bytes(whole);
}
INGOT_INLINE void store_bytes(uint8_t* to, IntVec x, int64_t count) {
  if (count == lanes) [[likely]] {
    return store_bytes(to, x);
  }
  uint8_t whole[lanes];
  store_bytes(whole, x);
  __builtin_memcpy(to, whole, count & (lanes - 1));
}

#endif

INGOT_INLINE void store_bytes(uint8_t* to, const IntVec (&x)[2]) {
#if defined(__AVX512BW__)
  const __m512i words =
      _mm512_packs_epi32(__builtin_bit_cast(__m512i, x[0]), __builtin_bit_cast(__m512i, x[1]));
  const IntVec order = lane_numbers % 4 * 4 + lane_numbers / 4;
  const Vec bytes = permute(__builtin_bit_cast(Vec, _mm512_packus_epi16(words, words)), order);
  __builtin_memcpy(to, &bytes, 2 * lanes);
#else
  for (int i = 0; i < 2; ++i) store_bytes(to + i * lanes, x[i]);
#endif
}

/// Four vectors take a third of the instructions when they are narrowed together.
INGOT_INLINE void store_bytes(uint8_t* to, const IntVec (&x)[4]) {
#if defined(__AVX512BW__)
  const auto at = [&](int i) { return __builtin_bit_cast(__m512i, x[i]); };
  const __m512i bytes =
      _mm512_packus_epi16(_mm512_packs_epi32(at(0), at(1)), _mm512_packs_epi32(at(2), at(3)));
  const IntVec order = lane_numbers % 4 * 4 + lane_numbers / 4;
  store(reinterpret_cast<float*>(to), permute(__builtin_bit_cast(Vec, bytes), order));
#elif defined(__AVX2__) && !defined(__AVX512F__)
  const auto at = [&](int i) { return __builtin_bit_cast(__m256i, x[i]); };
  const __m256i bytes =
      _mm256_packus_epi16(_mm256_packs_epi32(at(0), at(1)), _mm256_packs_epi32(at(2), at(3)));
  const IntVec order = lane_numbers % 2 * 4 + lane_numbers / 2;
  _mm256_storeu_ps(reinterpret_cast<float*>(to), permute(__builtin_bit_cast(Vec, bytes), order));
#else
  for (int i = 0; i < 4; ++i) store_bytes(to + i * lanes, x[i]);
#endif
}

}  // namespace ingot::cpu::INGOT_ISA
