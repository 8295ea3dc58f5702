// How microkernels add the bias, finish their sums and store them.
#pragma once

#include "cpu/microkernels/kernels.h"
#include "cpu/microkernels/simd.h"

namespace ingot::cpu::INGOT_ISA {

INGOT_INLINE Vec bias_at(const Destination& to, int64_t column, int64_t count) {
  return to.bias != nullptr ? load(to.bias + column, count) : Vec{};
}

/// Finishes and stores `count` sums, which hold their bias already.
INGOT_INLINE void deliver(const Destination& to, int64_t row, int64_t column, Vec sum,
                          int64_t count) {
  if (to.residual != nullptr) sum += load(to.residual + row * to.residual_stride + column, count);
  store(to.output + row * to.output_stride + column, clamp(sum, to.low, to.high), count);
}

}  // namespace ingot::cpu::INGOT_ISA
