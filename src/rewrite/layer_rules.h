// The rules that give a layer other weights and sizes, and so do not suit every build.
#pragma once

#include "rewrite/rule.h"

namespace ingot {

/// Only for GPUs: a CPU gains more from Winograd's method, which needs the 3 x 3 taps.
constexpr const char* upsampling_rewrite = "fold-upsampling-into-conv";
/// Only for GPUs too: a CPU has a kernel for few filters.
constexpr const char* few_filters_rewrite = "split-conv-by-columns";
constexpr const char* gated_layer_rewrite = "split-gated-layer";

inline std::vector<std::string> gpu_only_rewrites() {
  return {upsampling_rewrite, few_filters_rewrite};
}

bool fold_upsampling_into_conv(RewriteSite& site);
bool split_conv_by_columns(RewriteSite& site);

}  // namespace ingot
