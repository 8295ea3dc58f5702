// Non-maximum suppression on the GPU. nms_math.h comes ahead of this text.
//
// All SMs sort the candidates roughly, by counting them into bins of scores. Then one block for
// each image takes the best bins, sorts them fully and visits them, for as long as the output has
// room. So only as many candidates are sorted as are needed, and there is no limit on their number.

using namespace ingot::plugin::nms;
using Call = Problem<Real>;

constexpr unsigned all_lanes = 0xFFFFFFFF;
constexpr int warp_count = block_threads / 32;

/// Never rises with the score. The root spreads out the many low scores.
__device__ int bin_of(float score, const Rules& rules) {
  const float height = rules.has_logits ? (score + 16) / 32 : sqrtf(fmaxf(score, 0));
  return bin_count - 1 - static_cast<int>(__saturatef(height) * (bin_count - 1));
}

/// The grid is [images, parts of an image].
template <class Visit>
__device__ void for_each_candidate(const Call& call, Visit visit) {
  constexpr int loads_in_flight = 4;
  const Real* scores = call.scores_of(blockIdx.x);
  const unsigned count = call.pair_count();
  const unsigned stride = gridDim.y * block_threads;
  for (unsigned first = blockIdx.y * block_threads + threadIdx.x; first < count;
       first += loads_in_flight * stride) {
    float loaded[loads_in_flight];
#pragma unroll
    for (int i = 0; i < loads_in_flight; ++i)
      loaded[i] = scores[min(first + i * stride, count - 1)];
#pragma unroll
    for (int i = 0; i < loads_in_flight; ++i) {
      const unsigned pair = first + i * stride;
      if (pair < count && call.is_candidate(loaded[i], pair)) {
        visit(pair, bin_of(loaded[i], call.rules));
      }
    }
  }
}

extern "C" __global__ void clear_counters(int* counters, long long count) {
  const long long index = blockIdx.x * 1LL * blockDim.x + threadIdx.x;
  if (index < count) counters[index] = 0;
}

extern "C" __global__ void __launch_bounds__(block_threads) count_bins(Call call, Scratch scratch) {
  __shared__ int sizes[bin_count];
  for (int bin = threadIdx.x; bin < bin_count; bin += block_threads) sizes[bin] = 0;
  __syncthreads();
  for_each_candidate(call, [&](unsigned, int bin) { atomicAdd(&sizes[bin], 1); });
  __syncthreads();
  int* totals = scratch.bin_sizes + blockIdx.x * 1LL * bin_count;
  for (int bin = threadIdx.x; bin < bin_count; bin += block_threads) {
    if (sizes[bin] > 0) atomicAdd(&totals[bin], sizes[bin]);
  }
}

/// The sum of `value` over the threads before this one. A kernel may call it once.
__device__ int sum_before(int value) {
  __shared__ int of_warp[warp_count];
  const int lane = threadIdx.x % 32;
  int running = value;
  for (int distance = 1; distance < 32; distance *= 2) {
    const int other = __shfl_up_sync(all_lanes, running, distance);
    if (lane >= distance) running += other;
  }
  if (lane == 31) of_warp[threadIdx.x / 32] = running;
  __syncthreads();
  for (int warp = 0; warp < threadIdx.x / 32; ++warp) running += of_warp[warp];
  return running - value;
}

extern "C" __global__ void __launch_bounds__(block_threads) fill_bins(Call call, Scratch scratch) {
  constexpr int share = bin_count / block_threads;
  __shared__ int starts[bin_count];
  const long long image = blockIdx.x;
  const int own = threadIdx.x * share;
  int sizes[share];
  int sum = 0;
  for (int i = 0; i < share; ++i) sum += sizes[i] = scratch.bin_sizes[image * bin_count + own + i];
  int start = sum_before(sum);
  for (int i = 0; i < share; ++i) {
    starts[own + i] = start;
    const int end = start + sizes[i];
    if (blockIdx.y == 0) {
      scratch.bin_starts[image * bin_count + own + i] = start;
      // Bins that start beyond the limit are left out. Exactly one bin is the last.
      const int limit = call.rules.most_visits;
      const bool is_last = start < limit && (end >= limit || own + i == bin_count - 1);
      if (is_last) scratch.sorted_counts[image] = end;
    }
    start = end;
  }
  __syncthreads();
  int* fills = scratch.bin_fills + image * bin_count;
  unsigned* sorted = scratch.sorted + image * call.pair_count();
  for_each_candidate(call, [&](unsigned pair, int bin) {
    if (starts[bin] >= call.rules.most_visits) return;
    sorted[starts[bin] + atomicAdd(&fills[bin], 1)] = pair;
  });
}

