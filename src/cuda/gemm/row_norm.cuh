// A LayerNorm or RMSNorm that is folded into the GEMM after it; see folded_norm.h. The GEMM takes
// the rows as they are, each warp finds their statistics while they pass through shared memory, and
// then scales its sums.
//
// Config: Input, centers_rows, stores_norm, has_whole_blocks.
#pragma once

#include "cuda/gemm/ampere.cuh"
#include "cuda/gemm/tile_epilogue.cuh"

/// For a thread that has `Blocks` blocks of two rows, which are 64 apart, and `Groups` groups.
template <int Blocks, int Groups>
class RowNorm {
 public:
  INLINE RowNorm(const ConvParams& p, const RowNormParams& norm, SuccessiveRows<64> rows,
                 int first_filter)
      : p_(p), norm_(norm), rows_(rows), weight_scale_(*norm.weight_scale) {
#pragma unroll
    for (int group = 0; group < Groups; ++group) {
      offsets_[group] = load<run_length>(norm.filter_offsets + first_filter + group * filter_group +
                                         threadIdx.x % 4 * run_length);
    }
    // The tiles of a row share out the normalised rows that are to be stored.
    first_channel_ = (first_filter / (Groups * filter_group) * 4 + threadIdx.x % 4) * run_length;
    if (Config::stores_norm && first_channel_ < p.channels) stretch_ = load_stretch(first_channel_);
  }

  /// `warp_rows` are the warp's first rows in a stage.
  INLINE void observe(const char* warp_rows, bool is_first_block, int channels_left) {
    const int row = threadIdx.x % warp_size / 4;
#pragma unroll
    for (int index = 0; index < count; ++index) {
      const auto* start = reinterpret_cast<const Config::Input*>(
          warp_rows + (index / 2 * 64 + index % 2 * 8 + row) * widest_row_bytes);
      // Sums are taken around one of the row's values, so that a large mean cancels nothing.
      if (Config::centers_rows && is_first_block) {
        shifts_[index] = twice(-damping * widen(*start));
      }
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const int piece = threadIdx.x % 4 + (row + half) % 2 * 4;
        const bool exists = Config::has_whole_blocks || (piece ^ row) * run_length < channels_left;
        auto values = load<run_length>(start + piece * run_length);
#pragma unroll
        for (u32& pair : values.pairs) {
          if (Config::centers_rows)
            pair = exists ? fma_pairs<Config::Input>(pair, twice(damping), shifts_[index]) : 0;
        }
        add_moments(moments_[index], values.pairs);
        add_moments(moments_[index], values.pairs + 2);
      }
    }
  }

  template <class Sums>
  INLINE void apply(Sums& sums) {
    float means[count];
    float factors[count];
#pragma unroll
    for (int index = 0; index < count; ++index) {
      const float drift = Config::centers_rows ? own_row(moments_[index] + 2) / damping : 0;
      const float variance = own_row(moments_[index]) / (damping * damping) - drift * drift;
      means[index] = drift - Packed<Config::Input, 2>{shifts_[index]}[0] / damping;
      // The sums of a row of equal values hold only rounding errors.
      factors[index] = variance <= 0 && norm_.epsilon > 0 ? 0 : rsqrtf(variance + norm_.epsilon);
#pragma unroll
      for (int i = 0; i < Groups * run_length; ++i) {
        auto& sum = sums[index / 2][i / 2 * 4 + index % 2 * 2 + i % 2];
        sum = sum * (factors[index] * weight_scale_) + offsets_[i / run_length][i % run_length];
      }
    }
    if constexpr (Config::stores_norm) store_rows(means, factors);
  }

 private:
  static constexpr int count = 2 * Blocks;

  /// Some channels of each of the thread's rows.
  struct Stretch {
    Packed<Config::Input, run_length> values[count];
    Packed<float, run_length> scale;
    Packed<float, run_length> bias;
  };

  /// Keeps the difference of two values within their type's range.
  static constexpr float damping = Config::centers_rows ? 0.5f : 1;

  static INLINE u32 twice(float value) { return pack_pair<Config::Input>(value, value); }

  /// Multiplies eight rows, and eight of ones below them, with the rows' transpose. That leaves the
  /// sums of squares on the upper diagonal, and the plain sums on the lower one.
  static INLINE void add_moments(float (&moments)[4], const u32* pairs) {
    mma_sync(moments, {pairs[0], twice(1), pairs[1], twice(1)}, pairs);
  }

  /// The mean that a diagonal holds for the thread's row.
  INLINE float own_row(const float* diagonal) const {
    const int row = threadIdx.x % warp_size / 4;
    const float sum =
        __shfl_sync(all_lanes, row % 2 == 0 ? diagonal[0] : diagonal[1], 4 * row + row / 2);
    return sum * norm_.reciprocal_length;
  }

  INLINE Stretch load_stretch(int channel) const {
    Stretch stretch;
#pragma unroll
    for (int index = 0; index < count; ++index) {
      stretch.values[index] = load<run_length>(static_cast<const Config::Input*>(p_.input) +
                                               i64(rows_.readable(index)) * p_.channels + channel);
    }
    stretch.scale = load<run_length>(norm_.scale + channel);
    stretch.bias = load<run_length>(norm_.bias + channel);
    return stretch;
  }

  INLINE void store_rows(const float (&means)[count], const float (&factors)[count]) {
    const int step = ceil_div(p_.filters, Groups * filter_group) * 4 * run_length;
#pragma unroll 1
    for (int channel = first_channel_; channel < p_.channels; channel += step) {
      if (channel > first_channel_) stretch_ = load_stretch(channel);
#pragma unroll
      for (int index = 0; index < count; ++index) {
        float results[run_length];
#pragma unroll
        for (int i = 0; i < run_length; ++i) {
          const float standard = (stretch_.values[index][i] - means[index]) * factors[index];
          results[i] = standard * stretch_.scale[i] + stretch_.bias[i];
        }
        if (!rows_.has(index)) continue;
        store(static_cast<Config::Input*>(norm_.output) + i64(rows_[index]) * p_.channels + channel,
              results);
      }
    }
  }

  const ConvParams& p_;
  const RowNormParams& norm_;
  SuccessiveRows<64> rows_;
  float weight_scale_;
  Packed<float, run_length> offsets_[Groups];
  u32 shifts_[count] = {};
  float moments_[count][4] = {};
  int first_channel_;
  Stretch stretch_;
};
