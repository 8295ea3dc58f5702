// Fuses neighbouring layers into one step.
#pragma once

#include "plan/backend.h"

namespace ingot {

Step chain_of(std::span<const Step> links);

/// Merges each depthwise convolution with its neighbours, as far as the back end can chain them.
void merge_chains(Schedule& schedule, const Backend& backend);

}  // namespace ingot
