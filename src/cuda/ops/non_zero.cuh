// NonZero in three kernels: count each tile, scan the counts, and write each tile's positions.
//
// Config: Element, rank, threads, and items for each thread.
#include "cuda/ops/block_scan.cuh"

struct Input {
  const Config::Element* x;
  i64 elements;
  i64 sizes[larger(Config::rank, 1)];
};

INLINE i64 first_item() {
  return (i64(blockIdx.x) * Config::threads + threadIdx.x) * Config::items;
}

/// A bit for each of this thread's elements that is not zero.
INLINE u32 find_items(const Input& input) {
  u32 bits = 0;
#pragma unroll
  for (int i = 0; i < Config::items; ++i) {
    const i64 at = first_item() + i;
    if (at < input.elements && widen(input.x[at]) != 0) bits |= 1 << i;
  }
  return bits;
}

extern "C" __global__ void count_tiles(const __grid_constant__ Input input, i64* counts) {
  wait_for_previous_step();
  const int count = scan_block(__popc(find_items(input)), 0, scalar::add<int>).total;
  if (threadIdx.x == 0) counts[blockIdx.x] = count;
}

/// One block turns the tiles' counts into their starts.
extern "C" __global__ void __launch_bounds__(1024) scan_counts(i64* counts, i64 tiles, i64* total) {
  wait_for_previous_step();
  i64 carried = 0;
  for (i64 first = 0; first < tiles; first += blockDim.x) {
    const i64 tile = first + threadIdx.x;
    const auto scanned = scan_block(tile < tiles ? counts[tile] : 0, i64{0}, scalar::add<i64>);
    if (tile < tiles) counts[tile] = carried + scanned.exclusive;
    carried += scanned.total;
  }
  if (threadIdx.x == 0) *total = carried;
}

extern "C" __global__ void non_zero(const __grid_constant__ Input input, const i64* starts,
                                    i64* positions, i64 total) {
  // The tile's finds are listed here first, so that neighbouring threads write neighbouring
  // columns.
  __shared__ i64 finds[Config::threads * Config::items];
  wait_for_previous_step();
  u32 bits = find_items(input);
  const Scanned<int> scanned = scan_block(__popc(bits), 0, scalar::add<int>);
  for (int find = scanned.exclusive; bits != 0; bits &= bits - 1) {
    finds[find++] = first_item() + __ffs(bits) - 1;
  }
  __syncthreads();
  const i64 start = starts[blockIdx.x];
  const int count = min(i64{scanned.total}, total - start);
  for (int find = threadIdx.x; find < count; find += Config::threads) {
    const i64 column = start + find;
    i64 rest = finds[find];
#pragma unroll
    for (int axis = Config::rank - 1; axis > 0; --axis) {
      positions[axis * total + column] = rest % input.sizes[axis];
      rest /= input.sizes[axis];
    }
    positions[column] = rest;
  }
}
