// The statistics that reductions, softmax and norms take. Each type has
//   none()             that of no elements,
//   of(each, count)    that of the values in one thread's registers, which `each` visits,
//   merge(a, b)        that of two sets together,
//   finish(count, e)   a function from an element to the step's result for it.
// Merging in a fixed order gives the same bits in every run.
#pragma once

#include "cuda/codegen/scalar.cuh"
#include "cuda/reduction/params.cuh"

struct Adding {
  static INLINE float identity() { return 0; }
  static INLINE float combine(float a, float b) { return a + b; }
};
struct Multiplying {
  static INLINE float identity() { return 1; }
  static INLINE float combine(float a, float b) { return a * b; }
};
struct Maximising {
  static INLINE float identity() { return -infinity(); }
  static INLINE float combine(float a, float b) { return scalar::max(a, b); }
};
struct Minimising {
  static INLINE float identity() { return infinity(); }
  static INLINE float combine(float a, float b) { return scalar::min(a, b); }
};

template <class Rule, bool IsMean = false>
struct Total {
  float total;

  static INLINE Total none() { return {Rule::identity()}; }
  template <class Each>
  static INLINE Total of(Each each, float /*count*/) {
    Total result = none();
    each([&](float x) { result.total = Rule::combine(result.total, x); });
    return result;
  }
  static INLINE Total merge(Total a, Total b) { return {Rule::combine(a.total, b.total)}; }

  struct Result {
    float total;
    INLINE float operator()(float /*x*/) const { return total; }
  };
  INLINE Result finish(float count, float /*epsilon*/) const {
    return {IsMean ? total / count : total};
  }
};

struct SumOfSquares {
  float squares;

  static INLINE SumOfSquares none() { return {0}; }
  template <class Each>
  static INLINE SumOfSquares of(Each each, float /*count*/) {
    float squares = 0;
    each([&](float x) { squares += x * x; });
    return {squares};
  }
  static INLINE SumOfSquares merge(SumOfSquares a, SumOfSquares b) {
    return {a.squares + b.squares};
  }

  struct Result {
    float factor;
    INLINE float operator()(float x) const { return x * factor; }
  };
  INLINE Result finish(float count, float epsilon) const {
    return {rsqrtf(squares * (1 / count) + epsilon)};
  }
};

/// The squares are taken about the mean, and merged by Chan's formula, so a large mean cancels
/// nothing.
struct Moments {
  float count;
  float mean;
  float squares;

  static INLINE Moments none() { return {0, 0, 0}; }
  template <class Each>
  static INLINE Moments of(Each each, float count) {
    const float mean = __fdividef(Total<Adding>::of(each, count).total, fmaxf(count, 1));
    float squares = 0;
    each([&](float x) { squares += (x - mean) * (x - mean); });
    return {count, mean, squares};
  }
  static INLINE Moments merge(Moments a, Moments b) {
    const float count = a.count + b.count;
    const float share = a.count == 0 ? 1 : __fdividef(b.count, count);
    const float gap = b.mean - a.mean;
    return {count, a.mean + gap * share, a.squares + b.squares + gap * (gap * (a.count * share))};
  }

  struct Result {
    float mean;
    float factor;
    INLINE float operator()(float x) const { return (x - mean) * factor; }
  };
  INLINE Result finish(float whole_count, float epsilon) const {
    return {mean, rsqrtf(squares * (1 / whole_count) + epsilon)};
  }
};

/// Online softmax: the sum of exp(x - peak).
struct Powers {
  float peak;
  float sum;

  /// A set that is all masked must add 0 to the others, and not NaN.
  static INLINE float shift_for(float peak) { return peak == -infinity() ? 0 : peak; }

