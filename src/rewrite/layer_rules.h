// The rules that give a layer other weights and sizes, and so do not suit every build.
#pragma once

#include "rewrite/rule.h"

namespace ingot {

/// Only for GPUs: a CPU gains more from Winograd's method, which needs the 3 x 3 taps.
constexpr const char* upsampling_rewrite = "fold-upsampling-into-conv";
constexpr const char* gated_layer_rewrite = "split-gated-layer";

bool fold_upsampling_into_conv(RewriteSite& site);

}  // namespace ingot
