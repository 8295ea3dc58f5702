// Chooses a token from one row of logits: greedily, or by temperature, top-k and top-p. Each of the
// three cuts is a radix select, so nothing is sorted. Weights are integers, whose sums do not
// depend on their order, so a seed always gives the same token.
//
// Config: Logit.
#include "cuda/gemm/arrival.cuh"
#include "cuda/ops/block_scan.cuh"
#include "cuda/ops/draw_token_params.cuh"

constexpr int buckets = 1 << digit_bits;
constexpr int token_bits = 3 * digit_bits;
constexpr int distance_bits = 2 * digit_bits;

INLINE int thread_in_grid() { return blockIdx.x * draw_threads + threadIdx.x; }

INLINE void sync_grid(DrawScratch& scratch) {
  volatile u32& passed = scratch.barriers_passed;
  const u32 before = passed;
  const bool is_last = arrives_last(&scratch.arrivals, gridDim.x);
  if (threadIdx.x == 0) {
    if (is_last) passed = before + 1;
    while (passed == before) {
    }
    __threadfence();
  }
  __syncthreads();
}

template <class Visit>
INLINE void for_each_allowed(const DrawParams& p, Visit visit) {
  const auto* logits = static_cast<const Config::Logit*>(p.logits);
  const int threads = gridDim.x * draw_threads;
  for (int first = thread_in_grid(); first < p.words; first += 8 * threads) {
    float own[8];
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const int token = first + i * threads;
      const bool is_banned = token < p.bannable && (p.banned[token / 32] >> token % 32 & 1) != 0;
      own[i] = token < p.words && !is_banned ? widen(logits[token]) : -infinity();
    }
#pragma unroll
    for (int i = 0; i < 8; ++i) visit(first + i * threads, own[i]);
  }
}

INLINE Extremes combined(const Extremes& a, const Extremes& b) {
  const bool prefers_b = b.peak > a.peak || (b.peak == a.peak && b.likeliest < a.likeliest);
  return {scalar::max(a.peak, b.peak), fminf(a.lowest_finite, b.lowest_finite),
          prefers_b ? b.likeliest : a.likeliest};
}

INLINE Extremes no_extremes() { return {-infinity(), infinity(), 0}; }

INLINE Extremes over_warp(Extremes own) {
#pragma unroll
  for (int distance = 1; distance < warp_size; distance *= 2) {
    const auto other = [&](auto value) { return __shfl_xor_sync(all_lanes, value, distance); };
    own = combined(own, {other(own.peak), other(own.lowest_finite), other(own.likeliest)});
  }
  return own;
}

INLINE void write_extremes_of_block(const DrawParams& p) {
  __shared__ Extremes of_warp[draw_threads / warp_size];
  Extremes own = no_extremes();
  for_each_allowed(p, [&](int token, float logit) {
    own = combined(own, {logit, logit > -infinity() ? logit : infinity(), token});
  });
  own = over_warp(own);
  if (threadIdx.x % warp_size == 0) of_warp[threadIdx.x / warp_size] = own;
  __syncthreads();
  if (threadIdx.x > 0) return;
  for (const Extremes& other : of_warp) own = combined(own, other);
  p.scratch->of_block[blockIdx.x] = own;
}

INLINE Extremes extremes_of_all_blocks(const DrawParams& p) {
  Extremes all = no_extremes();
  for (int block = threadIdx.x % warp_size; block < gridDim.x; block += warp_size) {
    const Extremes& one = p.scratch->of_block[block];
    all = combined(all, {__ldcg(&one.peak), __ldcg(&one.lowest_finite), __ldcg(&one.likeliest)});
  }
  return over_warp(all);
}

/// The tokens that have any weight, by a key: their distance from the likeliest, then their number.
class Ranking {
 public:
  struct Cut {
    /// Of all tokens up to the last.
    u64 weight;
    /// Only the last token's key has these bits from `shift` up.
    u64 prefix;
    int shift;
  };

  INLINE Ranking(const DrawParams& p, const Extremes& extremes)
      : p_(p),
        peak_(extremes.peak),
        to_log2_(fminf(log2_of_e / p.temperature, 1e30f)),
        count_shift_(32 + __clz(p.words)),
        weight_bits_(2 * __clz(p.words)) {
    const float widest_gap = fminf(peak_ - extremes.lowest_finite, weight_bits_ / to_log2_);
    to_distance_ = fminf(((1 << distance_bits) - 2) / widest_gap, 1e30f);
  }