  static INLINE Powers none() { return {-infinity(), 0}; }
  template <class Each>
  static INLINE Powers of(Each each, float /*count*/) {
    Powers result = none();
    each([&](float x) { result.peak = fmaxf(result.peak, x); });
    const float shift = shift_for(result.peak);
    each([&](float x) { result.sum += fast_exp(x - shift); });
    return result;
  }
  static INLINE Powers merge(Powers a, Powers b) {
    const float peak = fmaxf(a.peak, b.peak);
    const float shift = shift_for(peak);
    return {peak, a.sum * fast_exp(a.peak - shift) + b.sum * fast_exp(b.peak - shift)};
  }

  struct Result {
    float peak;
    float factor;
    INLINE float operator()(float x) const { return fast_exp(x - peak) * factor; }
  };
  INLINE Result finish(float /*count*/, float /*epsilon*/) const { return {peak, 1 / sum}; }
};

/// The same sum less the peak's own 1, so that a logarithm near 0 keeps its digits.
struct ExcessPowers {
  float peak;
  float excess;

  static INLINE ExcessPowers none() { return {-infinity(), -1}; }
  template <class Each>
  static INLINE ExcessPowers of(Each each, float /*count*/) {
    float peak = -infinity();
    each([&](float x) { peak = fmaxf(peak, x); });
    float ties = -1;
    float rest = 0;
    each([&](float x) {
      ties += x == peak ? 1 : 0;
      rest += x == peak ? 0 : fast_exp(x - peak);
    });
    return {peak, ties + rest};
  }
  static INLINE ExcessPowers merge(ExcessPowers a, ExcessPowers b) {
    const ExcessPowers high = a.peak >= b.peak ? a : b;
    const ExcessPowers low = a.peak >= b.peak ? b : a;
    const float factor = low.peak == high.peak ? 1 : fast_exp(low.peak - high.peak);
    return {high.peak, high.excess + (1 + low.excess) * factor};
  }

  struct Result {
    float peak;
    float logarithm;
    INLINE float operator()(float x) const { return (x - peak) - logarithm; }
  };
  INLINE Result finish(float /*count*/, float /*epsilon*/) const {
    return {peak, peak == infinity() ? not_a_number() : log1pf(excess)};
  }
};

/// Merges over aligned groups of `Lanes` lanes, and gives each lane the result.
template <int Lanes, class S>
INLINE S merge_lanes(S own) {
  static_assert(sizeof(S) <= most_statistic_bytes);
  constexpr int count = sizeof(S) / sizeof(float);
#pragma unroll
  for (int distance = Lanes / 2; distance > 0; distance /= 2) {
    float words[count];
    memcpy(words, &own, sizeof own);
#pragma unroll
    for (float& word : words) word = __shfl_xor_sync(all_lanes, word, distance);
    S other;
    memcpy(&other, words, sizeof other);
    own = S::merge(own, other);
  }
  return own;
}

/// The same over a part of a warp, or over the whole block. A kernel may call this once for each
/// type.
template <int Threads, class S>
INLINE S merge_threads(S own) {
  own = merge_lanes<smaller(Threads, warp_size)>(own);
  if constexpr (Threads > warp_size) {
    constexpr int warps = Threads / warp_size;
    __shared__ S of_warp[warps];
    if (threadIdx.x % warp_size == 0) of_warp[threadIdx.x / warp_size] = own;
    __syncthreads();
    own = merge_lanes<warps>(of_warp[threadIdx.x % warps]);
  }
  return own;
}

/// The same where the threads hold `count` elements in all.
template <int Threads, class S>
INLINE S merge_threads(S own, float /*count*/) {
  return merge_threads<Threads>(own);
}

/// Two plain sums take less time than a chain of Chan's formula, with its divisions.
template <int Threads>
INLINE Moments merge_threads(Moments own, float count) {
  const float mean =
      merge_threads<Threads>(Total<Adding>{own.count * own.mean}).total * (1 / count);
  const float gap = own.mean - mean;
  return {count, mean,
          merge_threads<Threads>(SumOfSquares{own.squares + gap * (gap * own.count)}).squares};
}
