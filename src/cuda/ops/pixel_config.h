// What the kernels share whose threads each make a few channels of one pixel.
#pragma once

#include "cuda/kernel.h"

namespace ingot::cuda {

/// The channels that one thread makes.
inline int64_t width_of(const Step& step) {
  return vector_width(step.inputs[0].shape.back(), step.inputs[0].type);
}

inline Config pixel_config(const Step& step) {
  return Config()
      .type("Input", step.inputs[0].type)
      .type("Output", step.outputs[0].type)
      .number("width", width_of(step));
}

}  // namespace ingot::cuda
