// Vectorised reduction of one row.
#pragma once

#include "cpu/microkernels/simd.h"

namespace ingot::cpu::INGOT_ISA {

/// Independent partial results, which hide the latency of combining them.
constexpr int chains = 4;

/// Combines `term(start, count)` over a row, and puts the result into each lane.
template <class Function, class Expr>
INGOT_INLINE Vec fold(int64_t length, float identity, const Function& combine, const Expr& term) {
  Vec partial[chains];
  INGOT_UNROLL
  for (Vec& chain : partial) chain = splat(identity);
  int64_t start = 0;
  for (; start + chains * lanes <= length; start += chains * lanes) {
    INGOT_UNROLL
    for (int i = 0; i < chains; ++i) {
      partial[i] = combine(term(start + i * lanes, lanes), partial[i]);
    }
  }
  Vec result = combine(combine(partial[0], partial[1]), combine(partial[2], partial[3]));
  for (; start < length; start += lanes) {
    const int64_t count = smaller(lanes, length - start);
    result = combine(keep_first(term(start, count), count, identity), result);
  }
  return across_lanes(result, combine);
}

constexpr auto add = [](Vec a, Vec b) { return a + b; };
constexpr auto larger = [](Vec a, Vec b) { return max(a, b); };

}  // namespace ingot::cpu::INGOT_ISA
