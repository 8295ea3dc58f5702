// Softmax or a reduction along a short axis. A thread holds one lane in its registers.
//
// Config: Input, Output, length, is_softmax, is_mean, start() and combine().
#include "cuda/codegen/scalar.cuh"

extern "C" __global__ void short_rows(const __grid_constant__ RowParams p) {
  constexpr int length = Config::length;
  const i64 lane = i64(blockIdx.x) * blockDim.x + threadIdx.x;
  const i64 first = lane / p.inner * length * p.inner + lane % p.inner;
  const auto* input = static_cast<const Config::Input*>(p.input);
  auto* output = static_cast<Config::Output*>(p.output);
  wait_for_previous_step();
  if (lane >= p.outer * p.inner) return;

  float values[length];
  float total = Config::start();
#pragma unroll
  for (int i = 0; i < length; ++i) {
    values[i] = widen(input[first + i * p.inner]);
    total = Config::combine(total, values[i]);
  }
  if constexpr (!Config::is_softmax) {
    output[lane] = Stored<Config::Output>::narrow(Config::is_mean ? total / length : total);
  } else {
    float sum = 0;
#pragma unroll
    for (int i = 0; i < length; ++i) {
      values[i] = expf(values[i] - total);
      sum += values[i];
    }
#pragma unroll
    for (int i = 0; i < length; ++i) {
      output[first + i * p.inner] = Stored<Config::Output>::narrow(values[i] / sum);
    }
  }
}
