// A reduction whose innermost axis is kept, such as a global pool or a channels-last group norm.
// A block takes a tile of `across` neighbouring vectors, with `down` threads for each. Each `group`
// neighbouring columns share a statistic, and a tile has whole groups. Several blocks may split a
// tile's length: as a cluster, or in separate launches for the statistics and for the results.
//
// Config: across, down, threads, blocks_on_sm, group, and that of share.cuh.
#include "cuda/reduction/share.cuh"

constexpr int across = Config::across;
constexpr int threads = Config::threads;
constexpr int groups = across * width / Config::group;
constexpr int runs_in_group = Config::group / Config::run;

/// The lanes that merge one group's statistics.
constexpr int group_lanes = [] {
  int lanes = warp_size;
  while (lanes > 1 && lanes * groups > threads) lanes /= 2;
  return lanes;
}();

/// Merges `entry(group, i)` over `count` entries for each group, with the whole block.
template <class Entry>
INLINE void merge_groups(int count, Entry entry, Statistic* merged) {
  const int lane = threadIdx.x % group_lanes;
  for (int first = 0; first < groups; first += threads / group_lanes) {
    const int group = first + threadIdx.x / group_lanes;
    Statistic own = Statistic::none();
    if (group < groups) {
#pragma unroll 4
      for (int i = lane; i < count; i += group_lanes) own = Statistic::merge(own, entry(group, i));
    }
    own = merge_lanes<group_lanes>(own);
    if (group < groups && lane == 0) merged[group] = own;
  }
  __syncthreads();
}

#if __CUDA_ARCH__ >= 900
/// Each block reads the others' statistics from their shared memory.
INLINE void merge_cluster(int blocks, const Statistic* of_block, Statistic* merged) {
  asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
  const auto of_rank = [&](int group, int rank) {
    const Statistic* remote;
    asm("mapa.u64 %0, %1, %2;" : "=l"(remote) : "l"(of_block + group), "r"(rank));
    return *remote;
  };
  merge_groups(blocks, of_rank, merged);
  asm volatile("barrier.cluster.arrive;" ::: "memory");
}

/// No block may end while another can still read its shared memory.
INLINE void leave_cluster() { asm volatile("barrier.cluster.wait;" ::: "memory"); }
#else
INLINE void merge_cluster(int /*blocks*/, const Statistic* /*of_block*/, Statistic* /*merged*/) {}
INLINE void leave_cluster() {}
#endif

/// Replaces the thread's statistics by those of its whole groups. In the partial phase it writes
/// the block's instead.
INLINE void merge_tile(const ReductionParams& p, u32 tile, u32 part, Statistics& own) {
  __shared__ Statistic of_threads[statistics_in_vector * threads];
  __shared__ Statistic of_block[groups];
  Statistic* const partials =
      static_cast<Statistic*>(p.partials) + i64(tile) * groups * p.partial_count;
  const Statistic* merged = of_block;
  if (p.phase == Phase::finish) {
    const auto of_part = [&](int group, int i) { return partials[group * p.partial_count + i]; };
    merge_groups(p.partial_count, of_part, of_block);
  } else {
#pragma unroll
    for (int s = 0; s < statistics_in_vector; ++s) of_threads[s * threads + threadIdx.x] = own[s];
    __syncthreads();
    const auto of_run = [&](u32 group, u32 i) {
      const u32 run = group * runs_in_group + i % runs_in_group;
      const u32 thread = i / runs_in_group * across + run / statistics_in_vector;
      return of_threads[run % statistics_in_vector * threads + thread];
    };
    merge_groups(Config::down * runs_in_group, of_run, of_block);
  }
  if (p.phase == Phase::partial) {
    for (int group = threadIdx.x; group < groups; group += threads) {
      partials[group * p.partial_count + part] = of_block[group];
    }
    return;
  }
  if (p.phase == Phase::whole && p.parts > 1) {
    merge_cluster(p.parts, of_block, of_threads);
    merged = of_threads;
  }
#pragma unroll
  for (int s = 0; s < statistics_in_vector; ++s) {
    own[s] = merged[(threadIdx.x % across * statistics_in_vector + s) / runs_in_group];
  }
}

extern "C" __global__ void __launch_bounds__(threads, Config::blocks_on_sm)
    columns(const __grid_constant__ ReductionParams p, const __grid_constant__ Operands operands) {
  const u32 part = blockIdx.x % p.parts;
  const u32 tile = block_number(p.is_reversed) / p.parts;
  const u32 column = (tile * across + threadIdx.x % across) * width;
  const u32 row = threadIdx.x / across;
  const bool has_work = column < operands.count() && row < Config::down;
  const bool leads = has_work && row == 0 && part == 0;
  if (leads && operands.length() > 0) operands.prefetch_constants(column, 0);
  wait_for_previous_step();

  const Share share{operands, has_work ? column : 0,
                    has_work ? part * Config::down + row : operands.length(),
                    u32(p.parts) * Config::down};
  Statistics own;
  if (p.phase != Phase::finish) measure_share(share, p.is_reversed, own);
  // A thread that has whole groups to itself is never given a part of their length.
  if constexpr (Config::down > 1 || runs_in_group > 1) merge_tile(p, tile, part, own);
  if (p.phase == Phase::partial) return;

  Results results;
#pragma unroll
  for (int s = 0; s < statistics_in_vector; ++s) {
    results[s] = own[s].finish(float(operands.length()) * Config::group, p.epsilon);
  }
  if (leads) store_totals(share, results);
  store_share(share, p.is_reversed, results);
  if (p.phase == Phase::whole && p.parts > 1) leave_cluster();
}

/// Where there are many parts, a warp for each statistic merges them once for all blocks.
extern "C" __global__ void merge_parts(const __grid_constant__ MergeParams p) {
  const int statistic = (blockIdx.x * blockDim.x + threadIdx.x) / warp_size;
  const auto* partials = static_cast<const Statistic*>(p.partials) + i64(statistic) * p.parts;
  wait_for_previous_step();
  if (statistic >= p.statistics) return;
  Statistic own = Statistic::none();
#pragma unroll 4
  for (int i = threadIdx.x % warp_size; i < p.parts; i += warp_size) {
    own = Statistic::merge(own, partials[i]);
  }
  own = merge_lanes<warp_size>(own);
  if (threadIdx.x % warp_size == 0) static_cast<Statistic*>(p.merged)[statistic] = own;
}
