// A few rows times weights that are stored in 16 bits, and widened in registers.
#include "cpu/microkernels/destination.h"
#include "cpu/microkernels/entry_points.h"

namespace ingot::cpu::INGOT_ISA {
namespace {

using Halves = uint16_t __attribute__((vector_size(2 * lanes)));

INGOT_INLINE Halves load_halves(const uint16_t* from) {
  Halves halves;
  __builtin_memcpy(&halves, from, sizeof halves);
  return halves;
}

INGOT_INLINE Vec from_bfloats(Halves halves) {
  return from_bits(__builtin_convertvector(halves, IntVec) << 16);
}

/// They are finite.
INGOT_INLINE Vec from_halves(Halves halves) {
#if defined(__AVX512F__)
  return _mm512_maskz_cvtph_ps(all_lanes, __builtin_bit_cast(__m256i, halves));
#elif defined(__AVX2__)
  return _mm256_cvtph_ps(__builtin_bit_cast(__m128i, halves));
#elif defined(INGOT_NEON)
  return vcvt_f32_f16(vreinterpret_f16_u16(halves));
#else
  // With sign, exponent and fraction in their places, only the exponent's bias is left to correct.
  const IntVec bits = __builtin_convertvector(halves, IntVec);
  return from_bits((bits & 0x8000) << 16 | (bits & 0x7FFF) << 13) * 0x1p112F;
#endif
}

template <int Rows, bool IsBfloat>
INGOT_INLINE void multiply_rows(const GemmJob& job, int64_t row) {
  constexpr int64_t width = narrow_panel_vectors * lanes;
  const auto count_in = [&](int v) { return smaller(lanes, job.columns - v * lanes); };
  Vec sums[Rows][narrow_panel_vectors] = {};
  const auto* weights = reinterpret_cast<const uint16_t*>(job.panel);
  for (int64_t k = 0; k < job.k_size; ++k, weights += width) {
    // Hardware fetches too little ahead across pages.
    constexpr int64_t ahead = 1024;
    INGOT_UNROLL
    for (int64_t line = 0; line < width; line += 32) __builtin_prefetch(weights + ahead + line);
    INGOT_UNROLL
    for (int v = 0; v < narrow_panel_vectors; ++v) {
      const Halves stored = load_halves(weights + v * lanes);
      const Vec wide = IsBfloat ? from_bfloats(stored) : from_halves(stored);
      INGOT_UNROLL
      for (int r = 0; r < Rows; ++r)
        sums[r][v] = multiply_add(wide, job.runs[row + r][k], sums[r][v]);
    }
  }
  INGOT_UNROLL
  for (int v = 0; v < narrow_panel_vectors; ++v) {
    if (count_in(v) <= 0) break;
    const Vec bias = bias_at(job.destination, v * lanes, count_in(v));
    INGOT_UNROLL
    for (int r = 0; r < Rows; ++r)
      deliver(job.destination, row + r, v * lanes, sums[r][v] + bias, count_in(v));
  }
}

template <bool IsBfloat>
[[gnu::flatten]] void multiply_all_rows(const GemmJob job) {
  int64_t row = 0;
  for (; row + 3 <= job.rows; row += 3) multiply_rows<3, IsBfloat>(job, row);
  if (job.rows - row == 2) multiply_rows<2, IsBfloat>(job, row);
  if (job.rows - row == 1) multiply_rows<1, IsBfloat>(job, row);
}

}  // namespace

void multiply_narrow(const GemmJob& job, bool is_bfloat) {
  is_bfloat ? multiply_all_rows<true>(job) : multiply_all_rows<false>(job);
}

}  // namespace ingot::cpu::INGOT_ISA
