// Arguments of the kernel that chooses a token, shared with the host.
#pragma once

#include "cuda/codegen/params.cuh"

namespace ingot::cuda {

constexpr int draw_threads = 256;
constexpr int most_draw_blocks = 64;
constexpr int digit_bits = 11;
/// Three cuts, of at most five digits each.
constexpr int most_histograms = 15;

struct Extremes {
  /// NaN if any logit is that.
  float peak;
  float lowest_finite;
  int likeliest;
};

/// What the blocks tell each other.
struct DrawScratch {
  /// Each entry has a count above a weight.
  unsigned long long histograms[most_histograms][1 << digit_bits];
  Extremes of_block[most_draw_blocks];
  unsigned arrivals;
  unsigned barriers_passed;
};

struct DrawResult {
  i64 token;
  float peak;
  int follows_fault;
};

struct DrawParams {
  const void* logits;
  /// A bit for each token below `bannable`.
  const unsigned* banned;
  int bannable;
  int words;
  double temperature;
  i64 top_k;
  double top_p;
  double uniform;
  const FaultRecord* faults;
  DrawScratch* scratch;
  i64* token_on_device;
  DrawResult* result;
};

}  // namespace ingot::cuda
