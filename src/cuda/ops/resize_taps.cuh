// Lists the taps of each output row and column for `resize`, a thread for each.
#include "cuda/ops/resize_params.cuh"

extern "C" __global__ void resize_taps(const __grid_constant__ ResizeParams p,
                                       const __grid_constant__ ingot::formulas::ResizeLists lists) {
  const i64 thread = i64(blockIdx.x) * blockDim.x + threadIdx.x;
  const ResizedSide side = thread < p.y.output ? p.y : p.x;
  const i64 position = thread < p.y.output ? thread : thread - p.y.output;
  wait_for_previous_step();
  if (position >= side.output) return;
  if (side.entry < 0) {
    side.taps[0] = {0, 1};
    return;
  }
  const ingot::formulas::ResizedAxis axis(p.rule, lists, side.entry);
  axis.write_taps(position, side.taps + position * side.tap_count);
}
