// Arguments of the kernels for Resize, shared with the host.
#pragma once

#include "cuda/codegen/params.cuh"
#include "ops/formulas/resizing.h"

namespace ingot::cuda {

struct ResizedSide {
  formulas::Tap<float>* taps;
  /// Negative for a side that stays as it is.
  int entry;
  int tap_count;
  int input;
  int output;
};

struct ResizeParams {
  const void* input;
  void* output;
  int64_t threads;
  int64_t images;
  int64_t channels;
  int64_t input_pixel_stride;
  int64_t pixel_stride;
  ResizedSide y;
  ResizedSide x;
  formulas::ResizeRule rule;
};

}  // namespace ingot::cuda
