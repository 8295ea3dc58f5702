// Converts an array from a file to the element type of an input.
#pragma once

#include "ingot/engine.h"

namespace ingot {

/// Widens reals, rounds float64 to float32, and converts integers that fit. Throws for the rest.
Tensor with_type_of(const TensorInfo& input, const Tensor& given);

}  // namespace ingot
