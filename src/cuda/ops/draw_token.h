// Chooses tokens on the GPU.
#pragma once

#include "cuda/kernel.h"

namespace ingot::cuda {

KernelSource draw_token_source(DataType logit_type);
std::unique_ptr<DeviceSampler> make_sampler(GpuQueue& queue, std::shared_ptr<CUfunc_st> function);

}  // namespace ingot::cuda
