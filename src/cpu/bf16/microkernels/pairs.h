// Rounding to BF16, and the members of `BfloatKernels`.
#pragma once

#include "cpu/bf16/bfloat_kernels.h"
#include "cpu/microkernels/destination.h"
#include "cpu/microkernels/entry_points.h"

namespace ingot::cpu::INGOT_ISA {

/// Rounds up to two vectors of numbers. Zeros follow them.
INGOT_INLINE Vec load_as_pairs(const float* from, int64_t count) {
  const Vec low = load(from, smaller(count, lanes));
  const Vec high = count > lanes ? load(from + lanes, count - lanes) : Vec{};
  return __builtin_bit_cast(Vec, _mm512_cvtne2ps_pbh(high, low));
}

void multiply_pairs(const GemmJob& job);
void gather_block(const GatherJob& job);
void prepare_amx();
void multiply_on_amx(const AmxGemmJob& job);

}  // namespace ingot::cpu::INGOT_ISA
