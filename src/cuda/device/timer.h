// Times tactics on the GPU.
#pragma once

#include "cuda/device/queue.h"

namespace ingot::cuda {

/// Times a kernel as it would run inside a model: back to back in a graph, and with weights that
/// come from memory unless the whole model's would stay in the L2 cache.
class KernelTimer {
 public:
  double milliseconds(const Kernel& kernel, Binding binding, size_t model_weight_bytes);

 private:
  Memory cache_filler_;
  Memory weight_copies_;
  size_t weight_copy_bytes_ = 0;
};

}  // namespace ingot::cuda
