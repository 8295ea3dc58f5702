// The kernels for the work in `plan/schedule/bulk_work.h`.
#pragma once

#include "cuda/kernel.h"
#include "cuda/ops/bulk_params.cuh"

namespace ingot::cuda {

/// Resize, and the operators that sample pixels.
Candidates sampling_candidates(const TacticRequest& request);
Candidates scatter_candidates(const TacticRequest& request);
/// TopK, ArgMax, ArgMin and NonMaxSuppression.
Candidates selection_candidates(const TacticRequest& request);
Candidates recurrent_candidates(const TacticRequest& request);

inline Fault fault_of(const Binding& binding) {
  return {GpuQueue::of(binding).fault_flag(), binding.step_number + 1};
}

/// Enough blocks for a thread each.
inline Grid grid_of(int64_t threads) {
  constexpr int64_t block_threads = 256;
  return {ceil_div(threads, block_threads), block_threads};
}

inline Launch in_order(std::vector<Launch> launches) {
  return [launches = std::move(launches)] {
    for (const Launch& launch : launches) launch();
  };
}

}  // namespace ingot::cuda
