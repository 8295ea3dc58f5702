// Arguments of the attention kernels, shared with the host.
#pragma once

#include "cuda/codegen/params.cuh"

namespace ingot::cuda {

struct AttentionParams {
  StackParams q;
  StackParams k;
  StackParams v;
  StackParams mask;
  StackParams output;
  int heads;
  int queries;
  int keys;
  float scale;
  int batch;
  bool is_reversed;
  QuantizationParams quantization;
};

}  // namespace ingot::cuda
