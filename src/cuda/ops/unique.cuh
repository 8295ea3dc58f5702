// Unique: a bitonic sort of keys and positions, and then a scan over the starts of equal runs.
//
// Config: Element, tile.
#include "cuda/ops/block_scan.cuh"
#include "cuda/ops/sorting.cuh"

using Element = Config::Element;

/// With `run` 0 each block sorts a tile of the input. Otherwise it does a merge's steps within one.
extern "C" __global__ void __launch_bounds__(1024)
    sort_tiles(const __grid_constant__ UniqueParams p, u32 run) {
  __shared__ Ranked tile[Config::tile];
  const int first = blockIdx.x * Config::tile;
  const int count = min(p.length - first, Config::tile);
  const auto* x = static_cast<const Element*>(p.input);
  wait_for_previous_step();
  for (int i = threadIdx.x; i < count; i += blockDim.x) {
    tile[i] = run > 0 ? p.entries[first + i]
                      : Ranked{~ingot::formulas::order_key(widen(x[first + i])), first + i};
  }
  if (run > 0) {
    merge_in_block(tile, count, run, Config::tile / 2);
    __syncthreads();
  } else {
    sort_in_block(tile, count);
  }
  for (int i = threadIdx.x; i < count; i += blockDim.x) p.entries[first + i] = tile[i];
}

extern "C" __global__ void merge_tiles(const __grid_constant__ UniqueParams p, u32 run,
                                       u32 distance) {
  wait_for_previous_step();
  order_pairs(p.entries, p.length, run, distance, blockIdx.x * blockDim.x + threadIdx.x,
              gridDim.x * blockDim.x);
}

/// One block numbers the runs. A run's first and last entries together make its count.
extern "C" __global__ void __launch_bounds__(1024) unique(const __grid_constant__ UniqueParams p) {
  wait_for_previous_step();
  int earlier = 0;
  for (int first = 0; first < p.length; first += blockDim.x) {
    const int i = first + threadIdx.x;
    const bool is_there = i < p.length;
    const Ranked entry = is_there ? p.entries[i] : Ranked{};
    const bool starts = is_there && (i == 0 || p.entries[i - 1].key != entry.key);
    const bool ends = is_there && (i + 1 == p.length || p.entries[i + 1].key != entry.key);
    const Scanned<int> scanned = scan_block(int{starts}, 0, scalar::add<int>);
    const int group = earlier + scanned.exclusive + starts - 1;
    if (is_there) p.inverse[entry.index] = group;
    if (starts) {
      static_cast<Element*>(p.values)[group] = static_cast<const Element*>(p.input)[entry.index];
      p.firsts[group] = entry.index;
      p.counts[group] = -i;
    }
    __syncthreads();
    if (ends) p.counts[group] += i + 1;
    earlier += scanned.total;
  }
  if (threadIdx.x == 0) *p.total = earlier;
}
