#pragma once

#include "cuda/kernel.h"

namespace ingot::cuda {

Candidates plugin_candidates(const TacticRequest& request);

}  // namespace ingot::cuda
