// Lists the boxes that `suppress` kept without gaps, a warp for each lane.
#include "cuda/ops/sorting.cuh"

extern "C" __global__ void nms_list(const __grid_constant__ NmsParams p) {
  const i64 lane = blockIdx.x;
  wait_for_previous_step();

  i64 start = 0;
  for (i64 earlier = threadIdx.x; earlier < lane; earlier += warp_size) {
    start += p.kept_counts[earlier];
  }
  start = reduce_lanes<warp_size>(start, [](i64 a, i64 b) { return a + b; });
  const int count = lane < p.found.lanes() ? p.kept_counts[lane] : 0;
  for (int i = threadIdx.x; i < count; i += warp_size) {
    p.found.write_row(lane, p.room[lane * p.found.count + i].index, p.rows + 3 * (start + i));
  }
  if (lane == gridDim.x - 1 && threadIdx.x == 0) *p.row_count = start + count;
}
