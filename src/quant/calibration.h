// Finds the ranges of activations from sample inputs.
#pragma once

#include "quant/layers.h"
#include "quant/samples.h"
#include "quant/trial_builder.h"

namespace ingot::quant {

/// Gives each site its encoding, from the samples at `positions`.
void calibrate(const Graph& graph, Layers& layers, const SampleStore& samples,
               const std::vector<size_t>& positions, const CalibrationOptions& options, bool is_fp8,
               const TrialBuilder& trial_builder);

}  // namespace ingot::quant
