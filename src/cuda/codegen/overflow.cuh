// Notices results that are too large for FP16, on their way to memory.
#pragma once

#include "cuda/codegen/common.cuh"

INLINE void report_overflow(const Fault& fault) {
  volatile int& code = fault.record->overflow_code;
  if (code == 0) code = fault.code;
}

/// For results that may be infinite by right, as masks are.
template <int N>
INLINE void check_fp16_range(const float (&results)[N], const Fault& fault, bool is_there = true) {
  constexpr float rounds_to_infinity = 65520;
  float peak = 0;
#pragma unroll
  for (const float result : results) peak = fmaxf(peak, fabsf(result));
  if (peak >= rounds_to_infinity && peak < infinity() && is_there) report_overflow(fault);
}

/// For the results of layers, at half an instruction each, with one test for a whole tile.
class OverflowWatch {
 public:
  template <int N>
  INLINE void add(const float (&results)[N], bool is_there) {
    // An epilogue has few warps to hide a long chain of steps, so only one waits for `peaks_`.
    const u32 higher = larger_sizes(peaks_, peaks_of<0, ceil_div(N, 2)>(results));
    if (is_there) peaks_ = higher;
  }

  INLINE void report(const Fault& fault) const {
    const u32 sizes = peaks_ & without_signs;
    if (sizes >> 16 == u16(infinities) || u16(sizes) == u16(infinities)) report_overflow(fault);
  }

 private:
  static constexpr u32 infinities = 0x7C007C00;
  static constexpr u32 without_signs = 0x7FFF7FFF;

  /// Of two pairs, with any sign. NaN never wins, and before sm_80 only infinities are kept.
  static INLINE u32 larger_sizes(u32 a, u32 b) {
    u32 sizes;
#if __CUDA_ARCH__ >= 860
    asm("max.xorsign.abs.f16x2 %0, %1, %2;" : "=r"(sizes) : "r"(a), "r"(b));
#elif __CUDA_ARCH__ >= 800
    asm("{ .reg .b32 a, b; abs.f16x2 a, %1; abs.f16x2 b, %2; max.f16x2 %0, a, b; }"
        : "=r"(sizes)
        : "r"(a), "r"(b));
#else
    sizes = __vcmpeq2(a & without_signs, infinities) | __vcmpeq2(b & without_signs, infinities);
    sizes &= infinities;
#endif
    return sizes;
  }

  template <int First, int Pairs, int N>
  static INLINE u32 peaks_of(const float (&results)[N]) {
    if constexpr (Pairs == 1) {
      return pack_pair<half>(results[2 * First], results[smaller(2 * First + 1, N - 1)]);
    } else {
      return larger_sizes(peaks_of<First, Pairs / 2>(results),
                          peaks_of<First + Pairs / 2, Pairs - Pairs / 2>(results));
    }
  }

  u32 peaks_ = 0;
};
