// Arguments of the stem's kernel, shared with the host.
#pragma once

#include "cuda/codegen/params.cuh"

namespace ingot::cuda {

struct StemParams {
  /// The pool's output and axes. Without one, the axes are those of a window of one pixel.
  void* output;
  AxisParams y;
  AxisParams x;
  /// Over the whole batch.
  unsigned patches;
};

}  // namespace ingot::cuda
