#pragma once

#include "cuda/kernel.h"

namespace ingot::cuda {

Offers plugin_offers(const OfferRequest& request);

}  // namespace ingot::cuda
