// IBuilderConfig, with its profiles and timing caches.
#pragma once

#include "core/builder.h"
#include "nvinfer/reporter.h"

namespace ingot::tensorrt {

/// A config that it is added to keeps it alive, since programs free the builder first.
std::shared_ptr<nv::IOptimizationProfile> make_profile(const Reporter& reporter);
nv::IBuilderConfig* new_config(const Reporter& reporter);
/// Throws for what cannot be built.
BuilderConfig settings_of(nv::IBuilderConfig& config);

}  // namespace ingot::tensorrt