/// A bitonic sort of one key from each thread, largest first. Only `count` keys are not 0.
__device__ Key sort_keys(Key key, int count) {
  __shared__ Key exchange[block_threads];
  for (int run = 2; run < 2 * count; run *= 2) {
    for (int distance = run / 2; distance > 0; distance /= 2) {
      Key other;
      if (distance < 32) {
        other = __shfl_xor_sync(all_lanes, key, distance);
      } else {
        exchange[threadIdx.x] = key;
        __syncthreads();
        other = exchange[threadIdx.x ^ distance];
        __syncthreads();
      }
      const bool takes_larger = ((threadIdx.x & distance) == 0) == ((threadIdx.x & run) == 0);
      if (takes_larger == (other > key)) key = other;
    }
  }
  return key;
}

/// Hands out an image's candidates in order, at most one to each thread at a time.
class Candidates {
 public:
  __device__ Candidates(const Call& call, const Scratch& scratch, long long image)
      : rules_(call.rules),
        scores_(call.scores_of(image)),
        sorted_(scratch.sorted + image * call.pair_count()),
        bin_sizes_(scratch.bin_sizes + image * bin_count),
        bin_starts_(scratch.bin_starts + image * bin_count),
        count_(scratch.sorted_counts[image]) {}

  __device__ bool is_done() const { return taken_ >= min(count_, rules_.most_visits); }

  /// Sets the thread's key, and returns how many threads have one.
  __device__ int take(Key& key) {
    int end = count_;
    if (taken_ + block_threads < count_) end = bin_starts_[bin_at(taken_ + block_threads)];
    const int bin = bin_at(taken_);
    int count = end - taken_;
    if (bin_sizes_[bin] > block_threads) {
      count = min(block_threads, bin_starts_[bin] + bin_sizes_[bin] - taken_);
      key = take_from_large_bin(bin, count);
    } else {
      key = threadIdx.x < count ? key_at(taken_ + threadIdx.x) : 0;
    }
    key = sort_keys(key, count);
    count = min(count, rules_.most_visits - taken_);
    taken_ += count;
    return count;
  }

 private:
  __device__ int bin_at(int place) const { return bin_of(scores_[sorted_[place]], rules_); }
  __device__ Key key_at(int place) const {
    const unsigned pair = sorted_[place];
    return make_key(__float_as_uint(scores_[pair]), pair);
  }

  /// The `rank`th largest key of those below `ceiling_`, found a byte at a time.
  __device__ Key select(int begin, int end, int rank) const {
    __shared__ int counts[256];
    Key found = 0;
    for (int shift = 56; shift >= 0; shift -= 8) {
      __syncthreads();
      if (threadIdx.x < 256) counts[threadIdx.x] = 0;
      __syncthreads();
      for (int place = begin + threadIdx.x; place < end; place += block_threads) {
        const Key key = key_at(place);
        const Key rest = (key ^ found) >> shift;
        if (key < ceiling_ && rest < 256) atomicAdd(&counts[rest], 1);
      }
      __syncthreads();
      int byte = 255;
      for (; byte > 0 && counts[byte] < rank; --byte) rank -= counts[byte];
      found |= Key(byte) << shift;
    }
    return found;
  }

  /// The best `count` that are left in a bin that the block cannot hold, as when scores are equal.
  __device__ Key take_from_large_bin(int bin, int count) {
    __shared__ Key chosen[block_threads];
    __shared__ int chosen_count;
    const int begin = bin_starts_[bin];
    const int end = begin + bin_sizes_[bin];
    if (threadIdx.x == 0) chosen_count = 0;
    const Key floor = select(begin, end, count);
    for (int place = begin + threadIdx.x; place < end; place += block_threads) {
      const Key key = key_at(place);
      if (key >= floor && key < ceiling_) chosen[atomicAdd(&chosen_count, 1)] = key;
    }
    __syncthreads();
    ceiling_ = floor;
    return threadIdx.x < count ? chosen[threadIdx.x] : 0;
  }

  const Rules& rules_;
  const Real* scores_;
  const unsigned* sorted_;
  const int* bin_sizes_;
  const int* bin_starts_;
  int count_;
  int taken_ = 0;
  Key ceiling_ = ~Key{0};
};

/// Boxes that threads compare their own with.
struct Board {
  Box boxes[block_threads];
  int labels[block_threads];

  __device__ void post(const Kept& entry) {
    boxes[threadIdx.x] = entry.box;
    labels[threadIdx.x] = entry.label;
  }
  __device__ bool suppresses(int place, const Kept& own, const Rules& rules) const {
    return labels[place] == own.label && overlaps(boxes[place], own.box, rules);
  }
};

