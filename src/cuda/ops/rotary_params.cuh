// The rotary kernel's arguments, shared with the host.
#pragma once

#include "cuda/codegen/params.cuh"

namespace ingot::cuda {

struct RotaryParams {
  StackParams x;
  StackParams cosines;
  StackParams sines;
  void* output;
  /// The sizes of axes 1 and 2.
  unsigned inner;
  unsigned rows;
  unsigned threads;
  bool is_reversed;
};

}  // namespace ingot::cuda
