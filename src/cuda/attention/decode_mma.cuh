// Attention of one query for up to eight heads, which are the rows of the tensor cores' left side.
// Keys and values go from global memory straight into the right side, 16 bytes for each lane: the
// order of a sum is free, and so is that of the results' columns.
//
// Config: those of attention_decode.cuh.
#pragma once

#include "cuda/attention/decode_common.cuh"

/// Four neighbouring lanes hold the running softmax of one head.
class RunningSums {
 public:
  INLINE RunningSums(const AttentionParams& p, const Run& run)
      : p_(p), run_(with_head(run, min(line(), heads - 1))) {
    const auto* row = run_.matrix<Config::Input>(p.q) + run.first_query * p.q.row_stride;
#pragma unroll
    for (int slice = 0; slice < key_slices; ++slice) {
      const int column = slice * 32 + quad_lane() * 8;
      queries_[slice] = load_or_zero<8>(row + column, column < Config::head_size);
    }
  }

  /// Takes the warp's share of `Config::round_keys` keys.
  INLINE void attend(int start, int end) {
    const int first = start + threadIdx.x / warp_size * 8 * octets;
    if (first >= end) return;
    Vector keys[octets][key_slices];
    Vector values[octets][2][value_slices];
    load_keys(keys, first, end);
    load_values(values, first, end);
    float scores[octets][4] = {};
#pragma unroll
    for (int i = 0; i < octets * key_slices * 2; ++i) {
      const int octet = i % octets;
      const u32* query = queries_[i / octets / 2].pairs + i / octets % 2 * 2;
      const u32 a[] = {query[0], 0, query[1], 0};
      mma_sync(scores[octet], a, keys[octet][i / octets / 2].pairs + i / octets % 2 * 2);
    }
    weigh(scores, first, end);
#pragma unroll
    for (int octet = 0; octet < octets; octet += 2) add_values(scores + octet, values + octet);
  }

  INLINE void write_for_warp(float (*parts)[part_floats]) {
    const float total = reduce_lanes<4>(total_, Sum());
    if (line() >= heads) return;
    float* part = parts[line()];
#pragma unroll
    for (int i = 0; i < value_slices * 16; ++i) {
      const int column = i / 16 * 64 + (2 * quad_lane() + i / 8 % 2) * 8 + i % 8;
      if (column < columns) part[column] = sums_[i / 16][i % 8][i / 8 % 2];
    }
    if (quad_lane() > 0) return;
    part[columns] = peak_;
    part[columns + 1] = total;
  }

 private:
  /// Of eight keys each.
  static constexpr int octets = Config::round_keys / Config::warps / 8;
  static constexpr int key_slices = ceil_div(Config::head_size, 32);
  static constexpr int value_slices = ceil_div(columns, 64);

  static INLINE int line() { return threadIdx.x % warp_size / 4; }
  static INLINE int quad_lane() { return threadIdx.x % 4; }

  INLINE void load_keys(Vector (&keys)[octets][key_slices], int first, int end) const {
    const auto* rows = run_.matrix<Config::Input, Config::key_group>(p_.k);
#pragma unroll
    for (int i = 0; i < octets * key_slices; ++i) {
      const int key = first + i / key_slices * 8 + line();
      const int column = i % key_slices * 32 + quad_lane() * 8;
      keys[i / key_slices][i % key_slices] = load_or_zero<8>(
          rows + key * p_.k.row_stride + column, key < end && column < Config::head_size);
    }
  }

  /// A lane gets the values of the two keys whose scores it will hold.
  INLINE void load_values(Vector (&values)[octets][2][value_slices], int first, int end) const {
    const auto* rows = run_.matrix<Config::Input, Config::value_group>(p_.v);
#pragma unroll
    for (int i = 0; i < 2 * octets; ++i) {
      const int key = first + i / 2 * 8 + 2 * quad_lane() + i % 2;
#pragma unroll
      for (int slice = 0; slice < value_slices; ++slice) {
        const int column = slice * 64 + line() * 8;
        values[i / 2][i % 2][slice] =
            load_or_zero<8>(rows + key * p_.v.row_stride + column, key < end && column < columns);
      }
    }
  }

  /// Turns products into weights.
  INLINE void weigh(float (&scores)[octets][4], int first, int end) {
    float peak = peak_;
#pragma unroll
    for (int i = 0; i < 2 * octets; ++i) {
      const int key = first + i / 2 * 8 + 2 * quad_lane() + i % 2;
      float& score = scores[i / 2][i % 2];
      score = biased_score(score, p_, run_, run_.first_query, min(key, end - 1));
      if (key >= end) score = -infinity();
      peak = fmaxf(peak, score);
    }
    peak = reduce_lanes<4>(peak, Larger());
    const float decay = decay_to(peak, peak_);
    peak_ = peak;
    total_ *= decay;
#pragma unroll
    for (int i = 0; i < value_slices * 16; ++i) sums_[i / 16][i % 8][i / 8 % 2] *= decay;
#pragma unroll
    for (int i = 0; i < 2 * octets; ++i) {
      total_ += scores[i / 2][i % 2] = decay_to(peak, scores[i / 2][i % 2]);
    }
  }

  /// For two octets. Product `i` of a slice takes column `i` of each lane's vector.
  INLINE void add_values(const float (*weights)[4], const Vector (*values)[2][value_slices]) {
    const u32 a[] = {pack_pair<Config::Input>(weights[0][0], weights[0][1]), 0,
                     pack_pair<Config::Input>(weights[1][0], weights[1][1]), 0};
#pragma unroll
    for (int slice = 0; slice < value_slices; ++slice) {
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        const auto of_octet = [&](int octet) {
          return __byte_perm(values[octet][0][slice].pairs[i / 2],
                             values[octet][1][slice].pairs[i / 2], i % 2 == 0 ? 0x5410 : 0x7632);
        };
        const u32 b[] = {of_octet(0), of_octet(1)};
        float sums[] = {sums_[slice][i][0], sums_[slice][i][1], 0, 0};
        mma_sync(sums, a, b);
        sums_[slice][i][0] = sums[0];
        sums_[slice][i][1] = sums[1];
      }
    }
  }

  const AttentionParams& p_;
  Run run_;
  Vector queries_[key_slices];
  float peak_ = -infinity();
  float total_ = 0;
  float sums_[value_slices][8][2] = {};
};
