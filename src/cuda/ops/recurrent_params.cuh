// Arguments of the recurrent kernels, shared with the host.
#pragma once

#include "cuda/codegen/params.cuh"
#include "ops/formulas/cells.h"

namespace ingot::cuda {

struct RecurrentParams {
  formulas::Sequences run;
  int64_t step;
  /// Those that the step starts from may be null, for zeros.
  const float* old_state;
  const float* old_memory;
  float* new_state;
  float* reset_state;
  formulas::Cell cells[2];
  Fault fault;
};

/// The items of the batch that share one read of the weights.
constexpr int recurrent_items = 4;

}  // namespace ingot::cuda
