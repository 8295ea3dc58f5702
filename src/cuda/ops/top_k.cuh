// TopK, a block for each row. It finds the rank of the k-th element a byte at a time, collects the
// elements that reach it, and sorts those. Long rows are first cut into parts, a block for each,
// and only the k best of each part go on.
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

/// What a block selects from: elements of a row, or the winners of its parts.
struct Entrants {
  const Config::Element* row;
  const Ranked* winners;
  int first;
  int count;

  INLINE Rank winner(int i) const { return {winners[i].key, ~u32(winners[i].index)}; }
  INLINE Rank element(int i) const {
    const u64 key = ingot::formulas::order_key(widen(row[first + i]));
    return {Config::wants_largest ? key : key ^ (~u64{0} >> (64 - 8 * key_bytes)), ~u32(first + i)};
  }

  /// Shares the entrants out over the block. A few are loaded before any is used.
  template <class Action>
  INLINE void for_each(const Action& action) const {
    constexpr int batch = 4;
    for (int start = threadIdx.x; start < count; start += batch * blockDim.x) {
      Rank ranks[batch];
      const auto place = [&](int i) { return min(start + i * int(blockDim.x), count - 1); };
      if (winners != nullptr) {
        for (int i = 0; i < batch; ++i) ranks[i] = winner(place(i));
      } else {
        for (int i = 0; i < batch; ++i) ranks[i] = element(place(i));
      }
#pragma unroll
      for (int i = 0; i < batch; ++i) {
        if (start + i * blockDim.x < count) action(ranks[i]);
      }
    }
  }
};

/// The highest digit at which the counts from the top reach `wanted`. Those above it are taken off
/// `wanted`. Each warp finds it for itself, with a few digits for each lane.
INLINE int find_digit(const int* counts, int& wanted) {
  constexpr int lane_digits = digits / warp_size;
  const int lane = threadIdx.x % warp_size;
  int digit = digits - 1 - lane * lane_digits;
  int own = 0;
  for (int i = 0; i < lane_digits; ++i) own += counts[digit - i];
  int reached = own;
  for (int distance = 1; distance < warp_size; distance *= 2) {
    const int higher = __shfl_up_sync(all_lanes, reached, distance);
    if (lane >= distance) reached += higher;
  }
  const int finder = __ffs(__ballot_sync(all_lanes, reached >= wanted)) - 1;
  wanted -= __shfl_sync(all_lanes, reached - own, finder);
  digit = __shfl_sync(all_lanes, digit, finder);
  for (; counts[digit] < wanted; --digit) wanted -= counts[digit];
  return digit;
}

/// A rank that exactly `k` entrants reach.
INLINE Rank find_bar(const Entrants& entrants, int k) {
  __shared__ int counts[digits];
  Rank bar;
  Rank mask;
  int wanted = k;
  for (int place = Rank::bytes - 1, undecided = entrants.count; undecided > wanted; --place) {
    __syncthreads();
    for (int digit = threadIdx.x; digit < digits; digit += blockDim.x) counts[digit] = 0;
    __syncthreads();
    entrants.for_each([&](const Rank& rank) {
      if (rank.matches(bar, mask)) atomicAdd(&counts[rank.byte(place)], 1);
    });
    __syncthreads();
    const int digit = find_digit(counts, wanted);
    undecided = counts[digit];
    bar.set_byte(place, digit);
    mask.set_byte(place, digits - 1);
  }
  return bar;
}

/// In any order.
INLINE void collect_best(const Entrants& entrants, int k, Ranked* best) {
  __shared__ int collected;
  if (threadIdx.x == 0) collected = 0;
  __syncthreads();
  const Rank bar = find_bar(entrants, k);
  entrants.for_each([&](const Rank& rank) {
    if (rank.reaches(bar)) best[atomicAdd(&collected, 1)] = {rank.key, ~rank.tie};
  });
}

INLINE const Config::Element* row_of(const TopKParams& p, i64 number) {
  return static_cast<const Config::Element*>(p.input) + number * p.length;
}

extern "C" __global__ void __launch_bounds__(1024)
    top_k_of_parts(const __grid_constant__ TopKParams p) {
  const i64 part = blockIdx.x % p.parts;
  const int first = part * p.length / p.parts;
  const int end = (part + 1) * p.length / p.parts;
  wait_for_previous_step();
  collect_best({row_of(p, blockIdx.x / p.parts), nullptr, first, end - first}, p.k,
               p.winners + i64(blockIdx.x) * p.k);
}

extern "C" __global__ void __launch_bounds__(1024) top_k(const __grid_constant__ TopKParams p) {
  constexpr int shared_room = 1024;
  __shared__ Ranked shared_entries[shared_room];
  const i64 first_result = i64(blockIdx.x) * p.k;
  const auto* row = row_of(p, blockIdx.x);
  Ranked* entries = p.k <= shared_room ? shared_entries : p.room + first_result;
  Entrants entrants{row, nullptr, 0, p.length};
  if (p.parts > 1) entrants = {row, p.winners + first_result * p.parts, 0, p.parts * p.k};
  wait_for_previous_step();

  collect_best(entrants, p.k, entries);
  __syncthreads();
  // A few entries find their places by counting, which takes no barriers.
  const bool counts_places = p.k <= min(int(blockDim.x), 384);
  if (!counts_places) sort_in_block(entries, p.k);
  for (int i = threadIdx.x; i < p.k; i += blockDim.x) {
    const Ranked entry = entries[i];
    int place = counts_places ? 0 : i;
#pragma unroll 8
    for (int other = 0; other < (counts_places ? p.k : 0); ++other) {
      const Ranked rival = shared_entries[other];
      place += (rival.key > entry.key) | (rival.key == entry.key & rival.index < entry.index);
    }
    p.indices[first_result + place] = entry.index;
    static_cast<Config::Element*>(p.values)[first_result + place] = row[entry.index];
  }
}

/// For a small k of short rows, as in routing to experts: a warp finds one result after another.
extern "C" __global__ void top_k_by_warps(const __grid_constant__ TopKParams p) {
  const i64 number = (i64(blockIdx.x) * blockDim.x + threadIdx.x) / warp_size;
  wait_for_previous_step();
  if (number >= p.rows) return;
  const Entrants entrants{row_of(p, number), nullptr, 0, p.length};
  Rank last;
  for (int place = 0; place < p.k; ++place) {
    Rank best;
    for (int i = threadIdx.x % warp_size; i < p.length; i += warp_size) {
      const Rank rank = entrants.element(i);
      if (rank.reaches(best) && (place == 0 || !rank.reaches(last))) best = rank;
    }
    for (int distance = warp_size / 2; distance > 0; distance /= 2) {
      const Rank other{__shfl_xor_sync(all_lanes, best.key, distance),
                       __shfl_xor_sync(all_lanes, best.tie, distance)};
      if (other.reaches(best)) best = other;
    }
    last = best;
    if (threadIdx.x % warp_size > 0) continue;
    p.indices[number * p.k + place] = ~best.tie;
    static_cast<Config::Element*>(p.values)[number * p.k + place] = entrants.row[~best.tie];
  }
}
