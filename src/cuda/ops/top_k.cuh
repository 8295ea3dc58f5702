// TopK, a block for each row. It finds the rank of the k-th element a byte at a time, collects the
// elements that reach it, and sorts those.
//
// Config: Element, wants_largest.
#include "cuda/ops/sorting.cuh"

constexpr int key_bytes = sizeof(Wide<Config::Element>);
constexpr int digits = 256;

/// A key and, below it, the inverted index: no two elements have the same, and the best is highest.
struct Rank {
  static constexpr int bytes = key_bytes + 4;

  u64 key = 0;
  u32 tie = 0;

  static INLINE Rank of(const Config::Element* row, int index) {
    const u64 key = ingot::formulas::order_key(widen(row[index]));
    return {Config::wants_largest ? key : key ^ (~u64{0} >> (64 - 8 * key_bytes)), ~u32(index)};
  }

  /// Bytes count from the lowest.
  INLINE int byte(int place) const {
    return (place >= 4 ? key >> 8 * (place - 4) : tie >> 8 * place) % digits;
  }
  INLINE void set_byte(int place, u32 value) {
    if (place >= 4) {
      key |= u64{value} << 8 * (place - 4);
    } else {
      tie |= value << 8 * place;
    }
  }
  INLINE bool matches(const Rank& other, const Rank& mask) const {
    return (key & mask.key) == other.key && (tie & mask.tie) == other.tie;
  }
  INLINE bool reaches(const Rank& bar) const {
    return key > bar.key || (key == bar.key && tie >= bar.tie);
  }
};

/// A rank that exactly `k` elements reach.
INLINE Rank find_bar(const Config::Element* row, int length, int k) {
  __shared__ int counts[digits];
  Rank bar;
  Rank mask;
  int wanted = k;
  for (int place = Rank::bytes - 1, undecided = length; undecided > wanted; --place) {
    __syncthreads();
    for (int digit = threadIdx.x; digit < digits; digit += blockDim.x) counts[digit] = 0;
    __syncthreads();
    for (int i = threadIdx.x; i < length; i += blockDim.x) {
      const Rank rank = Rank::of(row, i);
      if (rank.matches(bar, mask)) atomicAdd(&counts[rank.byte(place)], 1);
    }
    __syncthreads();
    int digit = digits - 1;
    for (; counts[digit] < wanted; --digit) wanted -= counts[digit];
    undecided = counts[digit];
    bar.set_byte(place, digit);
    mask.set_byte(place, digits - 1);
  }
  return bar;
}

extern "C" __global__ void __launch_bounds__(1024) top_k(const __grid_constant__ TopKParams p) {
  constexpr int shared_room = 1024;
  __shared__ Ranked shared_entries[shared_room];
  __shared__ int collected;
  const i64 first_result = i64(blockIdx.x) * p.k;
  const auto* row = static_cast<const Config::Element*>(p.input) + i64(blockIdx.x) * p.length;
  Ranked* entries = p.k <= shared_room ? shared_entries : p.room + first_result;
  if (threadIdx.x == 0) collected = 0;
  __syncthreads();
  wait_for_previous_step();

  const Rank bar = find_bar(row, p.length, p.k);
  for (int i = threadIdx.x; i < p.length; i += blockDim.x) {
    const Rank rank = Rank::of(row, i);
    if (rank.reaches(bar)) entries[atomicAdd(&collected, 1)] = {rank.key, i};
  }
  sort_in_block(entries, p.k);
  for (int i = threadIdx.x; i < p.k; i += blockDim.x) {
    p.indices[first_result + i] = entries[i].index;
    static_cast<Config::Element*>(p.values)[first_result + i] = row[entries[i].index];
  }
}
