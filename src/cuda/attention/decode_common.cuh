// What the two ways of taking keys in attention_decode.cuh share.
#pragma once

#include "cuda/attention/attention_common.cuh"

constexpr int threads = Config::warps * warp_size;
constexpr int heads = Config::block_heads;
constexpr int columns = Config::value_head_size;
/// A part of a head's result: the weighted sums, and then the peak score and the total weight.
constexpr int part_floats = columns + 2;

using Vector = Packed<Config::Input, 8>;

/// What to multiply sums by that were taken relative to `peak`.
INLINE float decay_to(float higher_peak, float peak) {
  return fast_exp(peak - shift_for(higher_peak));
}

INLINE Run with_head(Run run, int further) {
  run.head += further;
  return run;
}
