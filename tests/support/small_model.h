// A small model for tests of the runtime.
#pragma once

#include <string>

#include "ingot/ingot.h"

namespace ingot {

/// An engine with a convolution, a pool, a product, attention and a norm. It takes the input "x" of
/// shape [n, 4, 8, 8] and gives the output "y".
Engine build_small_model(const BuildOptions& options);
Tensor small_model_input(int64_t batch);

}  // namespace ingot
