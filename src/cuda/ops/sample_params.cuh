// Arguments of the sampling kernel, shared with the host.
#pragma once

#include "cuda/codegen/params.cuh"
#include "ops/formulas/sampling.h"

namespace ingot::cuda {

struct SampleParams {
  const void* input;
  void* output;
  int64_t* places;
  int64_t threads;
  int64_t input_pixels;
  int64_t channels;
  formulas::SamplingArgs args;
  Fault fault;
};

}  // namespace ingot::cuda
