// The choice of precision for each layer.
#pragma once

#include <vector>

namespace ingot::quant {

/// By layer: whether it runs in 8 bits.
using Recipe = std::vector<bool>;

}  // namespace ingot::quant
