// NonMaxSuppression, a block for each class of each image. It sorts the boxes that score enough,
// and takes them a blockful at a time, a thread for each.
#include "cuda/ops/sorting.cuh"

using ingot::formulas::Box;

/// The lowest thread of the block for which `holds`, or `blockDim.x` if there is none.
INLINE int first_thread_with(bool holds) {
  __shared__ u32 votes[warp_size];
  const u32 vote = __ballot_sync(all_lanes, holds);
  __syncthreads();
  if (threadIdx.x % warp_size == 0) votes[threadIdx.x / warp_size] = vote;
  __syncthreads();
  for (int warp = 0; warp < blockDim.x / warp_size; ++warp) {
    if (votes[warp] != 0) return warp * warp_size + __ffs(votes[warp]) - 1;
  }
  return blockDim.x;
}

extern "C" __global__ void __launch_bounds__(512) nms(const __grid_constant__ NmsParams p) {
  __shared__ int candidates;
  __shared__ Box boxes[512];
  const auto& found = p.found;
  const i64 lane = blockIdx.x;
  if (threadIdx.x == 0) candidates = 0;
  __syncthreads();
  wait_for_previous_step();
  if (lane >= found.lanes()) return;

  Ranked* entries = p.room + lane * found.count;
  for (int i = threadIdx.x; i < found.count; i += blockDim.x) {
    const float score = found.scores[lane * found.count + i];
    if (!found.admits(score)) continue;
    entries[atomicAdd(&candidates, 1)] = {ingot::formulas::order_key(score), i};
  }
  __syncthreads();
  sort_in_block(entries, candidates);

  const i64 limit = found.lane_limit();
  const float threshold = found.overlap();
  int kept = 0;
  for (int first = 0; first < candidates && kept < limit; first += blockDim.x) {
    bool is_alive = first + threadIdx.x < candidates;
    const i64 index = is_alive ? entries[first + threadIdx.x].index : 0;
    const Box box = boxes[threadIdx.x] = found.box(lane, index);
    for (int i = 0; is_alive && i < kept; ++i) {
      is_alive = !box.overlaps(found.box(lane, entries[i].index), threshold);
    }
    for (; kept < limit; ++kept) {
      const int winner = first_thread_with(is_alive);
      if (winner == blockDim.x) break;
      if (threadIdx.x == winner) entries[kept].index = index;
      is_alive = is_alive && threadIdx.x != winner && !box.overlaps(boxes[winner], threshold);
    }
    __syncthreads();
  }
  if (threadIdx.x == 0) p.kept_counts[lane] = kept;
}
