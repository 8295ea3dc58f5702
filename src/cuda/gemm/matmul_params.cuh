// Arguments of the kernels for batched GEMMs, shared with the host.
#pragma once

#include "cuda/codegen/params.cuh"

namespace ingot::cuda {

struct MatMulParams {
  StackParams a;
  StackParams b;
  void* output;
  int inner;
  int rows;
  int columns;
  int k_size;
};

}  // namespace ingot::cuda
