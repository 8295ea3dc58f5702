// The vector type. Arithmetic, comparisons and `?:` are the compiler's own; this adds the rest.
#pragma once

#include <cstdint>

#if defined(__AVX2__)
#include <immintrin.h>
#elif defined(INGOT_NEON)
#include <arm_neon.h>
#endif

/// Arrays of vectors stay in registers only if every loop over them is unrolled and inlined.
#define INGOT_UNROLL _Pragma("GCC unroll 32")
#define INGOT_INLINE [[gnu::always_inline]] inline

namespace ingot::cpu::INGOT_ISA {

// A GEMM's tile takes 6 * tile_vectors registers for sums, tile_vectors for weights, and one.
#if defined(__AVX512F__)
constexpr int64_t lanes = 16;
constexpr int64_t tile_vectors = 4;
#elif defined(__AVX2__)
constexpr int64_t lanes = 8;
constexpr int64_t tile_vectors = 2;
#elif defined(INGOT_NEON)
constexpr int64_t lanes = 4;
constexpr int64_t tile_vectors = 4;
#else
constexpr int64_t lanes = 4;
constexpr int64_t tile_vectors = 2;
#endif

// A paired GEMM holds two rows of weights, two inputs and two sums of those as well.
constexpr int64_t paired_tile_rows = lanes == 16 ? 6 : 4;
constexpr int64_t paired_tile_vectors = lanes == 16 ? 3 : 2;

using Vec = float __attribute__((vector_size(4 * lanes)));
using IntVec = int32_t __attribute__((vector_size(4 * lanes)));
using UnalignedVec [[gnu::aligned(4)]] = float __attribute__((vector_size(4 * lanes)));
static_assert(alignof(UnalignedVec) == 4);

constexpr float infinity = __builtin_inff();

INGOT_INLINE int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }

INGOT_INLINE bool is_inside(int64_t position, int64_t size) {
  return static_cast<uint64_t>(position) < static_cast<uint64_t>(size);
}
INGOT_INLINE Vec splat(float value) { return value - Vec{}; }
INGOT_INLINE IntVec bits_of(Vec x) { return __builtin_bit_cast(IntVec, x); }
INGOT_INLINE Vec from_bits(IntVec bits) { return __builtin_bit_cast(Vec, bits); }
INGOT_INLINE Vec load(const float* from) { return *reinterpret_cast<const UnalignedVec*>(from); }
INGOT_INLINE void store(float* to, Vec x) { *reinterpret_cast<UnalignedVec*>(to) = x; }

// `load` and `store` with a count, from 1 to `lanes`, touch only that many elements; the other
// lanes load as 0. `max` and `min` give their second operand if either is NaN.
#if defined(__AVX512F__)

