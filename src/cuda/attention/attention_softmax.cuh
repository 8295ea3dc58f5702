// The part of attention that lies between the tensor cores' two products, and after them.
//
// A thread holds two queries, 8 apart. In each run of four sums, the first two are the upper one's.
//
// Config, besides attention_common.cuh's: mask_varies_by_query, mask_is_contiguous,
// has_positive_scale.
#pragma once

#include "cuda/attention/attention_common.cuh"

constexpr int mask_rows = Config::mask_varies_by_query ? 2 : 1;
constexpr float log2_of_e = 1.44269504f;

INLINE float fast_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

/// A thread's part of the mask for `Keys` keys. Unless `IsWhole`, some may lie beyond the last.
template <int Keys, bool IsWhole>
struct MaskTile {
  /// The key of score `i`.
  INLINE int key(int i) const { return first_key + i / 4 * 8 + threadIdx.x % 4 * 2 + i % 2; }

  int first_key;
  float values[Keys / 2];
};

class RunningSoftmax {
 public:
  INLINE RunningSoftmax(const AttentionParams& p, const Head& head, int warp_query)
      : p_(p), head_(head), query_(warp_query + threadIdx.x % warp_size / 4) {
#pragma unroll
    for (int row = 0; Config::has_mask && row < mask_rows; ++row) {
      const int query = Config::mask_varies_by_query ? min(query_ + 8 * row, p.queries - 1) : 0;
      masks_[row] = head.matrix<Config::Mask>(p.mask) + query * p.mask.strides[2];
    }
  }

  template <int Keys, bool IsWhole>
  INLINE MaskTile<Keys, IsWhole> load_mask(int first_key) const {
    MaskTile<Keys, IsWhole> mask{first_key};
    const i64 stride = Config::mask_is_contiguous ? 1 : p_.mask.strides[3];
#pragma unroll
    for (int i = 0; Config::has_mask && i < Keys / 2; ++i) {
      const int key = IsWhole ? mask.key(i) : min(mask.key(i), p_.keys - 1);
      const int row = i / 2 % 2;
      mask.values[i] = row < mask_rows ? widen(masks_[row % mask_rows][key * stride])
                                       : mask.values[larger(i - 2, 0)];
    }
    return mask;
  }

  /// Turns scores into weights, and rescales what has been summed so far to the new peaks.
  template <int Keys, bool IsWhole, int Count>
  INLINE void weigh(float (&scores)[Keys / 2], const MaskTile<Keys, IsWhole>& mask,
                    float (&sums)[Count]) {
#pragma unroll
    for (int i = 0; i < Keys / 2; ++i) {
      if (!scales_late) scores[i] *= p_.scale;
      if (Config::has_mask) scores[i] += mask.values[i];
      if (!IsWhole && mask.key(i) >= p_.keys) scores[i] = -infinity();
    }
    const float factor = p_.scale * log2_of_e;
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      const auto in_row = [&](int i) { return i / 2 * 4 + 2 * row + i % 2; };
      float peak = scores[in_row(0)];
#pragma unroll
      for (int i = 1; i < Keys / 4; ++i) peak = fmaxf(peak, scores[in_row(i)]);
      peak = fmaxf(reduce_lanes<4>(peak, Larger()) * (scales_late ? factor : 1), peaks_[row]);
      const float shift = shift_for(peak);
      const float decay = fast_exp2((peaks_[row] - shift) * (scales_late ? 1 : log2_of_e));
      peaks_[row] = peak;
      totals_[row] *= decay;
#pragma unroll
      for (int i = 0; i < Count / 2; ++i) sums[in_row(i)] *= decay;
#pragma unroll
      for (int i = 0; i < Keys / 4; ++i) {
        float& score = scores[in_row(i)];
        score = fast_exp2(scales_late ? score * factor - shift : (score - shift) * log2_of_e);
        totals_[row] += score;
      }
    }
  }

  template <int Count>
  INLINE void write_results(const float (&sums)[Count]) const {
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      const Normaliser normalise(reduce_lanes<4>(totals_[row], Sum()), p_.keys);
      const int query = query_ + 8 * row;
      auto* target = head_.matrix<Config::Output>(p_.output) + query * p_.output.strides[2];
#pragma unroll
      for (int column = 0; column < Config::value_head_size; column += 32) {
        float pairs[4][2] = {};
#pragma unroll
        for (int i = 0; i < 8 && column + i / 2 * 8 < Config::value_head_size; ++i) {
          pairs[i / 2][i % 2] = normalise(sums[column / 2 + i / 2 * 4 + 2 * row + i % 2]);
        }
        write_pairs(pairs, target, column,
                    query < p_.queries ? Config::value_head_size - column : 0);
      }
    }
  }

 private:
  /// One multiply-add can then scale and shift. A mask's constants could overflow in it.
  static constexpr bool scales_late = !Config::has_mask && Config::has_positive_scale;

  /// Four lanes hold 32 columns, of which `room` exist. They trade pairs, so each writes a run.
  template <class Output>
  INLINE void write_pairs(float (&pairs)[4][2], Output* row, int column, int room) const {
    const int lane = threadIdx.x % 4;
    if constexpr (is_paired<Output>) {
      Packed<Output, 8> run;
      for (int i = 0; i < 4; ++i) run.pairs[i] = pack_pair<Output>(pairs[i][0], pairs[i][1]);
      trade(run.pairs);
      if (8 * lane < room) reinterpret_cast<Packed<Output, 8>*>(row + column)[lane] = run;
    } else if constexpr (is_quantized_type<Output>) {
      u32 quantized[4];
      for (int i = 0; i < 4; ++i) {
        const int first = min(column + 8 * i, Config::value_head_size - 8) + 2 * lane;
        scale_for_quantization<Config::has_column_factors>(
            pairs[i], p_.quantization, head_.head * Config::value_head_size + first);
        quantized[i] = pack_quantized<Output>(pairs[i][0], pairs[i][1], 0, 0);
      }
      trade(quantized);
      const Packed<Output, 8> run{__byte_perm(quantized[0], quantized[1], 0x5410),
                                  __byte_perm(quantized[2], quantized[3], 0x5410)};
      if (8 * lane < room) reinterpret_cast<Packed<Output, 8>*>(row + column)[lane] = run;
    } else {
      for (int i = 0; i < 4; ++i) {
        if (8 * i < room) store(row + column + 8 * i + 2 * lane, pairs[i]);
      }
    }
  }

  /// Transposes the words of four neighbouring lanes.
  static INLINE void trade(u32 (&words)[4]) {
    for (int distance = 1; distance < 4; distance *= 2) {
      for (int i = 0; i < 4; ++i) {
        if (i & distance) continue;
        const bool is_upper = threadIdx.x & distance;
        u32& low = words[i];
        u32& high = words[i + distance];
        const u32 traded = __shfl_xor_sync(all_lanes, is_upper ? low : high, distance);
        low = is_upper ? traded : low;
        high = is_upper ? high : traded;
      }
    }
  }

  const AttentionParams& p_;
  Head head_;
  int query_;
  const Config::Mask* masks_[mask_rows];
  float peaks_[2] = {-infinity(), -infinity()};
  float totals_[2] = {};
};

/// The weights of 16 keys, as the left side of a product.
INLINE void pack_weights(u32 (&fragment)[4], const float* weights) {
#pragma unroll
  for (int i = 0; i < 4; ++i)
    fragment[i] = pack_pair<Config::Input>(weights[2 * i], weights[2 * i + 1]);
}
