// The online softmax of FlashAttention, which lies between the tensor cores' two products.
//
// Config, besides attention_common.cuh's: has_positive_scale.
#pragma once

#include "cuda/attention/attention_fragments.cuh"

template <int Keys>
struct BiasTiles {
  BiasTile<Config::FirstBias, Keys> first;
  BiasTile<Config::SecondBias, Keys> second;
};

/// The factors that bring what a thread's two rows have summed so far to their new peaks.
struct Decay {
  template <int Count>
  INLINE void apply(float (&sums)[Count]) const {
#pragma unroll
    for (int i = 0; i < Count; ++i) sums[i] *= factors[row_of(i)];
  }

  INLINE bool matters_to_warp() const {
    return __any_sync(all_lanes, factors[0] != 1 || factors[1] != 1);
  }

  float factors[2];
};

class RunningSoftmax {
 public:
  INLINE RunningSoftmax(const AttentionParams& p, const Run& run, const SeenKeys& seen,
                        int warp_query)
      : p_(p),
        run_(run),
        seen_(seen),
        query_(upper_query(warp_query)),
        seen_by_all_{seen.begin(warp_query + 15), seen.end(warp_query)},
        first_bias_(run.matrix<Config::FirstBias::Type>(p.biases[0].stack)),
        second_bias_(run.matrix<Config::SecondBias::Type>(p.biases[1].stack)) {}

  template <int Keys>
  INLINE BiasTiles<Keys> load_biases(int first_key) const {
    return {{p_, first_bias_, query_, first_key}, {p_, second_bias_, query_, first_key}};
  }

  /// Turns products into weights. With `IsLazy` a row keeps its peak until a weight would pass 256,
  /// so after the first tile there is seldom anything to rescale.
  template <bool IsLazy, int Keys>
  INLINE Decay weigh(float (&scores)[Keys / 2], BiasTiles<Keys>& biases, int first_key) {
#pragma unroll
    for (int i = 0; Config::has_softcap && i < Keys / 2; ++i) {
      scores[i] = fast_tanh(scores[i] * p_.capped_scale);
    }
    // Without a bias, one multiply-add can scale and shift. A bias of the lowest float would
    // overflow in it.
    const bool has_first = biases.first.matters();
    const bool has_second = biases.second.matters();
    const bool scales_early = has_first || has_second || !Config::has_positive_scale;
    if (scales_early) {
#pragma unroll
      for (float& score : scores) score *= p_.scale;
      if (has_first) biases.first.add_to(scores);
      if (has_second) biases.second.add_to(scores);
    }
    if (first_key + Keys > seen_by_all_.end ||
        (Config::has_left_window && first_key < seen_by_all_.begin)) {
      hide(scores, first_key);
    }

    const float pending_scale = scales_early ? 1 : p_.scale;
    Decay decay;
    float shifts[2];
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      float peak = fmaxf(peak_of(scores, row) * pending_scale, peaks_[row]);
      if (IsLazy && peak - peaks_[row] <= 8 / log2_of_e) peak = peaks_[row];
      shifts[row] = shift_for(peak);
      decay.factors[row] = fast_exp(peaks_[row] - shifts[row]);
      peaks_[row] = peak;
      totals_[row] *= decay.factors[row];
    }
    if (scales_early) {
#pragma unroll
      for (int i = 0; i < Keys / 2; ++i) scores[i] -= shifts[row_of(i)];
    }
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      // After tiles at the lowest float, a hidden score must not meet an infinite offset.
      const float offset =
          scales_early ? 0 : fminf(-shifts[row] * log2_of_e, -scalar::lowest<bfloat>);
#pragma unroll
      for (int i = 0; i < Keys / 4; ++i) {
        float& score = scores[in_row(row, i)];
        score = fast_exp2(score * (pending_scale * log2_of_e) + offset);
        totals_[row] += score;
      }
    }
    return decay;
  }

  template <int Count>
  INLINE void write_results(const float (&sums)[Count]) const {
    const int end_column = min(run_.first_column + Config::part_width, Config::value_head_size);
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      const Normaliser normalise(reduce_lanes<4>(totals_[row], Sum()), p_.keys);
      const int query = query_ + 8 * row;
      auto* target = run_.matrix<Config::Output>(p_.output) + query * p_.output.row_stride;
#pragma unroll
      for (int column = 0; column < Config::part_width; column += 32) {
        float pairs[4][2] = {};
#pragma unroll
        for (int i = 0; i < 8 && column + i / 2 * 8 < Config::part_width; ++i) {
          pairs[i / 2][i % 2] = normalise(sums[column / 2 + in_row(row, i)]);
        }
        write_pairs(pairs, target, run_.first_column + column, query < p_.queries ? end_column : 0,
                    p_, run_);
      }
    }
  }

 private:
  template <int Count>
  INLINE void hide(float (&scores)[Count], int first_key) const {
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      const int begin = seen_.begin(query_ + 8 * row) - first_key - lane_column();
      const int end = seen_.end(query_ + 8 * row) - first_key - lane_column();
#pragma unroll
      for (int i = 0; i < Count / 2; ++i) {
        const int key = column_of(in_row(row, i));
        if (key >= end || (Config::has_left_window && key < begin)) {
          scores[in_row(row, i)] = -infinity();
        }
      }
    }
  }

  /// Two chains of comparisons hide each other's latency.
  template <int Count>
  static INLINE float peak_of(const float (&scores)[Count], int row) {
    float peaks[] = {scores[in_row(row, 0)], scores[in_row(row, 1)]};
#pragma unroll
    for (int i = 2; i < Count / 2; ++i) peaks[i % 2] = fmaxf(peaks[i % 2], scores[in_row(row, i)]);
    return reduce_lanes<4>(fmaxf(peaks[0], peaks[1]), Larger());
  }

  const AttentionParams& p_;
  Run run_;
  SeenKeys seen_;
  int query_;
  /// By all of the warp's queries.
  KeyRange seen_by_all_;
  const Config::FirstBias::Type* first_bias_;
  const Config::SecondBias::Type* second_bias_;
  float peaks_[2] = {-infinity(), -infinity()};
  float totals_[2] = {};
};
