// What the kernels for rows and for columns have in common on the host: their launches.
#pragma once

#include "cuda/reduction/params.cuh"
#include "cuda/reduction/reduction_source.h"

namespace ingot::cuda {

/// How a kernel's blocks share out a step.
struct ReductionPlan {
  /// The kernel's file, and its `Config` without `width` and `threads`.
  const char* path;
  Config config;
  int64_t threads;
  /// A tile is what one block takes of the kept elements.
  int64_t tile_elements;
  /// What a block takes of the reduced elements with one batch of loads.
  int64_t batch_positions;
  int64_t cluster_size = 1;
  /// If not 0, blocks split each tile's length until there are about this many, and exchange their
  /// statistics through memory between two launches.
  int64_t wanted_blocks = 0;

  int64_t tiles(int64_t kept) const { return ceil_div(kept, tile_elements); }
  /// The blocks for each tile.
  int64_t parts(int64_t kept, int64_t length) const;
};

Candidate reduction_candidate(const Step& step, std::string name, double cost,
                              const ReductionPlan& plan);

}  // namespace ingot::cuda
