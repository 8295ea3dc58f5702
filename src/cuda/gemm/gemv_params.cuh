// Arguments of the GEMV on tensor cores, shared with the host.
#pragma once

#include "cuda/codegen/params.cuh"

namespace ingot::cuda {

/// Spreads the normalised rows over the banks of shared memory.
constexpr int normalized_row_padding_bytes = 64;
/// Of a row that is normalised, in registers.
constexpr int most_held_vectors = 4;

struct GemvParams {
  int packed_filters;
  /// See `Binding`.
  bool has_first_input_early;
  bool normalizes;
  bool is_centered;
  bool has_fp32_lists;
  float epsilon;
  const void* scale;
  const void* bias;
};

}  // namespace ingot::cuda