constexpr IntVec lane_numbers{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
constexpr __mmask16 all_lanes = 0xFFFF;

INGOT_INLINE Vec load(const float* from, int64_t count) {
  return _mm512_maskz_loadu_ps(all_lanes >> (lanes - count), from);
}
INGOT_INLINE void store(float* to, Vec x, int64_t count) {
  _mm512_mask_storeu_ps(to, all_lanes >> (lanes - count), x);
}
INGOT_INLINE Vec multiply_add(Vec a, Vec b, Vec c) { return _mm512_fmadd_ps(a, b, c); }
// The unmasked forms of these make GCC 12 warn of an uninitialised value in its own header.
INGOT_INLINE Vec max(Vec a, Vec b) { return _mm512_maskz_max_ps(all_lanes, a, b); }
INGOT_INLINE Vec min(Vec a, Vec b) { return _mm512_maskz_min_ps(all_lanes, a, b); }
INGOT_INLINE Vec permute(Vec x, IntVec from) {
  return _mm512_maskz_permutexvar_ps(all_lanes, __builtin_bit_cast(__m512i, from), x);
}
INGOT_INLINE Vec zip_low(Vec a, Vec b) {
  return __builtin_shufflevector(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
}
INGOT_INLINE Vec zip_high(Vec a, Vec b) {
  return __builtin_shufflevector(a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15,
                                 31);
}

#elif defined(__AVX2__)

constexpr IntVec lane_numbers{0, 1, 2, 3, 4, 5, 6, 7};

INGOT_INLINE __m256i first_lanes(int64_t count) {
  return __builtin_bit_cast(__m256i, lane_numbers < static_cast<int32_t>(count));
}
INGOT_INLINE Vec load(const float* from, int64_t count) {
  if (count == lanes) [[likely]] {
    return load(from);
  }
  return _mm256_maskload_ps(from, first_lanes(count));
}
INGOT_INLINE void store(float* to, Vec x, int64_t count) {
  if (count == lanes) [[likely]] {
    return store(to, x);
  }
  // In pieces, as a masked store takes some twenty cycles on AMD's cores.
  __m128 rest = _mm256_castps256_ps128(x);
  if ((count & 4) != 0) {
    _mm_storeu_ps(to, rest);
    rest = _mm256_extractf128_ps(x, 1);
  }
  if ((count & 2) != 0) {
    __builtin_memcpy(to + (count & 4), &rest, 2 * sizeof(float));
    rest = _mm_movehl_ps(rest, rest);
  }
  if ((count & 1) != 0) to[count - 1] = rest[0];
}
INGOT_INLINE Vec multiply_add(Vec a, Vec b, Vec c) { return _mm256_fmadd_ps(a, b, c); }
INGOT_INLINE Vec max(Vec a, Vec b) { return _mm256_max_ps(a, b); }
INGOT_INLINE Vec min(Vec a, Vec b) { return _mm256_min_ps(a, b); }
INGOT_INLINE Vec permute(Vec x, IntVec from) {
  return _mm256_permutevar8x32_ps(x, __builtin_bit_cast(__m256i, from));
}
INGOT_INLINE Vec zip_low(Vec a, Vec b) {
  return __builtin_shufflevector(a, b, 0, 8, 1, 9, 2, 10, 3, 11);
}
INGOT_INLINE Vec zip_high(Vec a, Vec b) {
  return __builtin_shufflevector(a, b, 4, 12, 5, 13, 6, 14, 7, 15);
}

#else

constexpr IntVec lane_numbers{0, 1, 2, 3};

INGOT_INLINE Vec load(const float* from, int64_t count) {
  if (count == lanes) return load(from);
  return Vec{from[0], count > 1 ? from[1] : 0, count > 2 ? from[2] : 0, 0};
}
INGOT_INLINE void store(float* to, Vec x, int64_t count) {
  if (count == lanes) return store(to, x);
  to[0] = x[0];
  if (count > 1) to[1] = x[1];
  if (count > 2) to[2] = x[2];
}
#if defined(INGOT_NEON)
INGOT_INLINE Vec multiply_add(Vec a, Vec b, Vec c) { return vfmaq_f32(c, a, b); }
#else
INGOT_INLINE Vec multiply_add(Vec a, Vec b, Vec c) { return a * b + c; }
#endif
INGOT_INLINE Vec max(Vec a, Vec b) { return a > b ? a : b; }
INGOT_INLINE Vec min(Vec a, Vec b) { return a < b ? a : b; }
INGOT_INLINE Vec permute(Vec x, IntVec from) {
  return Vec{x[from[0]], x[from[1]], x[from[2]], x[from[3]]};
}
INGOT_INLINE Vec zip_low(Vec a, Vec b) { return __builtin_shufflevector(a, b, 0, 4, 1, 5); }
INGOT_INLINE Vec zip_high(Vec a, Vec b) { return __builtin_shufflevector(a, b, 2, 6, 3, 7); }

#endif

INGOT_INLINE Vec multiply_add(Vec a, float b, Vec c) { return multiply_add(a, splat(b), c); }
INGOT_INLINE Vec abs(Vec x) { return from_bits(bits_of(x) & INT32_MAX); }
INGOT_INLINE Vec copy_sign(Vec magnitude, Vec sign) {
  return from_bits(bits_of(magnitude) | (bits_of(sign) & INT32_MIN));
}
INGOT_INLINE IntVec is_nan(Vec x) { return x != x; }  // NOLINT(misc-redundant-expression)
/// NaN stays NaN.
INGOT_INLINE Vec clamp(Vec x, float low, float high) {
  return min(splat(high), max(splat(low), x));
}
INGOT_INLINE Vec max_or_nan(Vec a, Vec b) { return is_nan(a) ? a : max(a, b); }
INGOT_INLINE Vec min_or_nan(Vec a, Vec b) { return is_nan(a) ? a : min(a, b); }

/// `x` with `filler` in the lanes from `count` on.
INGOT_INLINE Vec keep_first(Vec x, int64_t count, float filler) {
  return lane_numbers < static_cast<int32_t>(count) ? x : splat(filler);
}

/// Puts the combination of all lanes into each.
template <class Function>
INGOT_INLINE Vec across_lanes(Vec x, const Function& combine) {
  INGOT_UNROLL
  for (int32_t distance = lanes / 2; distance > 0; distance /= 2) {
    x = combine(x, permute(x, lane_numbers ^ distance));
  }
  return x;
}

/// Calls `body(start, count)` for each vector of a row. The count is a constant but for the last.
template <class Body>
INGOT_INLINE void for_each_vector(int64_t length, const Body& body) {
  int64_t start = 0;
  for (; start + lanes <= length; start += lanes) body(start, lanes);
  if (start < length) body(start, length - start);
}

}  // namespace ingot::cpu::INGOT_ISA
