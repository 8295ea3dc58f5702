// Softmax and LogSoftmax. A block takes one row, of any length.
//
// Config: Input, Output, is_log.
#include "cuda/codegen/common.cuh"

extern "C" __global__ void softmax(const __grid_constant__ RowParams p) {
  const auto* input = static_cast<const Config::Input*>(p.input) + blockIdx.x * p.length;
  auto* output = static_cast<Config::Output*>(p.output) + blockIdx.x * p.length;
  wait_for_previous_step();

  float peak = -infinity();
  for (i64 i = threadIdx.x; i < p.length; i += blockDim.x) peak = fmaxf(peak, widen(input[i]));
  peak = reduce_block(peak, Larger());
  // The peaks' terms of 1 are counted apart, so that a logarithm near 0 keeps its digits.
  float peaks = 0;
  float rest = 0;
  for (i64 i = threadIdx.x; i < p.length; i += blockDim.x) {
    const float shifted = widen(input[i]) - peak;
    (shifted == 0 ? peaks : rest) += expf(shifted);
  }
  const float excess = reduce_block(peaks, Sum()) - 1 + reduce_block(rest, Sum());
  for (i64 i = threadIdx.x; i < p.length; i += blockDim.x) {
    const float shifted = widen(input[i]) - peak;
    output[i] = Stored<Config::Output>::narrow(Config::is_log ? shifted - log1pf(excess)
                                                              : expf(shifted) / (1 + excess));
  }
}
