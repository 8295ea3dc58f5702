// Zeroes the counters of an exchange through L2. A memset would break the chain of PDL launches.
#include "cuda/recurrent/params.cuh"

extern "C" __global__ void clear_counters(unsigned* counters, int jobs) {
  const int job = blockIdx.x * blockDim.x + threadIdx.x;
  wait_for_previous_step();
  if (job < jobs) counters[job * counter_stride] = 0;
}
