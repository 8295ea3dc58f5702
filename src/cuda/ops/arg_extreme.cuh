// ArgMax and ArgMin. `team` neighbouring threads of a warp share each lane.
//
// Config: Element, team, wants_largest, prefers_last.
#include "cuda/ops/sorting.cuh"

extern "C" __global__ void arg_extreme(const __grid_constant__ RowParams p) {
  const i64 lane = (i64(blockIdx.x) * blockDim.x + threadIdx.x) / Config::team;
  const int member = threadIdx.x % Config::team;
  const bool exists = lane < p.outer * p.inner;
  const auto* input = static_cast<const Config::Element*>(p.input) +
                      lane / p.inner * p.length * p.inner + lane % p.inner;
  const auto position_of = [&](i64 turn) {
    return Config::prefers_last ? p.length - 1 - turn : turn;
  };
  wait_for_previous_step();

  Ranked best{0, p.length};
#pragma unroll 4
  for (i64 turn = member; exists && turn < p.length; turn += Config::team) {
    const auto value = widen(input[position_of(turn) * p.inner]);
    const Ranked next{ingot::formulas::extreme_key(value, Config::wants_largest), turn};
    if (next < best) best = next;
  }
  for (int distance = Config::team / 2; distance > 0; distance /= 2) {
    const Ranked other{__shfl_xor_sync(all_lanes, best.key, distance),
                       __shfl_xor_sync(all_lanes, best.index, distance)};
    if (other < best) best = other;
  }
  if (exists && member == 0) static_cast<i64*>(p.output)[lane] = position_of(best.index);
}
