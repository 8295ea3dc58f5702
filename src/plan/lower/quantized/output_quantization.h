// Fuses a quantisation into the step that makes its input.
#pragma once

#include "plan/schedule/step.h"

namespace ingot {

/// Lets each attention write the quantised values that a step behind it would make of its result.
void fuse_output_quantization(Schedule& schedule);

}  // namespace ingot
