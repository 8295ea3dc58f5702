// Attention of one query for a few heads, without tensor cores. A team of neighbouring lanes takes
// a key at a time, and each lane eight of its columns.
//
// Config: team_lanes, and those of attention_decode.cuh.
#pragma once

#include "cuda/attention/decode_common.cuh"

constexpr int teams = threads / Config::team_lanes;
constexpr int keys_in_flight = Config::round_keys / teams;

INLINE int lane_column() { return threadIdx.x % Config::team_lanes * 8; }

/// A lane's eight columns of the running softmax of each head.
class RunningSums {
 public:
  INLINE RunningSums(const AttentionParams& p, const Run& run) : p_(p), run_(run) {
#pragma unroll
    for (int h = 0; h < heads; ++h) {
      const auto* row =
          with_head(run, h).matrix<Config::Input>(p.q) + run.first_query * p.q.row_stride;
      queries_[h] = load_or_zero<8>(row + lane_column(), lane_column() < Config::head_size);
      peaks_[h] = -infinity();
    }
  }

  /// Takes the thread's share of `Config::round_keys` keys.
  INLINE void attend(int start, int end) {
    const int first = start + threadIdx.x / Config::team_lanes;
    const auto* key_rows = run_.matrix<Config::Input, Config::key_group>(p_.k) + lane_column();
    const auto* value_rows = run_.matrix<Config::Input, Config::value_group>(p_.v) + lane_column();
    Vector keys[keys_in_flight];
    Vector values[keys_in_flight];
    float scores[heads][keys_in_flight];
#pragma unroll
    for (int i = 0; i < keys_in_flight; ++i) {
      const int key = first + i * teams;
      keys[i] = load_or_zero<8>(key_rows + key * p_.k.row_stride,
                                key < end && lane_column() < Config::head_size);
      values[i] =
          load_or_zero<8>(value_rows + key * p_.v.row_stride, key < end && lane_column() < columns);
    }
#pragma unroll
    for (int i = 0; i < keys_in_flight; ++i) {
      const int key = first + i * teams;
#pragma unroll
      for (int h = 0; h < heads; ++h) {
        float product = 0;
#pragma unroll
        for (int c = 0; c < 8; ++c) product += queries_[h][c] * keys[i][c];
        product = reduce_lanes<Config::team_lanes>(product, Sum());
        const float score =
            biased_score(product, p_, with_head(run_, h), run_.first_query, min(key, end - 1));
        scores[h][i] = key < end ? score : -infinity();
      }
    }
#pragma unroll
    for (int h = 0; h < heads; ++h) add(h, scores[h], values);
  }

  /// Merges the teams of the warp, and writes a part for each head.
  INLINE void write_for_warp(float (*parts)[part_floats]) {
    const auto over_teams = [](float value, auto combine) {
#pragma unroll
      for (int distance = Config::team_lanes; distance < warp_size; distance *= 2) {
        value = combine(value, __shfl_xor_sync(all_lanes, value, distance));
      }
      return value;
    };
    const int lane = threadIdx.x % warp_size;
#pragma unroll
    for (int h = 0; h < heads; ++h) {
      const float peak = over_teams(peaks_[h], Larger());
      const float decay = decay_to(peak, peaks_[h]);
      const float total = over_teams(totals_[h] * decay, Sum());
#pragma unroll
      for (int c = 0; c < 8; ++c) {
        const float sum = over_teams(sums_[h][c] * decay, Sum());
        if (lane < columns / 8) parts[h][lane_column() + c] = sum;
      }
      if (lane > 0) continue;
      parts[h][columns] = peak;
      parts[h][columns + 1] = total;
    }
  }

 private:
  INLINE void add(int h, const float (&scores)[keys_in_flight],
                  const Vector (&values)[keys_in_flight]) {
    float peak = peaks_[h];
#pragma unroll
    for (const float score : scores) peak = fmaxf(peak, score);
    const float decay = decay_to(peak, peaks_[h]);
    peaks_[h] = peak;
    totals_[h] *= decay;
#pragma unroll
    for (float& sum : sums_[h]) sum *= decay;
#pragma unroll
    for (int i = 0; i < keys_in_flight; ++i) {
      const float weight = decay_to(peak, scores[i]);
      totals_[h] += weight;
#pragma unroll
      for (int c = 0; c < 8; ++c) sums_[h][c] += weight * values[i][c];
    }
  }

  const AttentionParams& p_;
  const Run& run_;
  Vector queries_[heads];
  float peaks_[heads];
  float totals_[heads] = {};
  float sums_[heads][8] = {};
};