  /// Takes the fewest tokens whose count, or whose weight, reaches `target`; or else all.
  INLINE Cut take(u64 target, bool is_count) {
    Cut cut{};
    for (cut.shift = first_shift;; cut.shift -= digit_bits) {
      if (cut.shift > 0 && cut.shift < token_bits && p_.words <= 1 << cut.shift) continue;
      const Bucket found = find_bucket(histogram_within(cut), target, is_count);
      cut.weight += weight_in(found.before);
      cut.prefix |= u64(found.number) << cut.shift;
      if (count_in(found.own) <= 1)
        return {cut.weight + weight_in(found.own), cut.prefix, cut.shift};
      target -= is_count ? count_in(found.before) : weight_in(found.before);
    }
  }

  /// Gives each token's number, key and weight.
  template <class Visit>
  INLINE void for_each(Visit visit) const {
    for_each_allowed(p_, [&](int token, float logit) {
      const float gap = peak_ - logit;
      if (!(gap * to_log2_ < weight_bits_)) return;
      const u64 weight = __float2ull_rn(exp2f(weight_bits_ - gap * to_log2_));
      visit(token, u64(__float2uint_ru(gap * to_distance_)) << token_bits | token, weight);
    });
  }

 private:
  static constexpr int first_shift = token_bits + digit_bits;

  /// With its entry of the histogram, and the sum of those before it.
  struct Bucket {
    int number;
    u64 own;
    u64 before;
  };

  INLINE u64 count_in(u64 entry) const { return entry >> count_shift_; }
  INLINE u64 weight_in(u64 entry) const { return entry - (count_in(entry) << count_shift_); }

  /// Of the next digit. All cuts share that of the first.
  INLINE const u64* histogram_within(const Cut& cut) {
    if (cut.shift == first_shift && used_ > 0) return p_.scratch->histograms[0];
    u64* histogram = p_.scratch->histograms[used_++];
    for_each([&](int /*token*/, u64 key, u64 weight) {
      if ((key ^ cut.prefix) >> cut.shift >> digit_bits != 0) return;
      atomicAdd(histogram + (key >> cut.shift) % buckets, u64{1} << count_shift_ | weight);
    });
    sync_grid(*p_.scratch);
    return histogram;
  }

  /// Where the target is not reached, it gives an empty one behind all the others.
  INLINE Bucket find_bucket(const u64* histogram, u64 target, bool is_count) const {
    constexpr int each = buckets / draw_threads;
    __shared__ Bucket found;
    const auto measure = [&](u64 entry) { return is_count ? count_in(entry) : weight_in(entry); };
    u64 entries[each];
    u64 sum = 0;
#pragma unroll
    for (int i = 0; i < each; ++i) sum += entries[i] = __ldcg(histogram + threadIdx.x * each + i);
    auto [before, total] = scan_block(sum, u64{0}, [](u64 a, u64 b) { return a + b; });
    if (threadIdx.x == 0 && measure(total) < target) found = {0, 0, total};
#pragma unroll
    for (int i = 0; i < each; before += entries[i++]) {
      if (measure(before) < target && target <= measure(before + entries[i])) {
        found = {int(threadIdx.x) * each + i, entries[i], before};
      }
    }
    __syncthreads();
    return found;
  }

  const DrawParams& p_;
  float peak_;
  float to_log2_;
  int count_shift_;
  /// The likeliest token's weight is 2 to this power. No sum of weights then reaches the count.
  int weight_bits_;
  float to_distance_;
  int used_ = 0;
};

extern "C" __global__ void __launch_bounds__(draw_threads)
    draw_token(const __grid_constant__ DrawParams p) {
  const auto publish = [&](int token, float peak) {
    *p.token_on_device = p.result->token = token;
    p.result->peak = peak;
  };
  wait_for_previous_step();
  if (thread_in_grid() == 0) p.result->follows_fault = p.faults->size_and_code != 0;
  write_extremes_of_block(p);
  if (p.temperature == 0) {
    if (!arrives_last(&p.scratch->arrivals, gridDim.x)) return;
    const Extremes all = extremes_of_all_blocks(p);
    if (threadIdx.x == 0) publish(all.likeliest, all.peak);
    return;
  }

  for (int i = thread_in_grid(); i < most_histograms * buckets; i += gridDim.x * draw_threads) {
    p.scratch->histograms[i / buckets][i % buckets] = 0;
  }
  sync_grid(*p.scratch);
  const Extremes all = extremes_of_all_blocks(p);
  if (!(fabsf(all.peak) < infinity())) {
    if (thread_in_grid() == 0) publish(0, all.peak);
    return;
  }
  Ranking ranking(p, all);
  u64 total = ranking.take(p.top_k > 0 ? p.top_k : p.words + i64{1}, true).weight;
  if (p.top_p < 1) total = ranking.take(u64(ceil(p.top_p * total)), false).weight;
  const Ranking::Cut drawn = ranking.take(min(u64(p.uniform * total) + 1, total), false);
  ranking.for_each([&](int token, u64 key, u64 /*weight*/) {
    if ((key ^ drawn.prefix) >> drawn.shift == 0) publish(token, all.peak);
  });
}
