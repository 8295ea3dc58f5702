// What the attention kernels share.
#pragma once

#include "cuda/attention/attention_params.cuh"
#include "cuda/kernel.h"

namespace ingot::cuda {

class AttentionKernel : public GpuKernel {
 public:
  static int64_t head_size_of(const Step& step) { return step.inputs[0].shape[3].value(); }
  static int64_t value_head_size_of(const Step& step) { return step.inputs[2].shape[3].value(); }
  static bool suits_tensor_cores(const Step& step, const Target& target);

 protected:
  using GpuKernel::GpuKernel;

  Config common_config() const;
  AttentionParams params_for(const Binding& binding) const;
};

}  // namespace ingot::cuda
