// How microkernels add the bias, finish their sums and store them.
#pragma once

#include "cpu/microkernels/kernels.h"
#include "cpu/microkernels/simd.h"

namespace ingot::cpu::INGOT_ISA {

INGOT_INLINE Vec bias_at(const Destination& to, int64_t column, int64_t count) {
  return to.bias != nullptr ? load(to.bias + column, count) : Vec{};
}

#if defined(__AVX512BF16__)

constexpr bool heeds_bfloat = true;

INGOT_INLINE Vec load(const uint16_t* from, int64_t count) {
  const __m256i numbers = _mm256_maskz_loadu_epi16(all_lanes >> (lanes - count), from);
  return from_bits(__builtin_bit_cast(IntVec, _mm512_maskz_cvtepu16_epi32(all_lanes, numbers))
                   << 16);
}

INGOT_INLINE void store(uint16_t* to, Vec x, int64_t count) {
  const auto numbers = __builtin_bit_cast(__m256i, _mm512_maskz_cvtneps_pbh(all_lanes, x));
  _mm256_mask_storeu_epi16(to, all_lanes >> (lanes - count), numbers);
}

#else

constexpr bool heeds_bfloat = false;

#endif

/// Calls `visit` with the pointer that is set, if either is.
template <class Plain, class Bfloat, class Visit>
INGOT_INLINE void with_either(Plain* plain, Bfloat* bfloat, const Visit& visit) {
  if constexpr (heeds_bfloat) {
    if (bfloat != nullptr) return visit(bfloat);
  }
  if (plain != nullptr) visit(plain);
}

/// Calls `visit(first)`, where `first` points at FP32 or BF16.
template <class Visit>
INGOT_INLINE void with_residual(const Destination& to, const Visit& visit) {
  with_either(to.residual, to.bfloat_residual, visit);
}

template <class Visit>
INGOT_INLINE void with_output(const Destination& to, const Visit& visit) {
  if (to.output == nullptr && (!heeds_bfloat || to.bfloat_output == nullptr))
    __builtin_unreachable();
  with_either(to.output, to.bfloat_output, visit);
}

/// Finishes and stores `count` sums, which hold their bias already.
INGOT_INLINE void deliver(const Destination& to, int64_t row, int64_t column, Vec sum,
                          int64_t count) {
  with_residual(to, [&](const auto* first) __attribute__((always_inline)) {
    sum += load(first + row * to.residual_stride + column, count);
  });
  with_output(to, [&](auto* first) __attribute__((always_inline)) {
    store(first + row * to.output_stride + column, clamp(sum, to.low, to.high), count);
  });
}

template <bool Writes, class Element>
INGOT_INLINE void prefetch_rows(const Element* first, int64_t stride, int64_t rows,
                                int64_t columns) {
  constexpr int64_t line = 64 / sizeof(Element);
#pragma GCC unroll 6
  for (int64_t row = 0; row < rows; ++row, first += stride) {
#pragma GCC unroll 4
    for (int64_t column = 0; column < columns; column += line) {
      __builtin_prefetch(first + column, Writes);
    }
  }
}

/// Asks for the lines that some sums will finish with. Another core may have to give them up first.
INGOT_INLINE void prefetch_destination(const Destination& to, int64_t first_row, int64_t rows,
                                       int64_t columns) {
  with_output(to, [&](const auto* first) __attribute__((always_inline)) {
    prefetch_rows<true>(first + first_row * to.output_stride, to.output_stride, rows, columns);
  });
  with_residual(to, [&](const auto* first) __attribute__((always_inline)) {
    prefetch_rows<false>(first + first_row * to.residual_stride, to.residual_stride, rows, columns);
  });
}

}  // namespace ingot::cpu::INGOT_ISA
