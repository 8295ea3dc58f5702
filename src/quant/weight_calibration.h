// Uses samples to round the weights of the option `weights`, so that their errors cancel.
#pragma once

#include "quant/samples.h"
#include "quant/trial_builder.h"
#include "quant/weight_only.h"

namespace ingot::quant {

/// Of the linear layers that the samples reach.
RoundedLayers round_on_samples(Graph& graph, int64_t bits, const SampleStore& samples,
                               const TrialBuilder& trial_builder);

}  // namespace ingot::quant