__device__ bool survives_kept(const Kept& own, bool is_alive, const Kept* kept, int kept_count,
                              Board& board, const Rules& rules) {
  for (int first = 0; first < kept_count; first += block_threads) {
    const int count = min(block_threads, kept_count - first);
    if (threadIdx.x < count) board.post(kept[first + threadIdx.x]);
    __syncthreads();
    for (int i = 0; i < count && is_alive; ++i) is_alive = !board.suppresses(i, own, rules);
    __syncthreads();
  }
  return is_alive;
}

/// Whether the candidate is among the best of its class. The block's are on the board.
__device__ bool counts_visit(int label, int count, const Board& board, int* visits, int limit) {
  const bool is_there = threadIdx.x < count;
  const int earlier = is_there ? visits[label] : limit;
  __syncthreads();
  if (is_there) atomicAdd(&visits[label], 1);
  if (earlier >= limit || earlier + threadIdx.x < limit) return earlier < limit;
  int rank = earlier;
  for (int i = 0; i < threadIdx.x; ++i) rank += board.labels[i] == label;
  return rank < limit;
}

/// The lanes that are kept, given those that each would lose to. Lane i is settled after i rounds.
__device__ unsigned settle_warp(bool is_alive, unsigned rivals) {
  unsigned winners = __ballot_sync(all_lanes, is_alive);
  for (unsigned before = ~winners; winners != before;) {
    before = winners;
    winners = __ballot_sync(all_lanes, is_alive && (rivals & before) == 0);
  }
  return winners;
}

/// Visits the candidates on the board, a warp at a time, and returns the new number of kept ones.
__device__ int keep_best(const Kept& own, bool is_alive, int count, const Board& board, Kept* kept,
                         int kept_count, const Rules& rules) {
  __shared__ unsigned winners_of_warp[warp_count];
  const int lane = threadIdx.x % 32;
  const int own_warp = threadIdx.x / 32;
  unsigned rivals = 0;
  for (int i = 0; i < lane && is_alive; ++i) {
    if (board.suppresses(32 * own_warp + i, own, rules)) rivals |= 1U << i;
  }
  for (int warp = 0; 32 * warp < count && kept_count < rules.most_outputs; ++warp) {
    if (warp == own_warp) {
      const unsigned winners = settle_warp(is_alive, rivals);
      const int place = kept_count + __popc(winners & ((1U << lane) - 1));
      if ((winners >> lane & 1) != 0 && place < rules.most_outputs) kept[place] = own;
      if (lane == 0) winners_of_warp[warp] = winners;
      is_alive = false;
    }
    __syncthreads();
    unsigned winners = winners_of_warp[warp];
    kept_count += __popc(winners);
    for (; winners != 0 && is_alive; winners &= winners - 1) {
      is_alive = !board.suppresses(32 * warp + __ffs(winners) - 1, own, rules);
    }
  }
  return min(kept_count, rules.most_outputs);
}

extern "C" __global__ void __launch_bounds__(block_threads)
    suppress(const __grid_constant__ Call call, Scratch scratch) {
  __shared__ Board board;
  const Rules& rules = call.rules;
  const long long image = blockIdx.x;
  Kept* kept = scratch.kept + image * rules.most_outputs;
  int kept_count = 0;
  Candidates candidates(call, scratch, image);
  while (!candidates.is_done() && kept_count < rules.most_outputs) {
    Key key;
    const int count = candidates.take(key);
    bool is_alive = threadIdx.x < count;
    Kept own{};
    if (is_alive) {
      own.pair = index_of(key);
      own.box = in_order(call.box_of(image, own.pair));
      own.label = rules.ignores_classes ? 0 : own.pair % call.class_count;
    }
    is_alive = survives_kept(own, is_alive, kept, kept_count, board, rules);
    board.post(own);
    __syncthreads();
    if (rules.most_visits_of_class < call.box_count) {
      int* visits = scratch.class_visits + image * call.class_count;
      is_alive &= counts_visit(own.label, count, board, visits, rules.most_visits_of_class);
    }
    kept_count = keep_best(own, is_alive, count, board, kept, kept_count, rules);
    __syncthreads();
  }
  if (threadIdx.x == 0) call.found_counts[image] = kept_count;
  for (int place = threadIdx.x; place < rules.most_outputs; place += block_threads) {
    if (place < kept_count) {
      call.write_detection(image, place, kept[place].pair);
    } else {
      call.write_padding(image, place);
    }
  }
}
